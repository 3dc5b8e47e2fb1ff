"""A worker's lease in Postgres. While it holds, nobody else touches the writes that the worker has begun."""

import asyncio
import contextlib
import time

from stead.store import pollers, workers
from stead.store.database import Connection, Database, DatabaseAway
from stead.store.table import new_id

SECONDS = 5.0
DISCONNECTED_SECONDS = 2.5
"""A lease lasts only this long once its connection has closed. That leaves a live worker two tries at a new one."""
_RENEW_EVERY = 1.0
_PATIENCE = 1.5
"""How long to wait on a connection that may be half-open. It leaves time to renew the lease on a new one."""


class Lease:
    def __init__(self, db: Database, queue: str) -> None:
        """`db` is for the lease alone, so that a busy pool cannot let it lapse."""
        self.worker = new_id("worker")
        self._db = db
        self._queue = queue
        self._renewed_at = 0.0
        self._steady_since = 0.0

    @property
    def held(self) -> bool:
        return time.monotonic() - self._renewed_at < SECONDS

    @property
    def is_steady(self) -> bool:
        """Whether Postgres has been there for long enough that every live worker has renewed its lease."""
        return self.held and time.monotonic() - self._steady_since > _RENEW_EVERY * 3

    async def renew(self, patience: float = SECONDS) -> None:
        async with self._db.connection() as connection, asyncio.timeout(patience):
            await pollers.renew(connection, self.worker, self._queue, SECONDS)
        now = time.monotonic()
        if now - self._renewed_at > SECONDS / 2:
            self._steady_since = now
        self._renewed_at = now

    async def keep(self) -> None:
        while True:
            await asyncio.sleep(_RENEW_EVERY)
            try:
                await self.renew(_PATIENCE)
            except DatabaseAway:
                self._steady_since = time.monotonic()
                # At once, on a new connection, and with all the time that a slow Postgres may need.
                with contextlib.suppress(DatabaseAway):
                    await self.renew()

    async def give_up(self) -> None:
        async with self._db.connection() as connection, asyncio.timeout(SECONDS):
            await workers.give_up_lease(connection, self.worker)
            await pollers.leave(connection, self.worker)

    async def is_alive(self, connection: Connection, worker: str) -> bool:
        held = worker == self.worker or await workers.holds_lease(connection, worker)
        # An outage lets every lease lapse. One counts as lost only after its holder has had time to renew it.
        return held is not None and (held or not self.is_steady)

    async def wait_for_lease_expiry(self, worker: str | None) -> None:
        """Give the lease of another worker, which may just have died, the time to show as lost."""
        deadline = time.monotonic() + SECONDS * 2
        while worker and worker != self.worker and time.monotonic() < deadline:
            with contextlib.suppress(DatabaseAway):
                async with self._db.connection() as connection, asyncio.timeout(_PATIENCE):
                    if not await self.is_alive(connection, worker):
                        return
            await asyncio.sleep(_RENEW_EVERY / 2)
