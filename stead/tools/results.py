"""What a tool may return, and how it is written down."""

import base64
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import pydantic_core

from stead.core import blocks
from stead.core.blocks import Block
from stead.core.text import MAX_DEPTH, clean, describe, dumps

MAX_CHARACTERS = 10_000_000


@dataclass(frozen=True)
class Image:
    """A picture for the model: PNG, JPEG, GIF or WebP. Return it alone or in a list."""

    data: bytes = field(repr=False)
    media_type: str | None = None


@dataclass(frozen=True)
class Document:
    """A PDF or a text for the model. Return it alone or in a list."""

    data: bytes | str = field(repr=False)
    media_type: str | None = None


@dataclass(frozen=True)
class Partial:
    """A batch that was half done: what was achieved, and what is missing."""

    result: Any
    missing: Any


@dataclass(frozen=True)
class Happened:
    """From a `reconcile` hook: the write took place, with this result."""

    result: Any = None


@dataclass(frozen=True)
class NotHappened:
    """From a `reconcile` hook: the write did not take place. Return the class or an instance."""


@dataclass(frozen=True)
class Rendered:
    """A result in a form that can be stored and shown to the model."""

    text: str
    is_json: bool = False
    media: list[Block] = field(default_factory=list)
    missing: str | None = None

    @property
    def value(self) -> Any:
        return json.loads(self.text) if self.is_json else self.text

    def dump(self) -> str:
        return dumps(vars(self))

    @staticmethod
    def load(stored: str) -> "Rendered":
        return Rendered(**json.loads(stored))


def render(value: Any) -> Rendered:
    """Never fails: by now the tool has acted, and an awkward result must not turn that into an error."""
    if isinstance(value, Rendered):
        return value
    if isinstance(value, Partial):
        inner = render(value.result)
        return Rendered(inner.text, inner.is_json, inner.media, render(value.missing).text)
    items = list(value) if isinstance(value, list | tuple) else [value]
    if any(isinstance(item, Image | Document) for item in items):
        parts = [_attachment(item) if isinstance(item, Image | Document) else render(item) for item in items]
        media = [block for part in parts for block in part.media]
        return _bounded("\n".join(part.text for part in parts if part.text), media=media)
    if isinstance(value, str):
        return _bounded(value)
    try:
        return _bounded(dumps(_plain(value, 0)), is_json=True)
    except Exception as error:
        return Rendered(f"The call succeeded, but its result cannot be shown ({describe(error)}).")


def masked(value: Any, mask: Callable[[str], str]) -> Any:
    """The value itself, or if it holds a secret, its rendering without that."""
    if isinstance(value, Happened):
        return Happened(masked(value.result, mask))
    shown = render(value)
    text, missing = mask(shown.text), shown.missing and mask(shown.missing)
    if (text, missing) == (shown.text, shown.missing):
        return value
    try:
        json.loads(text)
    except ValueError:  # It was never JSON, or the secret was a number in it.
        return Rendered(text, False, shown.media, missing)
    return Rendered(text, shown.is_json, shown.media, missing)


def _bounded(text: str, *, is_json: bool = False, media: list[Block] | None = None) -> Rendered:
    if len(text) > MAX_CHARACTERS:
        cut = f"\n[Cut here: the result had {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}.]"
        text, is_json = text[:MAX_CHARACTERS] + cut, False
    return Rendered(clean(text), is_json, media or [])


def _attachment(item: Image | Document) -> Rendered:
    if isinstance(item.data, str):
        return Rendered(item.data)
    kind = item.media_type or blocks.sniff(item.data)
    if isinstance(item, Document) and kind != blocks.PDF and kind not in blocks.IMAGE_TYPES:
        return Rendered(blocks.decode(item.data))
    try:
        return Rendered("", media=[blocks.media(item.data, kind or "unknown")])
    except ValueError as error:
        return Rendered(f"[A file was left out: {error}.]")


def _plain(value: Any, depth: int) -> Any:
    """JSON-ready data. Pydantic alone raises on lone surrogates, binary data and deep nesting."""
    if isinstance(value, float):
        return value if value - value == 0 else str(value)
    if value is None or isinstance(value, str | int):
        return value
    if depth >= MAX_DEPTH:
        return "[nested too deeply]"
    if isinstance(value, bytes | bytearray):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return {"base64": base64.b64encode(value).decode()}
    if isinstance(value, dict):
        return {key if isinstance(key, str) else str(key): _plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, depth + 1) for item in value]
    try:
        return _plain(pydantic_core.to_jsonable_python(value, bytes_mode="base64", fallback=str), depth)
    except (ValueError, TypeError):
        return str(value)
