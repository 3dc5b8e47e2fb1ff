"""Mends what a crash between Postgres and Temporal leaves behind."""

import asyncio
import logging
from contextlib import suppress

from temporalio.client import WorkflowExecutionStatus

from stead.activities.ending import end_run
from stead.activities.memory import consolidation
from stead.activities.services import Services
from stead.core.errors import Later, Refused
from stead.core.protocol import StopRef
from stead.store import deliveries, erasure, memories, reviews, runs, upkeep
from stead.store.runs import RunRow
from stead.temporal import TemporalAway

log = logging.getLogger(__name__)

_BATCH = 25
_PATIENCE = 3


async def sweep(services: Services, queue: str) -> int:
    """Returns how many things needed mending."""
    temporal = services.temporal
    await _enforce_retention(services)
    await _expire_outlived_reviews(services)
    try:
        suspects = await temporal.recently_killed()
        async with services.db.connection() as connection:
            unread = await upkeep.undelivered(connection, queue, _BATCH * 4)
            doubtful = await upkeep.to_check(connection, queue, suspects, _BATCH + len(suspects))
            undoing = await upkeep.undoing(connection, queue)
            await memories.delete_expired(connection)
            for _, review_id, ended in unread:
                if ended:
                    await reviews.mark_delivered(connection, review_id)
        lost = [(run_id, review_id) for run_id, review_id, ended in unread if not ended]
        for run_id, review_id in lost:
            await temporal.signal(run_id, review_id)
        for run in undoing:
            await temporal.start_undo(run)
        started = await consolidation.start_due(services, queue, overdue=True)
        return len(lost) + started + sum([await _mend(services, run) for run in doubtful])
    except TemporalAway as error:
        log.warning("The janitor could not reach Temporal, and tries again at its next sweep: %s", error)
        return 0


async def _mend(services: Services, run: RunRow) -> bool:
    status = await services.temporal.status(run.id)
    if status is None or not run.dispatched:
        # A workflow that Temporal has lost is started afresh, and finds its place in the record.
        async with services.db.connection() as connection:
            wanted = await runs.mark_dispatched(connection, run.id)
        if wanted:
            await services.temporal.start_run(run)
    elif status not in (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW):
        reasons = {WorkflowExecutionStatus.TERMINATED: "terminated", WorkflowExecutionStatus.CANCELED: "cancelled"}
        try:
            # A slow write in flight goes on by itself, and must not hold up the rest of the sweep.
            async with asyncio.timeout(_PATIENCE):
                await end_run(services, StopRef(run.id, reasons.get(status, "internal_error")))
        except (Later, TimeoutError):
            return False
    elif run.stopping:
        await services.temporal.cancel(run.id)
    else:
        return False
    return True


async def _expire_outlived_reviews(services: Services) -> None:
    async with services.db.connection() as connection:
        overdue = await reviews.outlived(connection, _BATCH)
    for run_id, review_id in overdue:
        async with runs.locked(services.db, run_id) as tx:
            await reviews.expire(tx, review_id)


async def _enforce_retention(services: Services) -> None:
    async with services.db.connection() as connection:
        await deliveries.prune(connection)
        due = await erasure.expired(connection, _BATCH * 20)
    for run_id in due:
        with suppress(Refused):  # A related run is on hold, or at work.
            async with services.db.transaction() as connection:
                await erasure.erase(connection, [run_id], by=None)
