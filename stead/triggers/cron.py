"""What a cron line means: what it does to Debian's cron, daylight saving included."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import islice
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}
_FIELDS = "minute, hour, day of the month, month and day of the week"


@dataclass(frozen=True)
class Cron:
    line: str
    timezone: str

    def problem(self) -> str | None:
        """Why this cannot be a schedule, or None."""
        if self.timezone not in _zones():
            return f'`timezone` {self.timezone!r} is not known. Give a name such as "Europe/Paris"'
        if len(self._expanded.split()) != 5:
            return f"`cron` {self.line!r} must have five fields: {_FIELDS}"
        try:
            fields = self.fields()
        except CronSimError as error:
            return f"`cron` {self.line!r} is not valid ({str(error).lower()}). Its fields are {_FIELDS}"
        if not all(isinstance(day, int) and day >= 0 for day in (*fields.days, *fields.weekdays)):
            return f"`cron` {self.line!r} uses L or #, which Temporal's schedules cannot express"
        if not self.next_times(datetime.now(UTC), 1):
            return f"`cron` {self.line!r} names a day that never comes"
        return None

    def fields(self) -> CronSim:
        """The values that each field allows."""
        return CronSim(self._expanded, datetime.now(UTC))

    def next_times(self, after: datetime, count: int) -> list[datetime]:
        local_times = CronSim(self._expanded, after.astimezone(ZoneInfo(self.timezone)))
        in_utc = (time.astimezone(UTC) for time in local_times)
        # In an hour that the clocks repeat, the first of them may have passed.
        return list(islice((time for time in in_utc if time > after), count))

    def is_repeat(self, moment: datetime) -> bool:
        """Whether this is a fixed time of day that comes a second time, because the clocks have gone back."""
        local = moment.astimezone(ZoneInfo(self.timezone))
        if not local.fold:
            return False
        first = local.replace(fold=0).astimezone(UTC)
        return self._fires_at(first) and not self._fires_at(moment)

    def times_moved_forward(self, first_year: int, last_year: int) -> list[datetime]:
        """The firings at the very moment that the clocks go forward, which stand in for those in the skipped hour."""
        zone = ZoneInfo(self.timezone)
        changes = _forward_changes(zone, first_year, last_year)
        return [moment.astimezone(zone) for moment in changes if self._fires_at(moment)]

    def _fires_at(self, moment: datetime) -> bool:
        return self.next_times(moment - timedelta(seconds=1), 1) == [moment]

    @property
    def _expanded(self) -> str:
        return _SHORTHANDS.get(self.line, self.line)


@cache
def _zones() -> set[str]:
    """Some systems list `localtime`, which is not the same zone for the API, a worker and Temporal."""
    return available_timezones() - {"localtime"}


def _forward_changes(zone: ZoneInfo, first_year: int, last_year: int) -> Iterator[datetime]:
    """Find the moments at which a zone's clocks go forward. `zoneinfo` has no list of them."""

    def offset(moment: datetime) -> timedelta:
        return moment.astimezone(zone).utcoffset() or timedelta()

    day = datetime(first_year, 1, 1, tzinfo=UTC)
    while day.year <= last_year:
        next_day = day + timedelta(days=1)
        if offset(next_day) > offset(day):
            moment = day
            while offset(moment) == offset(day):
                moment += timedelta(minutes=1)
            yield moment
        day = next_day
