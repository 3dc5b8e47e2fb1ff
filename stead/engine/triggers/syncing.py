"""Keeps the triggers in force in step with the code that workers run, and Temporal's schedules in step with those."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import datetime, timedelta

from stead import background
from stead.core.triggers import InboundCard
from stead.engine.services import Services
from stead.store import schedules, triggers
from stead.store.database import DatabaseAway
from stead.store.schedules import ScheduleRow
from stead.store.triggers import Declaration
from stead.temporal import TemporalAway
from stead.triggers import declarations, temporal_schedules

log = logging.getLogger(__name__)

_SYNC_SECONDS = 2.0
_CHECK_EVERY = timedelta(seconds=5)
_CHECKED_AT_ONCE = 10


@asynccontextmanager
async def in_step(services: Services, queue: str) -> AsyncIterator[None]:
    """Put this worker's triggers in force, and keep them so until the block ends. They outlast it."""
    async with services.db.connection() as connection:
        started_at = await connection.fetchval("SELECT clock_timestamp()")
    syncer = _Syncer(services, queue, started_at)
    await syncer.start()
    try:
        async with background.running(syncer.keep()):
            yield
    finally:
        with suppress(DatabaseAway):
            async with services.db.connection() as connection:
                await triggers.withdraw(connection, services.lease.worker)


def inbounds_in_force(newest_first: Sequence[Declaration]) -> list[InboundCard]:
    """A webhook stays while any worker has its handler, since a delivery that is refused may never come again."""
    found: dict[str, InboundCard] = {}
    for declaration in newest_first:
        for card in declaration.cards.inbounds:
            found.setdefault(card.name, card)
    return list(found.values())


class _Syncer:
    def __init__(self, services: Services, queue: str, started_at: datetime) -> None:
        self._services = services
        self._queue = queue
        self._started_at = started_at
        self._declarations: dict[str, Declaration] = {}
        self._failing: set[str] = set()
        self._applied_for: dict[str, list[str]] = {}
        """For each agent, the workers that were live when its triggers were last put in force."""
        for name, deployed in services.agents.items():
            if deployed.public:
                self._declarations[name] = Declaration(queue, declarations.cards(deployed.agent.triggers))
            elif deployed.agent.triggers:
                log.warning("The triggers of %s do nothing, since it is served only as a sub-agent.", name)

    async def start(self) -> None:
        await self._apply_declarations()
        await self._check_schedules()

    async def keep(self) -> None:
        while True:
            await asyncio.sleep(_SYNC_SECONDS)
            try:
                # After an outage, a newer worker may not have renewed its lease yet.
                if self._services.lease.is_steady:
                    await self._apply_declarations()
                    async with self._services.db.connection() as connection:
                        await triggers.remove_orphans(connection, self._queue)
                else:
                    self._applied_for.clear()
                await self._check_schedules()
            except DatabaseAway as error:
                log.debug("Triggers wait for Postgres: %s", error)
            except Exception:
                log.exception("Could not bring the triggers in step with the code")

    async def _apply_declarations(self) -> None:
        """Put triggers in force anew for each agent that has gained or lost a worker."""
        worker = self._services.lease.worker
        async with self._services.db.connection() as connection:
            live = await triggers.declaring_workers(connection, list(self._declarations))
        for agent, own in self._declarations.items():
            workers = live.get(agent, [])
            if worker in workers and workers == self._applied_for.get(agent):
                continue
            async with self._services.db.transaction() as connection:
                await triggers.declare(connection, worker, self._started_at, agent, own)
                if newest_first := await triggers.lock_declarations(connection, agent):
                    newest = newest_first[0]
                    await schedules.replace(connection, agent, newest.queue, newest.cards.schedules)
                    await triggers.replace_inbounds(connection, agent, inbounds_in_force(newest_first))
                applied_for = await triggers.declaring_workers(connection, [agent])
            self._applied_for[agent] = applied_for.get(agent, [])

    async def _check_schedules(self) -> None:
        if not self._services.settings.fires_schedules:
            return
        async with self._services.db.connection() as connection:
            rows = await schedules.to_check(connection, list(self._declarations), _CHECK_EVERY, _CHECKED_AT_ONCE)
        for row in rows:
            schedule = f"{row.name} of {row.agent}"
            try:
                await self._check(row)
                self._failing.discard(schedule)
            except TemporalAway as error:
                if schedule not in self._failing:
                    log.warning("Temporal has not confirmed the schedule %s. It is asked again: %s", schedule, error)
                self._failing.add(schedule)

    async def _check(self, row: ScheduleRow) -> None:
        services = self._services
        if row.removed:
            await temporal_schedules.delete(services.temporal, row.agent, row.name)
            async with services.db.connection() as connection:
                await schedules.forget(connection, row)
            return
        paused = await temporal_schedules.keep(services.temporal, row)
        async with services.db.connection() as connection:
            is_in_force = await schedules.get(connection, row.agent, row.name) is not None
            if paused != row.paused:
                await schedules.set_paused(connection, row, paused)
        if not is_in_force:  # Another worker has removed it meanwhile, and this one may have made it again.
            await temporal_schedules.delete(services.temporal, row.agent, row.name)
