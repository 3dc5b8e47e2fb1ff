"""Lets a worker take on more runs only while it keeps up with those that it has.

Temporal shares its queue fairly between tenants, but within a worker it is first come, first served. So a backlog has
to stay in Temporal.
"""

import asyncio
import time

from temporalio.worker import (
    CustomSlotSupplier,
    FixedSizeSlotSupplier,
    SlotMarkUsedContext,
    SlotPermit,
    SlotReleaseContext,
    SlotReserveContext,
    WorkerTuner,
)

from stead.settings import Settings
from stead.store.database import Database

_CALM_SECONDS = 0.1
"""How long a worker has to keep up before it takes on another run."""
_LONGEST_WAIT = 1.0
"""A worker that never catches up still takes on a run this often, so that long runs cannot shut others out."""
_LOOK_EVERY = 0.02
_LEAST_LIMIT = 7


def tuner(db: Database, settings: Settings) -> WorkerTuner:
    return WorkerTuner.create_composite(
        workflow_supplier=Intake(db, max(settings.database_pool * 3 // 4, _LEAST_LIMIT)),
        activity_supplier=FixedSizeSlotSupplier(settings.max_activities),
        local_activity_supplier=FixedSizeSlotSupplier(settings.max_activities),
        nexus_supplier=FixedSizeSlotSupplier(1),
    )


class Intake(CustomSlotSupplier):
    """Hands out the slots for workflow tasks. Only a poll of the shared queue waits for one."""

    def __init__(self, db: Database, limit: int) -> None:
        self._db = db
        self._limit = limit
        self._in_use: set[SlotPermit] = set()
        self._behind_at = 0.0

    async def reserve_slot(self, ctx: SlotReserveContext) -> SlotPermit:
        deadline = time.monotonic() + _LONGEST_WAIT
        while not (ctx.is_sticky or self._keeps_up()) and time.monotonic() < deadline:
            await asyncio.sleep(_LOOK_EVERY)
        return SlotPermit()

    def try_reserve_slot(self, ctx: SlotReserveContext) -> SlotPermit | None:
        return None

    def mark_slot_used(self, ctx: SlotMarkUsedContext) -> None:
        self._in_use.add(ctx.permit)
        self._keeps_up()

    def release_slot(self, ctx: SlotReleaseContext) -> None:
        self._in_use.discard(ctx.permit)

    def _keeps_up(self) -> bool:
        """Count the work that waits for Temporal or Postgres. A call that waits for a model or a tool costs nothing."""
        now = time.monotonic()
        if len(self._in_use) + self._db.borrowers >= self._limit:
            self._behind_at = now
        return now - self._behind_at >= _CALM_SECONDS
