"""Makes Temporal's schedules match those in force."""

import json
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from temporalio.client import (
    Schedule,
    ScheduleActionExecutionStartWorkflow,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleCalendarSpec,
    ScheduleDescription,
    ScheduleOverlapPolicy,
    SchedulePolicy,
    ScheduleRange,
    ScheduleSpec,
    ScheduleState,
    ScheduleUpdate,
)

from stead.core.protocol import SCHEDULE_FIRING, ScheduleRef
from stead.core.text import digest
from stead.store.schedules import ScheduleRow
from stead.temporal import Temporal, call, unless_missing
from stead.triggers.cron import Cron

_YEARS_AHEAD = 2


def schedule_id(agent: str, name: str) -> str:
    return f"stead-schedule-{agent}:{name}"


def spec_of(cron: Cron, year: int) -> ScheduleSpec:
    """Spell a cron line out as calendars, which hold from `year` on.

    Temporal reads a line otherwise than cron does: it wants both the day of the month and the day of the week to match,
    and leaves out a time that the clocks skip. A time that they repeat comes twice, and the firing drops the second.
    """
    fields = cron.fields()
    days = _ranges(fields.days)
    weekdays = _ranges(day % 7 for day in fields.weekdays if isinstance(day, int))
    alternatives = [(days, weekdays)]
    if not fields.day_and:
        alternatives = [(days, [ScheduleRange(0, 6)]), ([ScheduleRange(1, 31)], weekdays)]
    calendars = [
        ScheduleCalendarSpec(
            minute=_ranges(fields.minutes),
            hour=_ranges(fields.hours),
            day_of_month=day_of_month,
            month=_ranges(fields.months),
            day_of_week=day_of_week,
            comment=cron.line,
        )
        for day_of_month, day_of_week in alternatives
    ]
    calendars += map(_once, cron.times_moved_forward(year, year + _YEARS_AHEAD))
    return ScheduleSpec(calendars=calendars, time_zone_name=cron.timezone)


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


def _once(local: datetime) -> ScheduleCalendarSpec:
    return ScheduleCalendarSpec(
        minute=[ScheduleRange(local.minute)],
        hour=[ScheduleRange(local.hour)],
        day_of_month=[ScheduleRange(local.day)],
        month=[ScheduleRange(local.month)],
        year=[ScheduleRange(local.year)],
        comment="The clocks go forward.",
    )


def _ranges(values: Iterable[int]) -> list[ScheduleRange]:
    ranges: list[ScheduleRange] = []
    for value in sorted(set(values)):
        if ranges and ranges[-1].end == value - 1:
            ranges[-1] = ScheduleRange(ranges[-1].start, value)
        else:
            ranges.append(ScheduleRange(value, value))
    return ranges
