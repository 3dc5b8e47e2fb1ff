"""Heartbeats. Each is a write in Temporal, and billed by Temporal Cloud, so an activity sends as few as it can."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from temporalio import activity

from stead.store import runs
from stead.store.database import Database, DatabaseAway
from stead.workflows.activities import SLOW_HEARTBEAT_TIMEOUT

T = TypeVar("T")

_BEAT_SECONDS = 2
_SLOW_BEAT_SECONDS = 12
_LOOK_EVERY = 0.5


async def beating(work: Awaitable[T], beat: Callable[[], None] = activity.heartbeat) -> T:
    async def keep_beating() -> None:
        while True:
            await asyncio.sleep(_BEAT_SECONDS)
            beat()

    return await _beside(work, keep_beating())


class Heartbeats:
    """A cancel arrives with the answer to a heartbeat, so the activities of a run that has stopped beat at once."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._slow: Counter[str] = Counter()
        """The runs that have activities here with slow heartbeats, and how many."""
        self._stopped: set[str] = set()

    async def beating(self, run_id: str, work: Awaitable[T], beat: Callable[[], None]) -> T:
        if activity.info().heartbeat_timeout != SLOW_HEARTBEAT_TIMEOUT:
            return await beating(work, beat)
        return await _beside(work, self._beat_slowly(run_id, beat))

    async def watch_for_stops(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_EVERY)
            if self._slow:
                with suppress(DatabaseAway):
                    async with self._db.connection() as connection:
                        self._stopped = await runs.halted(connection, list(self._slow))

    async def _beat_slowly(self, run_id: str, beat: Callable[[], None]) -> None:
        last = time.monotonic()
        await asyncio.sleep(_LOOK_EVERY)
        self._slow[run_id] += 1
        try:
            while True:
                await asyncio.sleep(_LOOK_EVERY)
                if run_id in self._stopped or time.monotonic() - last >= _SLOW_BEAT_SECONDS:
                    last = time.monotonic()
                    beat()
        finally:
            self._slow[run_id] -= 1
            if not self._slow[run_id]:
                del self._slow[run_id]


async def _beside(work: Awaitable[T], background: Coroutine[Any, Any, None]) -> T:
    task = asyncio.create_task(background)
    try:
        return await work
    finally:
        task.cancel()
