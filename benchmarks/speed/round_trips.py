"""How often a step waits for Postgres, from Postgres's own log of statements."""

import re
from collections import Counter

from benchmarks.speed.arena import arena
from benchmarks.speed.report import table
from benchmarks.speed.work import Job

_STATEMENT = re.compile(r"(?:statement|execute \S+): +(.*)")
_WATCH = "SELECT id, event_seq, status"
"""The API's query for all the requests that wait. It runs by the clock, however many steps there are."""


async def measure(steps: int = 40) -> None:
    async with arena() as place:
        stead = place.stead()
        await stead.finish(Job(3))
        await place.sql("ALTER SYSTEM SET log_statement = 'all'")
        await place.sql("SELECT pg_reload_conf()")
        log = place.cluster.postgres.log.path
        before = log.stat().st_size
        await stead.finish(Job(steps))
        logged = log.read_bytes()[before:].decode(errors="replace")

    # What comes less often than each step is a run's start and end, or the work of a timer.
    counts = Counter(statement[:60] for statement in _STATEMENT.findall(logged) if not statement.startswith(_WATCH))
    each_step = {statement: count // steps for statement, count in counts.most_common() if count >= steps}
    rows = [[f"`{statement}`", count] for statement, count in each_step.items()]
    table(["Statement", "Round trips a step"], [*rows, ["In all", sum(each_step.values())]])
