"""A file, its limits, and a name for it that is safe to save under."""

import base64
import mimetypes
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from stead.core import blocks

MAX_BYTES = 25_000_000
MAX_CHARACTERS = 10_000_000
"""Of the text that is read out of a file."""

XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
DOCX = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
EMAIL = "message/rfc822"
HTML = "text/html"
BINARY = "application/octet-stream"

# Python's own table, and not the machine's, so that every worker gives the same answer.
_TYPES = mimetypes.MimeTypes()
_TYPES.add_type(XLSX, ".xlsx")
_TYPES.add_type(DOCX, ".docx")
_TYPES.add_type("image/webp", ".webp")
_TYPES.add_type("text/markdown", ".md")
_MEDIA_TYPE = re.compile(r"[a-z0-9][\w!#$&^.+-]{0,100}/[a-z0-9][\w!#$&^.+-]{0,100}", re.ASCII)
_RESERVED_ON_WINDOWS = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)
_NAME_BYTES = 200


@dataclass(frozen=True, init=False)
class File:
    """A file for people to download. Return it alone or in a list: the model is told its name and size.

    `ctx.attachments` holds these too. A text is saved as UTF-8. By default, `media_type` follows from the name.
    """

    name: str
    data: bytes = field(repr=False)
    media_type: str

    def __init__(self, name: str, data: bytes | str, media_type: str | None = None) -> None:
        if isinstance(data, str):
            data = data.encode(errors="replace")
        object.__setattr__(self, "name", str(name))
        object.__setattr__(self, "data", data)
        object.__setattr__(self, "media_type", media_type or type_by_name(str(name)) or BINARY)


class UnreadableFile(ValueError):
    """Its message is the cause, as a clause about "it". Whoever knows the file's name adds that."""


def type_by_name(name: str) -> str | None:
    return _TYPES.types_map[True].get(PurePosixPath(name).suffix.lower())


def extension(media_type: str) -> str:
    return _TYPES.guess_extension(bare_type(media_type)) or ""


def bare_type(media_type: str | None) -> str:
    """A media type without its parameters, and fit for a header."""
    bare = (media_type or "").partition(";")[0].strip().lower()
    return bare if _MEDIA_TYPE.fullmatch(bare) else BINARY


def check_size(data: bytes) -> None:
    if len(data) > MAX_BYTES:
        raise UnreadableFile(f"it has {len(data):,} bytes, and the limit is {MAX_BYTES:,}")


def safe_name(name: str) -> str:
    """One visible file name that any system can save: no folder, no leading dot or dash, no control character."""
    last = re.split(r"[/\\]", name[-1000:])[-1]
    kept = "".join(char for char in last if unicodedata.category(char) not in ("Cc", "Cf", "Cs", "Zl", "Zp"))
    path = PurePosixPath(re.sub(r'[<>:"|?*]', "_", kept).lstrip(".- ").rstrip(". ") or "file")
    suffix = path.suffix if len(path.suffix) <= 10 else ""
    stem = path.name.removesuffix(suffix).encode()[: _NAME_BYTES - len(suffix.encode())].decode(errors="ignore")
    if _RESERVED_ON_WINDOWS.match(stem):
        stem = f"_{stem}"
    return stem + suffix


def distinct_names(names: Iterable[str]) -> list[str]:
    """The names in order, with a number in each that repeats an earlier one: `bill.pdf`, `bill (2).pdf`."""
    taken: dict[str, str] = {}
    for name in names:
        path = PurePosixPath(name)
        number = 1
        while name.casefold() in taken:
            number += 1
            name = f"{path.stem} ({number}){path.suffix}"
        taken[name.casefold()] = name
    return list(taken.values())


def is_media(media_type: str) -> bool:
    """Whether a model can be sent a file of this type as it is."""
    return media_type == blocks.PDF or media_type in blocks.IMAGE_TYPES


def as_attachment(file: File) -> dict[str, str]:
    """The file as a submission or a message takes it."""
    return {"name": file.name[-200:], "media_type": file.media_type, "data": base64.b64encode(file.data).decode()}
