"""Makes Temporal's schedules match those in force."""

import json
from datetime import UTC, datetime, timedelta

from temporalio.client import (
    Schedule,
    ScheduleActionExecutionStartWorkflow,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleDescription,
    ScheduleOverlapPolicy,
    SchedulePolicy,
    ScheduleState,
    ScheduleUpdate,
)

from stead.core.protocol import SCHEDULE_FIRING, ScheduleRef
from stead.core.text import digest
from stead.store.schedules import ScheduleRow
from stead.temporal import Temporal, call, unless_missing
from stead.triggers.calendars import spec_of
from stead.triggers.cron import Cron


def schedule_id(agent: str, name: str) -> str:
    return f"stead-schedule-{agent}:{name}"


async def keep(temporal: Temporal, row: ScheduleRow) -> bool:
    """Make or change Temporal's schedule where it differs from the row. Returns whether someone has paused it."""
    now = datetime.now(UTC)
    handle = temporal.client.get_schedule_handle(schedule_id(row.agent, row.name))
    # The year is a part of it, so that the calendars for daylight saving move on.
    version = digest(row.version, now.year)
    found = await unless_missing(handle.describe())
    if found is None:
        await _create(temporal, row, _schedule(row, version, now.year, ScheduleState(paused=row.paused)), now)
        return row.paused
    action = found.schedule.action
    assert isinstance(action, ScheduleActionStartWorkflow)
    if _version_of(action) != version:
        changed = _schedule(row, version, now.year, found.schedule.state)
        await call(handle.update(lambda _: ScheduleUpdate(changed)))
    if await _end_firings_on_other_queues(temporal, found, row.queue):
        await call(handle.trigger(overlap=ScheduleOverlapPolicy.ALLOW_ALL))
    return found.schedule.state.paused


async def delete(temporal: Temporal, agent: str, name: str) -> None:
    await unless_missing(temporal.client.get_schedule_handle(schedule_id(agent, name)).delete())


def _schedule(row: ScheduleRow, version: str, year: int, state: ScheduleState) -> Schedule:
    action = ScheduleActionStartWorkflow(
        SCHEDULE_FIRING,
        ScheduleRef(row.agent, row.name, version),
        id=schedule_id(row.agent, row.name),
        task_queue=row.queue,
        task_timeout=timedelta(seconds=5),
    )
    # A firing that no worker has taken yet makes Temporal skip the later ones, which leaves one catch-up.
    policy = SchedulePolicy(overlap=ScheduleOverlapPolicy.SKIP, catchup_window=timedelta(days=365))
    return Schedule(action=action, spec=spec_of(Cron(row.cron, row.timezone), year), policy=policy, state=state)


async def _create(temporal: Temporal, row: ScheduleRow, schedule: Schedule, now: datetime) -> None:
    """Create a schedule, with one catch-up if a time has passed while Temporal lacked it."""
    covered_to = max(row.changed_at, row.fired_at or row.changed_at)
    missed = any(time <= now for time in Cron(row.cron, row.timezone).next_times(covered_to, 1))
    name = schedule_id(row.agent, row.name)
    try:
        await call(temporal.client.create_schedule(name, schedule, trigger_immediately=missed and not row.paused))
    except ScheduleAlreadyRunningError:
        return  # Another worker was first.


async def _end_firings_on_other_queues(temporal: Temporal, found: ScheduleDescription, queue: str) -> bool:
    """A firing that waits on a queue which a deploy has left would make Temporal skip every later one."""
    ended = False
    for firing in found.info.running_actions:
        assert isinstance(firing, ScheduleActionExecutionStartWorkflow)
        handle = temporal.client.get_workflow_handle(firing.workflow_id)
        described = await unless_missing(handle.describe())
        if described and described.close_time is None and described.task_queue != queue:
            await unless_missing(handle.terminate(reason=f"The schedule has moved to the queue {queue}."))
            ended = True
    return ended


def _version_of(action: ScheduleActionStartWorkflow) -> str:
    """A described schedule's arguments are raw payloads."""
    return str(json.loads(action.args[0].data)["version"])
