"""Gives every retry and wait an end, and records it for the run's `waiting_for`."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from stead.core.errors import RecordBehind, RetryLater
from stead.core.records import Ending
from stead.engine import ending, personal_tools, restores, user_code
from stead.engine.services import Services
from stead.store import delays, workers
from stead.store.database import retry_while_database_down
from stead.store.delays import Delay
from stead.store.runs import NoSuchRun
from stead.temporal import TemporalAway

T = TypeVar("T")
log = logging.getLogger(__name__)

UNSERVED_UNDO_SECONDS = 60.0
"""An undo can be asked for again, and holds up erasure meanwhile, so it waits less than a run."""
_LONGEST_PAUSE = 30.0
_AT_WORK_SECONDS = 2.0
"""Once a retry has run this long, the delay that `waiting_for` shows is cleared."""


@dataclass(frozen=True)
class Job(Generic[T]):
    """One activity of a run."""

    run_id: str
    place: str
    work: Callable[[], Awaitable[T]]
    give_up: Callable[[Ending], Awaitable[T]]
    """Makes the activity's result when its work cannot be done."""
    is_retry: bool = False
    seconds_left: float | None = None
    """Seconds left in the run's time budget. Negative once it has run out."""
    is_undo: bool = False
    has_record: bool = True
    """The run is known to have been recorded. If not, the API may have taken it back."""


async def attempt(services: Services, job: Job[T]) -> T:
    """Do the work, or raise `RetryLater`, or give up once the work has been put off for too long."""
    try:
        await _leave_to_others_if_blocked(services)
        await retry_while_database_down(lambda: personal_tools.load_by_id(services, job.run_id))
        result = await _work(services, job)
    except RetryLater as later:
        return await _put_off(services, job, later)
    except (RecordBehind, NoSuchRun) as error:
        if not job.has_record:
            raise
        return await _after_restore(services, job, str(error))
    except Exception as error:
        log.exception("Stead failed at %s of %s, and tries again", job.place, job.run_id)
        return await _retry_bug(services, job, error)
    if job.is_retry:
        await _clear_delay(services, job)
    return result


async def _work(services: Services, job: Job[T]) -> T:
    if not job.is_retry:
        return await retry_while_database_down(job.work)

    async def show_progress() -> None:
        await asyncio.sleep(_AT_WORK_SECONDS)
        await _clear_delay(services, job, keep_bugs=True)

    showing = asyncio.create_task(show_progress())
    try:
        return await retry_while_database_down(job.work)
    finally:
        showing.cancel()


async def _clear_delay(services: Services, job: Job[T], *, keep_bugs: bool = False) -> None:
    async def clear() -> None:
        async with services.db.connection() as connection:
            await delays.clear(connection, job.run_id, job.place, keep_bugs=keep_bugs)

    await retry_while_database_down(clear)


async def _leave_to_others_if_blocked(services: Services) -> None:
    """If users' code blocks this worker's tool loop, leave the job to another worker, if there is one."""

    async def others_serve() -> bool:
        async with services.db.connection() as connection:
            return await workers.others_serve(connection, services.lease.worker)

    if services.runner.blocker is None:
        return
    if await retry_while_database_down(others_serve):
        raise user_code.loop_is_blocked(services)


async def _put_off(services: Services, job: Job[T], later: RetryLater) -> T:
    patience = services.settings.retry_seconds
    limit = None
    if later.kind == "worker":
        limit = min(patience, UNSERVED_UNDO_SECONDS) if job.is_undo else patience
    elif later.kind == "pause" and job.is_undo:
        limit = patience
    waited = await _note(services, Delay(job.run_id, job.place, later.kind, str(later), limit, job.seconds_left))
    if limit is not None and waited >= limit and not await _is_anothers_to_do(services, job, limit):
        detail = f"No worker could go on for {waited:.0f} s. {later}"
        return await _give_up(job, Ending(reason="tool_unavailable", detail=detail))
    # With on_budget="ask" the workflow's timer ends nothing, and only a step can ask.
    if job.seconds_left is not None and job.seconds_left < -patience:
        detail = f"The budget for seconds ran out. The run was held up: {later}"
        return await _give_up(job, Ending(reason="budget_exhausted", detail=detail))
    since = time.monotonic()
    has_turn = later.turn and await later.turn()
    if job.seconds_left is not None:
        job = replace(job, seconds_left=job.seconds_left - (time.monotonic() - since))
    if has_turn:
        return await attempt(services, replace(job, is_retry=True))
    if job.seconds_left is not None and job.seconds_left > 0:
        later.seconds = min(later.seconds, job.seconds_left + 0.1)
    raise later


async def _is_anothers_to_do(services: Services, job: Job[T], seconds: float) -> bool:
    """In a rolling deploy, Temporal may go on offering a job to the workers that lack its agent, while one has it."""

    async def served_lately() -> str | None:
        async with services.db.connection() as connection:
            return await workers.served_lately(connection, job.run_id, seconds)

    agent = await retry_while_database_down(served_lately)
    return agent is not None and agent not in services.agents


async def _retry_bug(services: Services, job: Job[T], error: Exception) -> T:
    """A deploy that brings a bug can be rolled back in minutes, and the run then goes on."""
    patience = services.settings.retry_seconds
    # The error's message may quote a run's content, which stays out of Temporal.
    summary = f"{type(error).__name__} inside Stead. The worker's log has the traceback."
    waited = await _note(services, Delay(job.run_id, job.place, "bug", summary, patience))
    if waited >= patience:
        return await _give_up(job, ending.BUG)
    raise RetryLater(summary, min(max(waited, 1.0), _LONGEST_PAUSE, patience - waited))


async def _after_restore(services: Services, job: Job[T], evidence: str) -> T:
    try:
        await retry_while_database_down(lambda: restores.escalate(services, job.run_id, evidence))
    except TemporalAway as error:
        raise RetryLater("Temporal is not answering.") from error
    return await _give_up(job, restores.UNDO_ENDING if job.is_undo else restores.ENDING)


async def _give_up(job: Job[T], why: Ending) -> T:
    log.warning("Giving up on %s of %s. %s", job.place, job.run_id, why.detail)
    return await retry_while_database_down(lambda: job.give_up(why))


async def _note(services: Services, delay: Delay) -> float:
    async def note() -> float | None:
        async with services.db.connection() as connection:
            return await delays.note(connection, delay)

    waited = await retry_while_database_down(note)
    if waited is None:
        raise NoSuchRun(delay.run_id)
    return waited
