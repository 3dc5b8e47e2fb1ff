"""Tells what kind of file some bytes are.

The content decides where it can: browsers call a CSV file application/vnd.ms-excel, and much else octet-stream.
"""

import io
import re
import zipfile

from stead.core import blocks
from stead.files.file import BINARY, DOCX, EMAIL, HTML, XLSX, File, UnreadableFile, bare_type, is_media, type_by_name

TEXT = "text/plain"
NOT_A_KNOWN_KIND = (
    "it is not a PDF, an image (PNG, JPEG, GIF or WebP), an .xlsx workbook, a .docx document, an email or a text"
)

_ZIP = b"PK\x03\x04"
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_MAIN_PARTS = {"xl/workbook": XLSX, "word/document": DOCX}
_MOST_UNPACKED = 100_000_000
_MOST_UNPACKED_XML = {XLSX: 60_000_000, DOCX: 20_000_000}
_SURELY_HARMLESS = 5_000_000
_HIGHEST_RATIO = 100
_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html)", re.IGNORECASE)
_HEADER = re.compile(rb"[!-9;-~]+:")


def kind_of(file: File) -> str:
    """The media type to read a file as. Raises `UnreadableFile` for one that is known not to be readable."""
    data = file.data
    declared = bare_type(file.media_type)
    named = type_by_name(file.name)
    if sniffed := blocks.sniff(data):
        return sniffed
    if data.startswith(_ZIP):
        return _kind_of_archive(data, claims_office=bool({declared, named} & {XLSX, DOCX}))
    if data.startswith(_OLD_OFFICE):
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise UnreadableFile("it is encrypted. Send a copy that opens without a password")
        raise UnreadableFile("it is in an old Office format. Save it as .xlsx, .docx or .eml")
    if data[4:10] == b"ftyphe":
        raise UnreadableFile("it is a HEIC photo. Save it as a JPEG")
    if blocks.PDF in (declared, named) and b"%PDF-" in data[:1024]:
        return blocks.PDF
    claimed = (named or BINARY) if declared == BINARY else declared
    if is_media(claimed) or claimed in (XLSX, DOCX):
        raise UnreadableFile(f"its content is not {claimed}" if data else "it is empty")
    if (EMAIL in (declared, named) and _starts_with_a_header(data)) or _has_mail_headers(data):
        return EMAIL
    if HTML in (declared, named) or _PAGE.match(data[:1000]):
        return HTML
    return TEXT


def is_packed(data: bytes) -> bool:
    """Whether the first bytes are those of a PDF, an image or an Office file."""
    return blocks.sniff(data) is not None or data.startswith((_ZIP, _OLD_OFFICE))


def _kind_of_archive(data: bytes, *, claims_office: bool) -> str:
    """`zipfile` unpacks no more than an entry's stated size, so the stated sizes can be trusted."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            entries = archive.infolist()
    except zipfile.BadZipFile as error:
        raise UnreadableFile("it is damaged or cut short" if claims_office else NOT_A_KNOWN_KIND) from error
    kinds = [kind for start, kind in _MAIN_PARTS.items() if any(each.filename.startswith(start) for each in entries)]
    if not kinds:
        raise UnreadableFile(NOT_A_KNOWN_KIND)
    unpacked = sum(entry.file_size for entry in entries)
    parsed = sum(entry.file_size for entry in entries if "/media/" not in entry.filename)
    most = min(_MOST_UNPACKED, max(_SURELY_HARMLESS, len(data) * _HIGHEST_RATIO))
    if unpacked > most or parsed > _MOST_UNPACKED_XML[kinds[0]]:
        raise UnreadableFile(f"its {len(data):,} bytes unpack to {unpacked:,}, which is past the limit")
    return kinds[0]


def _starts_with_a_header(data: bytes) -> bool:
    return data.startswith(b"From ") or _HEADER.match(data[:1000].removeprefix(b"\xef\xbb\xbf")) is not None


def _has_mail_headers(data: bytes) -> bool:
    head = b"\n" + re.split(rb"\r?\n\r?\n", data[:50_000], maxsplit=1)[0].lower()
    return _starts_with_a_header(data) and b"\nfrom:" in head and b"\nmime-version:" in head
