"""How the fake model measures, compares and streams content, in every format."""

import hashlib
import json

BYTES_PER_TOKEN = 4
MEDIA_TOKENS = 1_500
DELTAS_PER_BLOCK = 8


def serialize(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def digest(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=16).digest()


def count_tokens(data: bytes) -> int:
    return -(-len(data) // BYTES_PER_TOKEN)


def split_into_deltas(text: str) -> list[str]:
    size = max(BYTES_PER_TOKEN, -(-len(text) // DELTAS_PER_BLOCK))
    return [text[start : start + size] for start in range(0, len(text), size)]
