"""What a tool may return, and how it is written down."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from typing import Any
from uuid import UUID

from pydantic_core import CoreSchema, core_schema

from stead.core import blocks
from stead.core.budget import Duration, to_seconds
from stead.core.callbacks import key_problem
from stead.core.decoding import decode
from stead.core.messages import Block
from stead.core.text import clean, describe, dumps
from stead.tools.json_copy import JsonCopier

MAX_CHARACTERS = 10_000_000
MAX_MEDIA_CHARACTERS = 32_000_000
"""Of base64, for all the files of one result. No request to the model may be larger."""
_YEAR_SECONDS = 366 * 86_400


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
class Pending:
    """The target has accepted the call, and will finish it later. The run waits, and holds no worker."""

    key: str | None = None
    """What its callback is sent to. By default, `ctx.idempotency_key`."""
    timeout: Duration = 86_400
    """After this long, a write's outcome is unknown, and a read has failed."""
    poll: Duration | None = None
    """How often to ask the tool's `reconcile` hook whether it has finished."""

    def __post_init__(self) -> None:
        if isinstance(self.key, int | UUID):  # As a target's own ids often are.
            object.__setattr__(self, "key", str(self.key))
        if self.key is not None and (problem := key_problem(self.key)):
            raise ValueError(f"Pending: {problem}")
        _check_duration("timeout", self.timeout)
        if self.poll is not None:
            _check_duration("poll", self.poll)

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> CoreSchema:
        """Keep a final result from being read as a `Pending`, where a tool's return type names both."""
        return core_schema.is_instance_schema(cls)


def _check_duration(name: str, duration: Duration) -> None:
    seconds = to_seconds(duration)
    if not isinstance(seconds, int | float) or not 0 < seconds <= _YEAR_SECONDS:
        raise ValueError(f"Pending: `{name}` must be more than 0 seconds and at most a year.")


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
        found = json.loads(stored)  # A newer Stead may have written more fields.
        return Rendered(**{each.name: found[each.name] for each in fields(Rendered) if each.name in found})


def render(value: Any, used_up: list[Any] | None = None) -> Rendered:
    """Turn a result into text and files, cut at `MAX_CHARACTERS`.

    A large one takes seconds, so call it off the event loop.
    It never fails: by now the tool has acted, and an awkward result must not turn that into an error.
    What it finds in the value that may be readable only once, such as a generator, it adds to `used_up`.
    """
    try:
        return _render(value, [] if used_up is None else used_up)
    except Exception as error:
        return Rendered(f"The call succeeded, but its result cannot be shown ({describe(error)}).")


def _render(value: Any, used_up: list[Any]) -> Rendered:
    if isinstance(value, Rendered):
        return value
    if isinstance(value, Partial):
        inner = render(value.result, used_up)
        return Rendered(inner.text, inner.is_json, inner.media, render(value.missing, used_up).text)
    if isinstance(value, str):
        return _bounded(value, whole=True)
    items = value if isinstance(value, list | tuple) else [value]
    if any(isinstance(item, Image | Document) for item in items):
        return _with_files(items, used_up)
    return _bounded(dumps(JsonCopier(MAX_CHARACTERS, used_up).copy(value)), is_json=True)


def _with_files(items: Iterable[Any], used_up: list[Any]) -> Rendered:
    texts: list[str] = []
    media: list[Block] = []
    text_size = 0
    media_size = 0
    for item in items:
        if not isinstance(item, Image | Document):
            rendered = render(item, used_up)
        elif media_size > MAX_MEDIA_CHARACTERS:
            rendered = Rendered("[A file was left out: the result's files are too large together.]")
        else:
            rendered = _attachment(item)
        media += rendered.media
        media_size += blocks.file_size(rendered.media)
        if rendered.text:
            texts.append(rendered.text)
            text_size += len(rendered.text) + 1
        if text_size > MAX_CHARACTERS + 1:
            break
    return _bounded("\n".join(texts), media=media)


def masked(value: Any, mask: Callable[[str], str]) -> Any:
    """Return the value itself, or its rendering if a secret had to be masked or if reading has used it up."""
    if isinstance(value, Pending):
        return value
    if isinstance(value, Happened):
        return Happened(masked(value.result, mask))
    used_up: list[Any] = []
    rendered = render(value, used_up)
    text = mask(rendered.text)
    missing = rendered.missing
    if missing:
        missing = mask(missing)
    if text == rendered.text and missing == rendered.missing:
        return rendered if used_up else value
    try:
        json.loads(text)
    except ValueError:  # It was never JSON, or the secret was a number in it.
        return Rendered(text, False, rendered.media, missing)
    return Rendered(text, rendered.is_json, rendered.media, missing)


def _bounded(text: str, *, is_json: bool = False, media: list[Block] | None = None, whole: bool = False) -> Rendered:
    """Cut a text at the limit. Unless it is `whole`, making it stopped near there, and the full length is not known."""
    if len(text) > MAX_CHARACTERS:
        length = f"{len(text):,} characters" if whole else "more"
        text = f"{text[:MAX_CHARACTERS]}\n[Cut here: the result had {length}, and the limit is {MAX_CHARACTERS:,}.]"
        is_json = False
    return Rendered(clean(text), is_json, media or [])


def _attachment(item: Image | Document) -> Rendered:
    if isinstance(item.data, str):
        return Rendered(item.data)
    kind = item.media_type or blocks.sniff(item.data)
    if isinstance(item, Document) and kind != blocks.PDF and kind not in blocks.IMAGE_TYPES:
        return Rendered(decode(item.data))
    try:
        return Rendered("", media=[blocks.media(item.data, kind or "unknown")])
    except ValueError as error:
        return Rendered(f"[A file was left out: {error}.]")
