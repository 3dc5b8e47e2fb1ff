"""What a cron line means: what it does to Debian's cron, daylight saving included."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import islice, takewhile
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
        return list(islice(self._times_after(after), count))

    def times_between(self, start: datetime, end: datetime) -> list[datetime]:
        """From `start`, inclusive, to `end`, exclusive."""
        return list(takewhile(lambda time: time < end, self._times_after(start - timedelta(seconds=1))))

    def _times_after(self, moment: datetime) -> Iterator[datetime]:
        for local in CronSim(self._expanded, moment.astimezone(ZoneInfo(self.timezone))):
            # In an hour that the clocks repeat, the first of them may have passed.
            if (time := local.astimezone(UTC)) > moment:
                yield time

    @property
    def _expanded(self) -> str:
        return _SHORTHANDS.get(self.line, self.line)


@cache
def _zones() -> set[str]:
    """Some systems list `localtime`, which is not the same zone for the API, a worker and Temporal."""
    return available_timezones() - {"localtime"}
