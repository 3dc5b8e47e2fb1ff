"""An email as its headers, its text and its own attachments."""

import email
import email.policy
import re
from collections.abc import Iterator
from dataclasses import dataclass
from email.message import EmailMessage
from typing import cast

from stead.files import html
from stead.files.deadline import Deadline
from stead.files.file import EMAIL, File, UnreadableFile, extension, safe_name

MAX_PARTS = 200
_HEADERS = ("From", "Reply-To", "To", "Cc", "Date", "Subject")
_LONGEST_HEADER = 20_000
_PART = re.compile(rb"^content-type:", re.IGNORECASE | re.MULTILINE)
_ENCRYPTED = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")


class _Policy(email.policy.EmailPolicy):
    def header_source_parse(self, sourcelines: list[str]) -> tuple[str, str]:
        """Cut a header short, since parsing one takes time that grows with the square of its length."""
        name, value = super().header_source_parse(sourcelines)
        return name, value[:_LONGEST_HEADER]


@dataclass(frozen=True)
class Mail:
    text: str
    attachments: list[File]


def opened(data: bytes, deadline: Deadline) -> Mail:
    if len(_PART.findall(data)) > MAX_PARTS:
        raise UnreadableFile(f"it has more than {MAX_PARTS} parts, which is the limit")
    message = email.message_from_bytes(data.removeprefix(b"\xef\xbb\xbf"), policy=_Policy(refold_source="none"))
    if message.get_content_type() in _ENCRYPTED:
        raise UnreadableFile("it is encrypted, or wrapped in S/MIME. Save it from your mail program as plain mail")
    headers = [f"{name}: {message[name]}" for name in _HEADERS if name in message]
    texts = ["\n".join(headers)]
    attachments = []
    for part in _parts(message):
        deadline.check()
        kind = part.get_content_type()
        content = _content(part)
        if kind in ("text/plain", "text/html") and not (part.is_attachment() or part.get_filename()):
            text = html.decode(content, part.get_content_charset()).replace("\r\n", "\n")
            texts.append(html.readable(text) if kind == "text/html" else text.strip())
            continue
        name = safe_name(part.get_filename() or f"attachment{extension(kind)}")
        if charset := part.get_content_charset():
            kind += f"; charset={charset}"
        attachments.append(File(name, content, kind))
    return Mail("\n\n".join(filter(None, texts)), attachments)


def _parts(message: EmailMessage) -> Iterator[EmailMessage]:
    """The parts that hold content. Of alternatives it takes the last, which is the one that a person is shown."""
    if message.get_content_maintype() != "multipart" or not message.is_multipart():
        yield message
        return
    parts = cast(list[EmailMessage], list(message.iter_parts()))
    if message.get_content_subtype() == "alternative":
        bodies = [part for part in parts if part.get_content_type() != "text/calendar"]
        parts = [part for part in parts if part not in bodies[:-1]]
    for part in parts:
        yield from _parts(part)


def _content(part: EmailMessage) -> bytes:
    if part.get_content_type() == EMAIL:
        return cast(EmailMessage, part.get_payload(0)).as_bytes()
    return cast(bytes | None, part.get_payload(decode=True)) or b""
