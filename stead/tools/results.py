"""What a tool may return, and how it is written down."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any
from uuid import UUID

from pydantic_core import CoreSchema, core_schema

from stead.core import blocks
from stead.core.budget import Duration, to_seconds
from stead.core.callbacks import Continuation, key_problem
from stead.core.messages import Block
from stead.core.text import clean, describe, dumps
from stead.files import reading
from stead.files.file import MAX_CHARACTERS as MAX_CHARACTERS
from stead.files.file import File, UnreadableFile, check_size, safe_name
from stead.tools.json_copy import JsonCopier

MAX_MEDIA_CHARACTERS = 32_000_000
"""Of base64, for all the files of one result. No request to the model may be larger."""
_YEAR_SECONDS = 366 * 86_400


@dataclass(frozen=True)
class Image:
    """A picture for the model: PNG, JPEG, GIF or WebP. Return it alone or in a list."""

    data: bytes = field(repr=False)
    media_type: str | None = None

    @cached_property
    def _rendered(self) -> "Rendered":
        """Reading is slow, and a result is rendered once to look for secrets and once to be stored."""
        return _read(File("", self.data, self.media_type), is_image=True)


@dataclass(frozen=True)
class Document:
    """A file for the model, of any kind that can be attached. Return it alone or in a list."""

    data: bytes | str = field(repr=False)
    media_type: str | None = None

    @cached_property
    def _rendered(self) -> "Rendered":
        if isinstance(self.data, str):
            return Rendered(self.data)
        return _read(File("", self.data, self.media_type))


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


@dataclass(frozen=True, kw_only=True)
class Unfinished(Pending):
    """A pending call that its tool carries on by itself, with a hook `resume(ctx, arguments, state, answer)`.

    The hook returns the result, or another of these. The fields are those of `Continuation`.
    """

    state: dict[str, Any]
    question: str | None = None
    resends: bool = False

    @property
    def continuation(self) -> Continuation:
        return Continuation(state=self.state, question=self.question, resends=self.resends)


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
    files: list[File] = field(default_factory=list)
    """For people. These and `shown` go to the store of files, and not into `dump`."""
    shown: list[File] = field(default_factory=list)
    """The originals of the images and documents that the model is shown."""

    @property
    def value(self) -> Any:
        return json.loads(self.text) if self.is_json else self.text

    def dump(self) -> str:
        return dumps({"text": self.text, "is_json": self.is_json, "media": self.media, "missing": self.missing})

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
        return replace(inner, missing=render(value.missing, used_up).text)
    if isinstance(value, str):
        return _bounded(value, whole=True)
    items = value if isinstance(value, list | tuple) else [value]
    if any(isinstance(item, Image | Document | File) for item in items):
        return _with_files(items, used_up)
    return _bounded(dumps(JsonCopier(MAX_CHARACTERS, used_up).copy(value)), is_json=True)


def _with_files(items: Iterable[Any], used_up: list[Any]) -> Rendered:
    texts: list[str] = []
    media: list[Block] = []
    files: list[File] = []
    shown: list[File] = []
    text_size = 0
    media_size = 0
    for item in items:
        if isinstance(item, File):
            rendered = _for_people(item)
        elif not isinstance(item, Image | Document):
            rendered = render(item, used_up)
        elif media_size > MAX_MEDIA_CHARACTERS:
            rendered = Rendered("[A file was left out: the result's files are too large together.]")
        else:
            rendered = item._rendered
        files += rendered.files
        shown += rendered.shown
        media += rendered.media
        media_size += blocks.file_size(rendered.media)
        if rendered.text:
            texts.append(rendered.text)
            text_size += len(rendered.text) + 1
        if text_size > MAX_CHARACTERS + 1:
            break
    return replace(_bounded("\n".join(texts)), media=media, files=files, shown=shown)


def masked(value: Any, mask: Callable[[str], str]) -> Any:
    """Return the value itself, or its rendering if a secret had to be masked or if reading has used it up."""
    if isinstance(value, Unfinished) and value.question:
        return replace(value, question=mask(value.question))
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
    files = [File(mask(file.name), file.data, file.media_type) for file in rendered.files]
    rendered = replace(rendered, text=text, missing=missing, files=files)
    try:
        json.loads(text)
    except ValueError:  # It was never JSON, or the secret was a number in it.
        return replace(rendered, is_json=False)
    return rendered


def _bounded(text: str, *, is_json: bool = False, whole: bool = False) -> Rendered:
    """Cut a text at the limit. Unless it is `whole`, making it stopped near there, and the full length is not known."""
    if len(text) > MAX_CHARACTERS:
        length = f"{len(text):,} characters" if whole else "more"
        text = f"{text[:MAX_CHARACTERS]}\n[Cut here: the result had {length}, and the limit is {MAX_CHARACTERS:,}.]"
        is_json = False
    return Rendered(clean(text), is_json)


def _for_people(file: File) -> Rendered:
    name = safe_name(file.name)
    if not isinstance(file.data, bytes | bytearray | memoryview):
        return Rendered(f"[The file {name} was left out: its data must be bytes or a text.]")
    data = bytes(file.data)
    try:
        check_size(data)
    except UnreadableFile as error:
        return Rendered(f"[The file {name} was left out: {error}.]")
    told = f"[The file {name} ({len(data):,} bytes) is ready for people to download.]"
    return Rendered(told, files=[File(name, data, file.media_type)])


def _read(file: File, *, is_image: bool = False) -> Rendered:
    try:
        found = reading.read(file)
    except UnreadableFile as error:
        return Rendered(f"[A file of {len(file.data):,} bytes was left out: {error}.]")
    if is_image and not found.media:
        return Rendered(f"[A file of {len(file.data):,} bytes was left out: it is not an image.]")
    texts = []
    for member in found.family:
        if member is not found:
            texts.append(reading.heading(member))
        texts.append(member.text)
        if member.note:
            texts.append(f"[{member.note}]")
    media = [member.media for member in found.family if member.media]
    return Rendered("\n".join(filter(None, texts)), media=media, shown=[found.file])
