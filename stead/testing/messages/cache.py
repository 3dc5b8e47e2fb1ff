"""The prompt cache: which part of a prompt is read, written or neither."""

import hashlib
from itertools import accumulate

from stead.testing.errors import Json, Refused
from stead.testing.messages.blocks import THINKING, Block, read_ttls
from stead.testing.messages.prompt import Prompt
from stead.testing.messages.traits import Traits
from stead.testing.tokens import serialize

MAX_BREAKPOINTS = 4
LOOK_BACK = 20

_SECONDS = {"5m": 300, "1h": 3600}


def breakpoints(body: Json, prompt: Prompt) -> list[tuple[int, str]]:
    """The index of each marked block, with its TTL."""
    blocks = prompt.blocks
    marks = [(index, ttl) for index, block in enumerate(blocks) if block.ttls for ttl in block.ttls]
    for ttl in read_ttls(body, ""):
        last = next((index for index in reversed(range(len(blocks))) if blocks[index].type not in THINKING), 0)
        marks.append((last, ttl))
    if len(marks) > MAX_BREAKPOINTS:
        raise Refused(f"A maximum of {MAX_BREAKPOINTS} blocks with cache_control may be provided. Found {len(marks)}.")
    ttls = [ttl for _, ttl in marks]
    if "5m" in ttls and "1h" in ttls[ttls.index("5m") :]:
        raise Refused("a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block.")
    return marks


class Cache:
    def __init__(self) -> None:
        self._entries: dict[bytes, tuple[float, int]] = {}
        """When each prefix was last used, and for how many seconds it lives."""
        self._sweep_at = 1024

    def use(self, body: Json, prompt: Prompt, marks: list[tuple[int, str]], now: float) -> Json:
        """Reads and writes the cache, and returns the input half of `usage`."""
        totals = list(accumulate([block.tokens for block in prompt.blocks]))
        minimum = Traits.of(body["model"]).cache_minimum
        marks = [(index, ttl) for index, ttl in marks if totals[index] >= minimum]
        candidates: set[int] = set()
        for index, _ in marks:
            candidates.update(_look_back(prompt.blocks, index))
        keys = _keys(body, prompt, candidates)
        read = 0
        for index, key in keys.items():
            used, seconds = self._entries.get(key, (now, 0))
            if now < used + seconds:
                self._entries[key] = now, seconds
                read = totals[index]
        written = dict.fromkeys(_SECONDS, 0)
        cached = read
        for index, ttl in marks:
            self._entries[keys[index]] = now, _SECONDS[ttl]
            written[ttl] += max(totals[index] - cached, 0)
            cached = max(cached, totals[index])
        if len(self._entries) > self._sweep_at:
            self._entries = {key: entry for key, entry in self._entries.items() if now < sum(entry)}
            self._sweep_at = 1024 + 2 * len(self._entries)
        return {
            "input_tokens": totals[-1] - cached,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": cached - read,
            "cache_creation": {f"ephemeral_{ttl}_input_tokens": tokens for ttl, tokens in written.items()},
        }


def _look_back(blocks: list[Block], start: int) -> range:
    """The blocks at which a breakpoint looks for an entry. A run of calls, or of results, is one position."""
    index = start
    positions = 0
    while index >= 0 and positions < LOOK_BACK:
        kind = blocks[index].type
        index -= 1
        while index >= 0 and kind in ("tool_use", "tool_result") and blocks[index].type == kind:
            index -= 1
        positions += 1
    return range(index + 1, start + 1)


def _keys(body: Json, prompt: Prompt, indexes: set[int]) -> dict[int, bytes]:
    """The key of the prefix that ends at each index, shortest first."""
    effort = (body.get("output_config") or {}).get("effort")
    has_image = any(block.image_sides for block in prompt.blocks)
    settings = serialize([body.get("tool_choice") or {"type": "auto"}, body.get("thinking"), effort, has_image])
    prefix = hashlib.blake2b(body["model"].encode(), digest_size=16)
    done = 0
    keys = {}
    for index in sorted(indexes):
        prefix.update(b"".join([block.digest for block in prompt.blocks[done : index + 1]]))
        done = index + 1
        key = prefix.copy()
        if index >= len(prompt.head):
            key.update(settings)
        keys[index] = key.digest()
    return keys
