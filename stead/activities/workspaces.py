"""Keeps a run's workspace in step with the record."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from stead.activities.services import Services
from stead.store.runs import RunRow, RunTx

Save = Callable[[RunTx], Awaitable[None]]


async def checkout(services: Services, run: RunRow) -> Path | None:
    """The workspace as last recorded, on this worker's disk. None for an agent without one."""
    return None


async def capture(services: Services, run: RunRow, *, keep: bool) -> Save | None:
    """After an attempt at a `local` call: how to record its changes along with its result.

    Without `keep` the attempt will be repeated, and its changes are dropped.
    """
    return None
