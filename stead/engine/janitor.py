"""Mends what a crash, a lost server or a deploy leaves behind. A failure in one job or run does not stop the others."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from functools import partial

from stead.core.errors import Refused, RetryLater
from stead.core.protocol import ReviewRef, StopRef
from stead.core.records import Ending
from stead.engine import ending, restores, retries, undo
from stead.engine.calls import pending
from stead.engine.memory import consolidation
from stead.engine.services import Services
from stead.engine.waits import waking
from stead.runs import callbacks, erasing, pausing, queueing, reviewing
from stead.store import callbacks as stored_callbacks
from stead.store import (
    concurrency_keys,
    consents,
    consolidations,
    deliveries,
    erasure,
    gateway_calls,
    inbound_deliveries,
    memories,
    reviews,
    runs,
    tokens,
    upkeep,
    workers,
)
from stead.store.database import DatabaseAway
from stead.store.runs import RunRow
from stead.temporal import TemporalAway, WorkflowState, undo_id

log = logging.getLogger(__name__)

_BATCH = 25
_SECONDS_FOR_A_RUN = 3
_SECONDS_FOR_A_POLL = 10
_SECONDS_TO_CATCH_UP = 20
_DEAD_QUEUE_SECONDS = 60.0
_SECONDS_TO_ASK = 86_400
"""How much longer a run with on_budget="ask" is kept on a dead queue, since a person could raise its budget."""


async def sweep(services: Services, queue: str) -> int:
    """Returns how many things needed mending."""
    mended = 0
    for job in _JOBS:
        try:
            mended += await job(services, queue)
        except (DatabaseAway, TemporalAway) as error:
            log.warning("The janitor leaves %s to its next sweep, since a server is away: %s", job.__name__, error)
        except Exception:
            log.exception("The janitor failed at %s", job.__name__)
    return mended


async def _for_each(services: Services, mend: Callable[[str], Awaitable[bool]], run_ids: Iterable[str]) -> int:
    mended = 0
    for run_id in run_ids:
        try:
            mended += await mend(run_id)
        except TemporalAway:
            raise
        except (RetryLater, TimeoutError):
            continue  # A slow write in flight goes on by itself, and must not hold up the rest.
        except Exception:
            await services.db.ping()  # In an outage, the rest would only fail too.
            log.exception("The janitor failed on run %s", run_id)
    return mended


async def _load(services: Services, run_id: str) -> RunRow:
    async with services.db.connection() as connection:
        return await runs.get(connection, run_id)


async def _end(services: Services, run_id: str, work: Callable[[], Awaitable[object]]) -> bool:
    """End a run that has no workflow. Internal errors are retried for as long as an activity would retry them."""
    job = retries.Job(run_id, "the ending", work, partial(ending.force_end, services, run_id))
    async with asyncio.timeout(_SECONDS_FOR_A_RUN):
        await retries.attempt(services, job)
    return True


async def _end_restored(services: Services, run_id: str, evidence: str) -> bool:
    await restores.escalate(services, run_id, evidence)
    await services.temporal.cancel(run_id)
    return await _end(services, run_id, partial(ending.wind_down, services, run_id, restores.ENDING))


async def _mend_runs(services: Services, queue: str) -> int:
    """Check a few runs against their workflows, and go on for as long as any needs mending."""
    suspects = await services.temporal.recently_killed()
    deadline = time.monotonic() + _SECONDS_TO_CATCH_UP
    checked: set[str] = set()
    mended = 0
    while time.monotonic() < deadline:
        async with services.db.connection() as connection:
            batch = await upkeep.to_check(connection, queue, suspects, _BATCH + len(suspects))
        unchecked = [run_id for run_id in batch if run_id not in checked]
        checked.update(unchecked)
        found = await _for_each(services, partial(_mend_run, services), unchecked)
        if not found:
            break
        mended += found
    return mended


async def _mend_run(services: Services, run_id: str) -> bool:
    workflow = await services.temporal.state_of(run_id)
    run = await _load(services, run_id)  # After the workflow, so that a record which looks behind is behind.
    if run.ended_at:
        return False
    if workflow is WorkflowState.MISSING or not run.dispatched:
        # A workflow that Temporal has lost is started afresh, and finds its place in the record.
        async with services.db.connection() as connection:
            wanted = await runs.mark_dispatched(connection, run.id)
            used = await upkeep.seconds_used(connection, run)
        if wanted:
            await services.temporal.start_run(run, used)
        return True
    if workflow in (WorkflowState.COMPLETED, WorkflowState.CANCELLED):
        return await _end_restored(services, run_id, "the workflow has ended, and the run has not")
    if workflow is WorkflowState.TERMINATED:
        return await _end(services, run_id, partial(ending.end_run, services, StopRef(run_id, "terminated")))
    if workflow is WorkflowState.FAILED:
        return await _end(services, run_id, partial(ending.end_run, services, StopRef(run_id, "internal_error")))
    if run.stopping:
        await services.temporal.cancel(run_id)
        return True
    if workflow is WorkflowState.IDLE:  # An activity would notice a restore by itself.
        reported = await services.temporal.watermark(run_id)
        if (await _load(services, run_id)).event_seq < reported:
            return await _end_restored(services, run_id, f"the workflow has seen {reported} events")
    return False


async def _record_forgotten_runs(services: Services, queue: str) -> int:
    """Find the workflows that have done something and have no run, which a restore leaves."""

    async def record(run_id: str) -> bool:
        if not await services.temporal.watermark(run_id):
            return False  # The API took it back, or it was lost before it did anything.
        return await _end_restored(services, run_id, "there is no record of it")

    deadline = time.monotonic() + _SECONDS_TO_CATCH_UP
    found = 0
    while time.monotonic() < deadline:
        async with services.db.connection() as connection:
            window = await upkeep.audit_window(connection, queue)
        if window is None:
            break
        started = await services.temporal.started_between(queue, *window)
        async with services.db.connection() as connection:
            missing = await upkeep.missing(connection, list(started))
        found += await _for_each(services, record, missing)
        async with services.db.connection() as connection:
            await upkeep.mark_audited(connection, queue, window)
    return found


async def _start_undos(services: Services, queue: str) -> int:
    async def start(run_id: str) -> bool:
        run = await _load(services, run_id)
        workflow = await services.temporal.state_of(undo_id(run))
        if workflow in (WorkflowState.AT_WORK, WorkflowState.IDLE):
            return False
        if workflow is not WorkflowState.COMPLETED:
            await services.temporal.start_undo(run)
        elif (await _load(services, run_id)).undo == run.undo:
            await undo.give_up(services, run_id, restores.UNDO_ENDING)
        return True

    async with services.db.connection() as connection:
        undoing = await upkeep.undoing(connection, queue)
    return await _for_each(services, start, undoing)


async def _pass_on_keys(services: Services, queue: str) -> int:
    async with services.db.connection() as connection:
        overlooked = await concurrency_keys.overlooked(connection, _BATCH * 4)
    return await _for_each(services, partial(queueing.let_through, services.db, services.temporal), overlooked)


async def _wake_unpaused_runs(services: Services, queue: str) -> int:
    return await pausing.release(services.db, services.temporal, _SECONDS_TO_CATCH_UP)


async def _start_consolidations(services: Services, queue: str) -> int:
    async with services.db.connection() as connection:
        due = await consolidations.due(connection, queue, overdue=True)
    return await _for_each(services, partial(consolidation.start, services), due)


async def _tend_dead_queues(services: Services, queue: str) -> int:
    """Take over the runs of queues that nobody polls, or end them once they have no time left."""
    if not services.lease.is_steady:  # After an outage, other workers may not have renewed their leases yet.
        return 0
    stranded = []
    async with services.db.connection() as connection:
        for dead in await workers.dead_queues(connection, min(_DEAD_QUEUE_SECONDS, services.settings.retry_seconds)):
            stranded += await upkeep.to_check(connection, dead, [], _BATCH * 4)
            stranded += await upkeep.undoing(connection, dead)
    return await _for_each(services, partial(_tend_stranded_run, services, queue), stranded)


async def _tend_stranded_run(services: Services, queue: str, run_id: str) -> bool:
    async with services.db.connection() as connection:
        run = await runs.get(connection, run_id)
        used = await upkeep.seconds_used(connection, run)
        served_elsewhere = await workers.is_served(connection, run.agent)
    if run.agent in services.agents:
        log.warning("Run %s moves here from the queue %s, which no worker polls.", run_id, run.queue)
        run.queue = queue
        if run.undoing:
            await services.temporal.start_undo(run, replace=True)
        else:
            await services.temporal.start_run(run, used, replace=True)
        async with services.db.connection() as connection:
            await runs.move(connection, run_id, queue)
        return True
    if served_elsewhere:
        return False
    unserved = Ending(reason="tool_unavailable", detail=f"No worker serves the agent {run.agent} any more.")
    if run.undoing:
        await undo.give_up(services, run_id, unserved)
        return True
    allowed = run.budget.seconds + (_SECONDS_TO_ASK if run.progress.spending.asks_for_time else 0)
    if not run.stopping and used < allowed:
        return False
    await _end(services, run_id, partial(ending.wind_down, services, run_id, unserved))
    await services.temporal.cancel(run_id)
    return True


async def _expire_outlived_reviews(services: Services, queue: str) -> int:
    async with services.db.connection() as connection:
        overdue = await reviews.outlived(connection, _BATCH)

    async def expire(run_id: str) -> bool:
        async with runs.locked(services.db, run_id) as tx:
            for review_id in (review_id for owner, review_id in overdue if owner == run_id):
                await reviewing.expire(tx, review_id)
        return True

    return await _for_each(services, expire, dict(overdue))


async def _tend_callbacks(services: Services, queue: str) -> int:
    """Apply callbacks that a crash left half done, and poll or time out accepted writes that outlive their runs."""

    async def apply(callback_id: str) -> bool:
        return await callbacks.apply_and_wake(services.db, services.temporal, unapplied[callback_id], callback_id)

    async def tend(callback_id: str) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(_SECONDS_FOR_A_POLL):
                await pending.poll(services, ReviewRef(untended[callback_id], callback_id))
        async with runs.locked(services.db, untended[callback_id]) as tx:
            expected = await stored_callbacks.get(tx.connection, callback_id)
            if expected and expected.until <= tx.now:
                await callbacks.time_out(tx, callback_id)
        return False

    async with services.db.connection() as connection:
        unapplied = await stored_callbacks.unapplied(connection, _BATCH * 4)
        untended = await stored_callbacks.untended(connection, list(services.agents), _BATCH)
    await asyncio.gather(*(_for_each(services, tend, [callback_id]) for callback_id in untended))
    return await _for_each(services, apply, unapplied)


async def _enforce_retention(services: Services, queue: str) -> int:
    async def erase(run_id: str) -> bool:
        with suppress(Refused):  # A related run is on hold, or at work.
            async with services.db.transaction() as connection:
                await erasing.erase(connection, [run_id], by=None)
        return False

    async with services.db.connection() as connection:
        due = await erasure.expired(connection, _BATCH * 20)
    return await _for_each(services, erase, due)


async def _prune(services: Services, queue: str) -> int:
    for prune in _PRUNING:
        try:
            async with services.db.transaction() as connection:
                await prune(connection)
        except DatabaseAway:
            raise
        except Exception:
            log.exception("The janitor failed at %s.%s", prune.__module__, prune.__name__)
    return 0


_PRUNING = (
    deliveries.prune,
    inbound_deliveries.prune,
    concurrency_keys.prune,
    stored_callbacks.prune_early,
    memories.delete_expired,
    consolidations.prune,
    tokens.prune,
    gateway_calls.prune,
    consents.prune,
    erasure.prune_requests,
    erasure.prune_prompts,
)
_JOBS = (
    _mend_runs,
    _tend_callbacks,
    waking.resend_signals,
    _pass_on_keys,
    _wake_unpaused_runs,
    _start_undos,
    _start_consolidations,
    _record_forgotten_runs,
    _tend_dead_queues,
    _expire_outlived_reviews,
    _enforce_retention,
    _prune,
)
