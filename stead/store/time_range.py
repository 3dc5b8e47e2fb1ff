"""The `since` and `until` of a list."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any


@dataclass(frozen=True)
class TimeRange:
    """From `since`, inclusive, to `until`, exclusive. None leaves that end open."""

    since: datetime | None = None
    until: datetime | None = None

    def __contains__(self, moment: datetime) -> bool:
        if self.since and moment < self.since:
            return False
        return self.until is None or moment < self.until

    def narrow(self, column: str, condition: str, values: list[Any]) -> tuple[str, list[Any]]:
        """Add this range on a column to an SQL condition and its parameters."""
        for operator, moment in ((">=", self.since), ("<", self.until)):
            if moment is not None:
                values = [*values, moment]
                condition += f" AND {column} {operator} ${len(values)}"
        return condition, values


ALL_TIME = TimeRange()
