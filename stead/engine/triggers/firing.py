"""Decides what one firing of a schedule comes to."""

import logging
from datetime import UTC, datetime

from stead.core.errors import LimitReached, Refused, RetryLater
from stead.core.policy import Caller
from stead.core.protocol import Firing
from stead.engine.services import Services
from stead.runs import scheduling
from stead.runs.idempotency import internal_key
from stead.store import schedules
from stead.store.schedules import ScheduleRow
from stead.triggers import temporal_schedules
from stead.triggers.cron import Cron

log = logging.getLogger(__name__)

_LONGEST_PAUSE = 60.0


async def fire(services: Services, firing: Firing) -> str:
    """Start the schedule's run if it should have one, and say what happened. Safe to repeat."""
    async with services.db.connection() as connection:
        row = await schedules.get(connection, firing.agent, firing.name)
    if row is None:
        await temporal_schedules.delete(services.temporal, firing.agent, firing.name)
        return "Skipped: the schedule has been removed."
    due = datetime.fromtimestamp(firing.due, UTC)
    if row.fired_at and due < row.fired_at:
        return "Skipped: a later firing has made up for this one."

    began = datetime.fromtimestamp(firing.began, UTC)
    caller = Caller(f"schedule:{row.name}", f"the schedule {row.name}", row.tenant, ("submit",))
    key = internal_key("schedule", row.agent, row.name, str(firing.began))
    try:
        run_id = await scheduling.start(services.db, services.temporal, row, caller, key)
    except Refused as error:
        if isinstance(error, LimitReached) and (patience := _seconds_to_wait(row, firing)) > 0:
            await _note(services, row, None, f"It waits. {error}")
            pause = min(error.retry_after or 0, _LONGEST_PAUSE, patience)
            raise RetryLater("The tenant is at one of its limits.", pause) from error
        log.warning("The schedule %s of %s has started no run. %s", row.name, row.agent, error)
        await _note(services, row, began, str(error))
        return "Refused. GET /v1/schedules says why."
    if run_id == row.last_run_id:
        await _note(services, row, began, f"Skipped, since {run_id} was still live.")
        return f"Skipped: {run_id} is still live."
    await _note(services, row, began, None)
    return f"Started {run_id}."


def _seconds_to_wait(row: ScheduleRow, firing: Firing) -> float:
    """A firing waits for a limit until just before the next one, which Temporal would otherwise skip."""
    taken = datetime.fromtimestamp(firing.taken, UTC)
    (next_time,) = Cron(row.cron, row.timezone).next_times(taken, 1)
    return (next_time - datetime.now(UTC)).total_seconds() - 3


async def _note(services: Services, row: ScheduleRow, began: datetime | None, problem: str | None) -> None:
    async with services.db.connection() as connection:
        await schedules.note_firing(connection, row, began, problem)
