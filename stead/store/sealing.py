"""Encryption at rest. Every `json` column passes through here, so no query has to remember it."""

import json
from typing import Any

from stead.core.text import dumps
from stead.store.cipher import Cipher


class Unreadable(Exception):
    """A value is sealed under a key that this process lacks."""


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
        raise Unreadable("The database holds content that no key in STEAD_ENCRYPTION_KEY opens.")
    return json.loads(text)
