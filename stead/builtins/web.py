"""What the toolsets that speak HTTP share."""

import codecs
import re
from collections.abc import Mapping
from email.message import Message
from typing import Annotated

from pydantic import AfterValidator, Field

from stead.core.errors import ToolError, TransientError
from stead.net import AllowList, Blocked, Guard, NoAnswer, Response, Unreachable
from stead.tools.credentials import PLACEHOLDER, in_headers

_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_DECLARED_CHARSET = re.compile(rb"<(?:meta|\?xml)[^<>]{0,200}?(?:charset|encoding)\s*=\s*[\"']?([\w-]+)", re.IGNORECASE)
_BOMS = {codecs.BOM_UTF8: "utf-8-sig", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
_PASSING = (429, 502, 503, 504)


def _check_allow(entries: list[str]) -> list[str]:
    AllowList(entries)
    return entries


def _check_headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name):
            raise ValueError("A header's name takes letters, digits and hyphens")
        if not _sendable(value.strip()):
            raise ValueError(f"The value of {name} must be one line of ASCII")
    return {name: value.strip() for name, value in headers.items()}


Allow = Annotated[list[str], Field(min_length=1), AfterValidator(_check_allow)]
HeaderMap = Annotated[dict[str, str], AfterValidator(_check_headers)]


class Headers:
    """Configured headers, in which `{NAME}` stands for a secret of the run's tenant or user."""

    def __init__(self, templates: Mapping[str, str] | None) -> None:
        self._templates = templates or {}
        self.secrets = sorted({name for value in self._templates.values() for name in PLACEHOLDER.findall(value)})
        self.hidden = in_headers(self._templates)

    def filled(self, secrets: Mapping[str, str]) -> dict[str, str]:
        for name in self.secrets:
            if name not in secrets or not _sendable(secrets[name].strip()):
                raise ToolError(f"The secret {name} is not set, or is not one line of ASCII.")
        return {
            header: PLACEHOLDER.sub(lambda found: secrets[found[1]].strip(), template)
            for header, template in self._templates.items()
        }


async def get(guard: Guard, url: str, headers: Mapping[str, str] | None = None) -> Response:
    """A read, with its failures sorted into those that are worth another attempt and those that are not."""
    try:
        response = await guard.request("GET", url, headers=headers)
    except Blocked as error:
        raise ToolError(str(error)) from error
    except (Unreachable, NoAnswer) as error:
        raise TransientError(str(error)) from error
    if response.status in _PASSING:
        raise TransientError(f"The server answered with status {response.status}.")
    return response


def media_type(response: Response) -> str:
    return response.headers.get("content-type", "").partition(";")[0].strip().lower()


def text_of(response: Response) -> str | None:
    """None for a body that is not text."""
    header = Message()
    header["content-type"] = response.headers.get("content-type", "")
    text = decode(response.body, header.get_content_charset(), cut=response.cut)
    return None if "\0" in text[:8000] or response.body.startswith(b"%PDF-") else text


def decode(content: bytes, charset: str | None = None, *, cut: bool = False) -> str:
    """By the byte order mark, the given charset or the declared one; without any, as UTF-8 or else Windows-1252."""
    declared = _DECLARED_CHARSET.search(content[:2000])
    marked = next((name for mark, name in _BOMS.items() if content.startswith(mark)), None)
    for name in filter(None, [marked, charset, declared and declared[1].decode()]):
        try:
            codec = codecs.lookup(name).name
            if codec not in ("punycode", "idna"):  # Not charsets, and very slow.
                return content.decode("cp1252" if codec in ("iso8859-1", "ascii") else codec, errors="replace")
        except (LookupError, ValueError):
            continue
    try:
        return codecs.getincrementaldecoder("utf-8")().decode(content, not cut)  # A cut may split a character.
    except UnicodeDecodeError:
        return content.decode("cp1252", errors="replace")


def _sendable(value: str) -> bool:
    return value.isascii() and value.isprintable()
