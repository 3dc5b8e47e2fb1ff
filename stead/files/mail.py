"""An email as its headers, its text and its own attachments."""

import email
import email.policy
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from email.message import EmailMessage
from typing import Any, cast

from stead.files import html
from stead.files.deadline import Deadline
from stead.files.file import EMAIL, File, UnreadableFile, extension, safe_name

MAX_PARTS = 200
_HEADERS = ("From", "Reply-To", "To", "Cc", "Date", "Subject")
_LONGEST_HEADER = 20_000
_MOST_LINES = 500_000
_ENCRYPTED = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")


@dataclass(frozen=True)
class Mail:
    text: str
    attachments: list[File]


def opened(data: bytes, deadline: Deadline) -> Mail:
    message = _parsed(data, deadline)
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
            texts.append(html.of_file(text) if kind == "text/html" else text.strip())
            continue
        name = safe_name(part.get_filename() or f"attachment{extension(kind)}")
        if charset := part.get_content_charset():
            kind += f"; charset={charset}"
        attachments.append(File(name, content, kind))
    return Mail("\n\n".join(filter(None, texts)), attachments)


def _parsed(data: bytes, deadline: Deadline) -> EmailMessage:
    """Parse an email, with the limits checked from inside the parser."""
    if max(data.count(b"\n"), data.count(b"\r")) > _MOST_LINES:
        raise UnreadableFile(f"it has more than {_MOST_LINES:,} lines, which is the limit")
    parts = itertools.count()

    def new_part(policy: email.policy.Policy) -> EmailMessage:
        if next(parts) > MAX_PARTS:
            raise UnreadableFile(f"it has more than {MAX_PARTS} parts, which is the limit")
        return EmailMessage(policy)

    def header(name: str, value: str) -> Any:
        """Parsing a header takes time that grows with the square of its length."""
        deadline.check()
        return email.policy.default.header_factory(name, value[:_LONGEST_HEADER])

    policy = email.policy.default.clone(message_factory=new_part, header_factory=header, refold_source="none")
    return email.message_from_bytes(data.removeprefix(b"\xef\xbb\xbf"), policy=policy)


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
