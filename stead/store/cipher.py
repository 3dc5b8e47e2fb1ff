"""AES-GCM under the keys in STEAD_ENCRYPTION_KEY."""

import base64
import hashlib
import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from stead.core.errors import SteadError

_SHORTEST_KEY = 32


class Cipher:
    def __init__(self, setting: str | None) -> None:
        """`setting` lists keys between commas. The first seals, and any opens, so that keys can be rotated."""
        keys = [key.strip() for key in (setting or "").split(",") if key.strip()]
        if any(len(key) < _SHORTEST_KEY for key in keys):
            raise SteadError(
                f"STEAD_ENCRYPTION_KEY: a key needs {_SHORTEST_KEY} characters. Try `openssl rand -hex 32`."
            )
        self._keys = [AESGCM(hashlib.sha256(key.encode()).digest()) for key in keys]

    def __bool__(self) -> bool:
        return bool(self._keys)

    def seal(self, text: str, place: str = "") -> str:
        nonce = os.urandom(12)
        return base64.b64encode(nonce + self._keys[0].encrypt(nonce, text.encode(), place.encode())).decode()

    def open(self, sealed: str, place: str = "") -> str | None:
        """Decrypt a sealed text, or return None when no key opens it."""
        data = base64.b64decode(sealed)
        for key in self._keys:
            try:
                return key.decrypt(data[:12], data[12:], place.encode()).decode()
            except InvalidTag:
                continue
        return None
