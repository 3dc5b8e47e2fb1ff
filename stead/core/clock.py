"""Works out from the record how much of its time budget a run has used."""

from collections.abc import Iterable
from datetime import datetime


def seconds_used(began: datetime, now: datetime, pauses: Iterable[tuple[datetime, datetime]]) -> float:
    """The time since `began`, less the pauses, which may overlap."""
    used = 0.0
    counted_to = began
    for start, end in sorted(pauses):
        if start > counted_to:
            used += (start - counted_to).total_seconds()
        counted_to = max(counted_to, start, end)
    return used + max((now - counted_to).total_seconds(), 0.0)
