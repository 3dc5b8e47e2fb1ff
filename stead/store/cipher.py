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
        return base64.b64encode(self.seal_bytes(text.encode(), place)).decode()

    def open(self, sealed: str, place: str = "") -> str | None:
        """Decrypt a sealed text, or return None when no key opens it."""
        data = self.open_bytes(base64.b64decode(sealed), place)
        return None if data is None else data.decode()

    def seal_bytes(self, data: bytes, place: str = "") -> bytes:
        nonce = os.urandom(12)
        return nonce + self._keys[0].encrypt(nonce, data, place.encode())

    def open_bytes(self, sealed: bytes, place: str = "") -> bytes | None:
        for key in self._keys:
            try:
                return key.decrypt(sealed[:12], sealed[12:], place.encode())
            except InvalidTag:
                continue
        return None
