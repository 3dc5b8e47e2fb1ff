"""Spells a cron line out for Temporal, which would read the line itself otherwise than cron does.

Temporal wants both the day of the month and the day of the week to match. It leaves out a time that the clocks skip.
In an hour that they repeat, and in some zones in the hour before, it fires twice, late or not at all. So the calendars
leave those hours out, and each firing that a change of the clocks touches is given as a moment of its own.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from temporalio.client import ScheduleCalendarSpec, ScheduleIntervalSpec, ScheduleRange, ScheduleSpec

from stead.triggers.cron import Cron

_EVERY_YEAR = frozenset(range(2000, 2101))
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_HOUR = timedelta(hours=1)
_MINUTE = timedelta(minutes=1)

Calendar = dict[str, frozenset[int]]
"""The values that each field of a `ScheduleCalendarSpec` allows."""


@dataclass(frozen=True)
class _ClockChange:
    at: datetime
    shift: timedelta
    """Negative when the clocks go back."""


def spec_of(cron: Cron, year: int) -> ScheduleSpec:
    """A spec that is right across the changes of the clocks in `year` and the next."""
    zone = ZoneInfo(cron.timezone)
    calendars = _calendars(cron)
    moments = []
    for change in _clock_changes(zone, year, year + 1):
        if change.shift > timedelta():
            moments += cron.times_between(change.at, change.at + _MINUTE)
            continue
        start = change.at + change.shift - _HOUR
        end = change.at - change.shift
        hours = {_local_hour(start + _MINUTE * count, zone) for count in range((end - start) // _MINUTE)}
        for hour in sorted(hours):
            calendars = [part for calendar in calendars for part in _without_hour(calendar, hour)]
        nearby = cron.times_between(start - _HOUR, end + _HOUR)
        moments += [moment for moment in nearby if _local_hour(moment, zone) in hours]
    return ScheduleSpec(
        calendars=[_calendar_spec(calendar, cron.line) for calendar in calendars],
        # Intervals count from the epoch in UTC, so one this long names a single moment, whatever the clocks say.
        intervals=[ScheduleIntervalSpec(every=moment - _EPOCH) for moment in moments],
        time_zone_name=cron.timezone,
    )


def _calendars(cron: Cron) -> list[Calendar]:
    fields = cron.fields()
    both = {
        "year": _EVERY_YEAR,
        "month": frozenset(fields.months),
        "day_of_month": frozenset(fields.days),
        "day_of_week": frozenset(day % 7 for day in fields.weekdays if isinstance(day, int)),
        "hour": frozenset(fields.hours),
        "minute": frozenset(fields.minutes),
    }
    if fields.day_and:
        return [both]
    return [both | {"day_of_week": frozenset(range(7))}, both | {"day_of_month": frozenset(range(1, 32))}]


def _without_hour(calendar: Calendar, hour: datetime) -> Iterator[Calendar]:
    """Split a calendar into ones that together match all that it does, but for one hour of one day."""
    left_out = {"year": hour.year, "month": hour.month, "day_of_month": hour.day, "hour": hour.hour}
    if any(value not in calendar[field] for field, value in left_out.items()):
        yield calendar
        return
    for field, value in left_out.items():
        if others := calendar[field] - {value}:
            yield calendar | {field: others}
        calendar = calendar | {field: frozenset([value])}


def _clock_changes(zone: ZoneInfo, first_year: int, last_year: int) -> Iterator[_ClockChange]:
    """Find the moments at which a zone's clocks change. `zoneinfo` has no list of them."""

    def offset(moment: datetime) -> timedelta:
        return moment.astimezone(zone).utcoffset() or timedelta()

    day = datetime(first_year, 1, 1, tzinfo=UTC)
    while day.year <= last_year:
        next_day = day + timedelta(days=1)
        if shift := offset(next_day) - offset(day):
            moment = day
            while offset(moment) == offset(day):
                moment += _MINUTE
            yield _ClockChange(moment, shift)
        day = next_day


def _local_hour(moment: datetime, zone: ZoneInfo) -> datetime:
    return moment.astimezone(zone).replace(minute=0, tzinfo=None, fold=0)


def _calendar_spec(calendar: Calendar, comment: str) -> ScheduleCalendarSpec:
    ranges = {field: _ranges(values) for field, values in calendar.items() if values != _EVERY_YEAR}
    return ScheduleCalendarSpec(**ranges, comment=comment[:100])


def _ranges(values: frozenset[int]) -> list[ScheduleRange]:
    ranges: list[ScheduleRange] = []
    for value in sorted(values):
        if ranges and ranges[-1].end == value - 1:
            ranges[-1] = ScheduleRange(ranges[-1].start, value)
        else:
            ranges.append(ScheduleRange(value, value))
    return ranges
