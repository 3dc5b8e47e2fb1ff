"""Reads a file into what a model can be shown. It takes up to seconds, so call it off the event loop.

Each kind's module is imported where it is used, since its library is slow to import.
"""

import email.message
from dataclasses import dataclass, field, replace

from stead.core import blocks
from stead.core.decoding import decode
from stead.core.messages import Block
from stead.core.text import clean
from stead.files import kinds, pdf
from stead.files.deadline import Deadline
from stead.files.file import (
    DOCX,
    EMAIL,
    HTML,
    MAX_CHARACTERS,
    XLSX,
    File,
    UnreadableFile,
    bare_type,
    check_size,
    type_by_name,
)

SECONDS = 20
_DEEPEST_MAIL = 5
_TEXT_TYPES = ("text/", "application/json", "application/xml", "application/yaml")


@dataclass(frozen=True)
class Reading:
    """What was read from one file: a text, or an image or a PDF."""

    file: File
    """With the media type that its content has."""
    text: str = ""
    media: Block | None = None
    note: str | None = None
    """Stead's own words about it, such as that it was scaled."""
    scanned_pages: int = 0
    """For a long PDF that has no text."""
    problem: str | None = None
    """Why it was not read. Only a file inside an email has one: it takes no other with it."""
    inside: list["Reading"] = field(default_factory=list)
    """An email's attachments."""

    @property
    def family(self) -> list["Reading"]:
        return [self, *(member for each in self.inside for member in each.family)]


def read(file: File) -> Reading:
    """Raises `UnreadableFile`."""
    return _read(file, Deadline(SECONDS), depth=0)


def read_text(name: str, text: str, media_type: str | None) -> Reading:
    """As `read`, for a file that is a text already. It is read as an email or a page only if it says that it is one."""
    file = File(name, clean(text), media_type)
    kind = bare_type(file.media_type)
    if kind in (EMAIL, HTML):
        return read(File(name, file.data, f"{kind}; charset=utf-8"))
    return Reading(_as_text(file), clean(text))


def text_of(file: File) -> str:
    """All the text in a file, for a tool that pages or searches through it. Raises `UnreadableFile`."""
    deadline = Deadline(SECONDS)
    parts = []
    for number, reading in enumerate(_read(file, deadline, depth=0).family):
        if number:
            parts.append(heading(reading))
        if reading.media and reading.media["type"] == "document":
            parts.append(pdf.text_of(reading.file.data, deadline).text)
        parts.append(reading.text)
    return "\n\n".join(filter(None, parts))


def heading(attached: Reading) -> str:
    """The line before an email's attachment, where they are all in one text."""
    if attached.problem:
        return f"[The attachment {attached.file.name} was left out: {attached.problem}.]"
    return f"[The attachment {attached.file.name}]"


def _read(file: File, deadline: Deadline, depth: int) -> Reading:
    check_size(file.data)
    kind = bare_type(file.media_type)
    try:
        kind = kinds.kind_of(file)
        reading = _read_as(kind, file, deadline, depth)
    except (UnreadableFile, ImportError):
        raise
    except Exception as error:  # The libraries raise errors of every type for a damaged file.
        raise UnreadableFile(f"it is damaged or cut short, and cannot be opened as {kind}") from error
    characters = sum(len(member.text) for member in reading.family)
    if characters > MAX_CHARACTERS:
        raise UnreadableFile(f"it has {characters:,} characters, and the limit is {MAX_CHARACTERS:,}")
    return replace(reading, text=clean(reading.text))


def _read_as(kind: str, file: File, deadline: Deadline, depth: int) -> Reading:
    if kind == kinds.TEXT:
        return _plain_text(file)
    typed = File(file.name, file.data, kind)
    if kind == blocks.PDF:
        return _pdf(typed, deadline)
    if kind == EMAIL:
        return _mail(typed, deadline, depth)
    if kind == HTML:
        from stead.files import html

        return Reading(typed, html.of_file(html.decode(file.data, _charset(file))))
    if kind == XLSX:
        from stead.files import workbooks

        return Reading(typed, workbooks.text_of(file.data, deadline))
    if kind == DOCX:
        from stead.files import word

        return Reading(typed, word.text_of(file.data, deadline))
    from stead.files import images

    picture = images.fitted(file.data, kind)
    return Reading(typed, media=blocks.media(picture.data, picture.media_type), note=picture.note)


def _plain_text(file: File) -> Reading:
    try:
        text = decode(file.data, _charset(file))
    except ValueError as error:
        raise UnreadableFile(str(error)) from error
    if "\x00" in text:
        line = text.count("\n", 0, text.index("\x00")) + 1
        raise UnreadableFile(f"{kinds.NOT_A_KNOWN_KIND}: line {line:,} has a NUL character")
    return Reading(_as_text(file), text, note=None if text else "The file is empty.")


def _as_text(file: File) -> File:
    """The file with a text's media type: the declared one, or else the one that its name implies."""
    types = (bare_type(file.media_type), type_by_name(file.name) or "")
    return File(file.name, file.data, next((each for each in types if each.startswith(_TEXT_TYPES)), kinds.TEXT))


def _pdf(file: File, deadline: Deadline) -> Reading:
    found = pdf.checked(file.data, deadline)
    if len(found.data) <= blocks.MAX_DOCUMENT_BYTES:
        scanned_pages = found.pages if found.is_long_scan else 0
        return Reading(file, media=blocks.media(found.data, blocks.PDF), scanned_pages=scanned_pages)
    if text := pdf.text_of(found.data, deadline).text:
        return Reading(file, text, note="The PDF is too large to show, so this is its text, without its pictures.")
    raise UnreadableFile(f"it has no text, and the limit for such a PDF is {blocks.MAX_DOCUMENT_BYTES:,} bytes")


def _mail(file: File, deadline: Deadline, depth: int) -> Reading:
    from stead.files import mail

    if depth > _DEEPEST_MAIL:
        raise UnreadableFile(f"it is inside more than {_DEEPEST_MAIL} other emails")
    opened = mail.opened(file.data, deadline)
    inside = []
    for attached in opened.attachments:
        try:
            deadline.check()
            inside.append(_read(attached, deadline, depth + 1))
        except UnreadableFile as error:
            inside.append(Reading(attached, problem=str(error)))
    return Reading(file, opened.text, inside=inside)


def _charset(file: File) -> str | None:
    header = email.message.Message()
    header["Content-Type"] = file.media_type
    return header.get_content_charset()
