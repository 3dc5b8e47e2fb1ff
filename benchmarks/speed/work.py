"""The work that every contestant is given. A step is one model call, and one read that returns 2 KB."""

import asyncio
import functools
import random
import re
import string
from dataclasses import dataclass

MODEL = "claude-sonnet-5-5"
INSTRUCTIONS = "Read every page, in order."
PAGE_BYTES = 2048

_GOAL = re.compile(r"Read (\d+) pages, think ([\d.]+) s, fetch ([\d.]+) s")


@dataclass(frozen=True)
class Job:
    steps: int
    model_seconds: float = 0
    tool_seconds: float = 0

    @property
    def goal(self) -> str:
        return f"Read {self.steps} pages, think {self.model_seconds:g} s, fetch {self.tool_seconds:g} s"

    @property
    def answer(self) -> str:
        return f"I have read {self.steps} pages."

    @classmethod
    def in_text(cls, text: str) -> "Job":
        found = _GOAL.search(text)
        assert found, text[:500]
        return cls(int(found[1]), float(found[2]), float(found[3]))


async def read_page(number: int, seconds: float) -> str:
    """Read one page."""
    if seconds:
        await asyncio.sleep(seconds)
    return f"Page {number}: {_text(number % 128)}"[:PAGE_BYTES]


@functools.cache
def _text(seed: int) -> str:
    """Random words, so that no store gains much by compressing them."""
    chance = random.Random(seed)
    return " ".join("".join(chance.choices(string.ascii_lowercase, k=chance.randint(2, 9))) for _ in range(400))
