"""Encryption at rest. Every `json` column passes through here, so no query has to remember it.

The contents of files and of workspaces are bytes, which their own modules pass through here.
"""

import json
from typing import Any

from stead.core.text import dumps
from stead.store.cipher import Cipher

_SEALED = b"\x00"
_PLAIN = b"\x01"


class Unreadable(Exception):
    """A value is sealed under a key that this process lacks."""

    def __init__(self) -> None:
        super().__init__("The database holds content that no key in STEAD_ENCRYPTION_KEY opens.")


def encode(cipher: Cipher, value: Any) -> str:
    # The leading space marks a sealed value: Postgres keeps it, and no value's own text starts with one.
    if cipher:
        return f' "{cipher.seal(dumps(value))}"'
    return dumps(value)


def decode(cipher: Cipher, stored: str) -> Any:
    if not stored.startswith(' "'):
        return json.loads(stored)
    text = cipher.open(stored[2:-1])
    if text is None:
        raise Unreadable
    return json.loads(text)


def encode_bytes(cipher: Cipher, data: bytes) -> bytes:
    if cipher:
        return _SEALED + cipher.seal_bytes(data)
    return _PLAIN + data


def decode_bytes(cipher: Cipher, stored: bytes) -> bytes:
    """A workspace's content that is not sealed has no mark. It is a zlib stream, which starts with neither."""
    if not stored.startswith(_SEALED):
        return stored.removeprefix(_PLAIN)
    data = cipher.open_bytes(stored[1:])
    if data is None:
        raise Unreadable
    return data
