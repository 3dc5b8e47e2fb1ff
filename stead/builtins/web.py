"""What the toolsets that speak HTTP share."""

import re
from collections.abc import Mapping
from email.message import Message
from typing import Annotated

from pydantic import AfterValidator, Field

from stead.core.errors import ToolError, TransientError
from stead.files.html import decode
from stead.net import AllowList, Blocked, Guard, NoAnswer, Response, Unreachable
from stead.tools.headers import is_sendable

_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_TRANSIENT_STATUSES = (429, 502, 503, 504)


def _check_allow(entries: list[str]) -> list[str]:
    AllowList(entries)
    return entries


def _check_headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name):
            raise ValueError("A header's name takes letters, digits and hyphens")
        if not is_sendable(value.strip()):
            raise ValueError(f"The value of {name} must be one line of ASCII")
    return {name: value.strip() for name, value in headers.items()}


Allow = Annotated[list[str], Field(min_length=1), AfterValidator(_check_allow)]
HeaderMap = Annotated[dict[str, str], AfterValidator(_check_headers)]


async def get(guard: Guard, url: str, headers: Mapping[str, str] | None = None) -> Response:
    """Send a GET request. Raises `TransientError` when another attempt may help, and `ToolError` when it will not."""
    try:
        response = await guard.request("GET", url, headers=headers)
    except Blocked as error:
        raise ToolError(str(error)) from error
    except (Unreachable, NoAnswer) as error:
        raise TransientError(str(error)) from error
    if response.status in _TRANSIENT_STATUSES:
        raise TransientError(f"The server answered with status {response.status}.")
    return response


def media_type(response: Response) -> str:
    return response.headers.get("content-type", "").partition(";")[0].strip().lower()


def text_of(response: Response) -> str | None:
    """Decode a response's body, or return None when it is not text."""
    header = Message()
    header["content-type"] = response.headers.get("content-type", "")
    text = decode(response.body, header.get_content_charset(), cut=response.cut)
    if "\0" in text[:8000] or response.body.startswith(b"%PDF-"):
        return None
    return text
