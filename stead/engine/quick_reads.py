"""Which reads are known to be quick. The workflow runs those as local activities, which cost Temporal far less."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from stead.core.protocol import QUICK_READ_SECONDS

_STREAK = 20


class QuickReads:
    def __init__(self) -> None:
        self.are_allowed = False
        """False while a worker of the first release may be about, since it cannot replay a local activity."""
        self._streaks: dict[tuple[str, str], int] = {}

    def is_quick(self, agent: str, tool: str) -> bool:
        return self.are_allowed and self._streaks.get((agent, tool), 0) >= _STREAK

    @contextmanager
    def timed(self, agent: str, tool: str, began: float) -> Iterator[None]:
        """Time a call, with its waits for Postgres. After one that is slow or raises, the tool starts from nothing."""
        is_quick = False
        try:
            yield
            is_quick = time.monotonic() - began < QUICK_READ_SECONDS / 2
        finally:
            self._streaks[agent, tool] = self._streaks.get((agent, tool), 0) + 1 if is_quick else 0
