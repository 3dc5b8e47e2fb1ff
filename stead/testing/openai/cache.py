"""Automatic prompt caching: the longest prefix that was seen lately is read, with no breakpoints."""

import hashlib
from dataclasses import dataclass

from stead.testing.errors import Json
from stead.testing.openai.traits import Traits
from stead.testing.tokens import MEDIA_TOKENS, count_tokens, serialize

MINIMUM_TOKENS = 1_024
STEP_TOKENS = 128

_SECONDS = {"in_memory": 300, "30m": 1_800, "12h": 43_200, "24h": 86_400}


@dataclass(frozen=True, slots=True)
class Prefix:
    key: bytes
    tokens: int


def prefixes(conversation: Json, scope: list[object]) -> list[Prefix]:
    """The prompt up to each of its blocks, shortest first. Only requests of equal `scope` share a cache."""
    blocks = [("tool", tool) for tool in conversation["tools"] if not tool.get("defer_loading")]
    blocks += [("system", block) for block in conversation["system"]]
    blocks += [(message["role"], block) for message in conversation["messages"] for block in message["content"]]
    key = hashlib.blake2b(serialize(scope), digest_size=16)
    found = [Prefix(key.digest(), 0)]
    for role, block in blocks:
        data = serialize(block)
        key.update(role.encode() + data)
        found.append(Prefix(key.digest(), found[-1].tokens + _tokens(block, data)))
    return found


def _tokens(block: Json, data: bytes) -> int:
    if block.get("type") in ("image", "document"):
        return MEDIA_TOKENS
    if block.get("type") == "tool_result":
        envelope = count_tokens(serialize({**block, "content": []}))
        return envelope + sum(_tokens(part, serialize(part)) for part in block["content"])
    return count_tokens(data)


class Cache:
    def __init__(self) -> None:
        self._expiry: dict[bytes, float] = {}
        self._sweep_at = 1024

    def use(self, body: Json, prompt: list[Prefix], now: float) -> Json:
        """Read and write the cache, and return the input half of `usage` under the Messages API's names."""
        cacheable = [prefix for prefix in prompt if prefix.tokens >= MINIMUM_TOKENS]
        hits = [prefix.tokens for prefix in cacheable if now < self._expiry.get(prefix.key, now)]
        read = max(hits, default=0)
        written = 0
        total = prompt[-1].tokens
        if cacheable and Traits(body["model"]).reports_cache_writes:
            written = total - read
        else:
            read -= read % STEP_TOKENS
        expiry = now + _lifetime(body)
        self._expiry.update((prefix.key, expiry) for prefix in cacheable)
        if len(self._expiry) > self._sweep_at:
            self._expiry = {key: until for key, until in self._expiry.items() if now < until}
            self._sweep_at = 1024 + 2 * len(self._expiry)
        return {
            "input_tokens": total - read - written,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
        }


def _lifetime(body: Json) -> int:
    default = "30m" if Traits(body["model"]).reports_cache_writes else "in_memory"
    asked = (body.get("prompt_cache_options") or {}).get("ttl") or body.get("prompt_cache_retention")
    return _SECONDS[asked or default]


def prompt_tokens(usage: Json) -> int:
    return int(usage["input_tokens"] + usage["cache_read_input_tokens"] + usage["cache_creation_input_tokens"])


def prompt_details(usage: Json) -> Json:
    return {
        "cached_tokens": usage["cache_read_input_tokens"],
        "cache_write_tokens": usage["cache_creation_input_tokens"],
    }
