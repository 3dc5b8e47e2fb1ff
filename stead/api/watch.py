"""Wakes requests that wait on runs. One query serves them all, and needs no LISTEN, which poolers break."""

import asyncio
import contextlib
import time
from collections.abc import Callable

from stead.single_flight import SingleFlight
from stead.store import views
from stead.store.database import Database, DatabaseAway
from stead.store.views import RunSnapshot

_INTERVAL = 0.05
_LONGEST_INTERVAL = 0.3

Condition = Callable[[RunSnapshot], bool]


class Watch:
    def __init__(self, db: Database, interval: float = _INTERVAL) -> None:
        self._db = db
        self._interval = interval
        self._waiting: dict[asyncio.Event, tuple[str, Condition]] = {}
        self._polling: asyncio.Task[None] | None = None
        self.reads = SingleFlight()
        """Requests that were woken together ask the same thing, so the first one's read answers them all."""
        self.closed = False

    async def until(self, run_id: str, condition: Condition, seconds: float) -> None:
        """Wait until the run's snapshot meets the condition, for at most `seconds`."""
        if self.closed:
            return
        met = asyncio.Event()
        self._waiting[met] = (run_id, condition)
        if self._polling is None or self._polling.done():
            self._polling = asyncio.create_task(self._poll())
        try:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(met.wait(), seconds)
        finally:
            del self._waiting[met]

    async def for_event(self, run_id: str, seen: int, deadline: float) -> bool:
        """Wait for an event after `seen`, or for the next run. False when there was no time left to wait."""
        if self.closed or (seconds := deadline - time.monotonic()) <= 0:
            return False
        await self.until(run_id, lambda snapshot: snapshot.seq > seen or bool(snapshot.next_id), seconds)
        return True

    def close(self) -> None:
        """Let every waiting request answer now, so that a shutdown does not wait for them."""
        self.closed = True
        for met in self._waiting:
            met.set()

    async def _poll(self) -> None:
        while self._waiting and not self.closed:
            waiting = dict(self._waiting)
            began = time.monotonic()
            try:
                async with self._db.connection() as connection:
                    snapshots = await views.snapshots(connection, list({run_id for run_id, _ in waiting.values()}))
            except DatabaseAway:
                snapshots = {}  # Everyone wakes, finds Postgres away, and says so.
            for met, (run_id, condition) in waiting.items():
                if run_id not in snapshots or condition(snapshots[run_id]):
                    met.set()
            # Hundreds of runs make the query costly, and it is then asked less often.
            pause = max(self._interval, (time.monotonic() - began) * 10, min(len(waiting) / 1000, 3 * _INTERVAL))
            await asyncio.sleep(min(pause, _LONGEST_INTERVAL))
