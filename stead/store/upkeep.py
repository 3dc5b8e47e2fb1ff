"""What the janitor looks for. It gets ids and reads each run by itself, so that one bad row hides no other."""

from collections.abc import Sequence
from datetime import datetime

from stead.core import clock
from stead.store.database import Connection
from stead.store.family import MEMBERS
from stead.store.runs import RunRow

# The clock ran until the last call that finished while the wait was open.
_PAUSES = f"""
SELECT greatest(opened, (
    SELECT max(at) FROM events WHERE run_id = $2 AND type = 'tool_result' AND at BETWEEN opened AND closed)), closed
FROM (
    SELECT created_at AS opened, least(decided_at, wait_until, now(), (SELECT ended_at FROM runs WHERE id = run_id))
    AS closed FROM reviews WHERE run_id = ANY(ARRAY{MEMBERS})
    UNION ALL SELECT since, least(closed_at, until, now()) FROM waits WHERE run_id = ANY(ARRAY{MEMBERS})) waits"""


async def to_check(connection: Connection, queue: str, suspects: Sequence[str], limit: int) -> list[str]:
    """Pick live runs to check: first those that may have lost their workflow, then those checked longest ago."""
    records = await connection.fetch(
        """UPDATE runs SET checked_at = now() WHERE id IN (
            SELECT id FROM runs WHERE queue = $1 AND ended_at IS NULL AND created_at < now() - interval '2 s'
            ORDER BY (id = ANY($2) OR NOT dispatched OR stopping IS NOT NULL) DESC, checked_at
            LIMIT $3 FOR NO KEY UPDATE SKIP LOCKED
        ) RETURNING id""",
        *(queue, suspects, limit),
    )
    return [run_id for (run_id,) in records]


async def undelivered(connection: Connection, queue: str, limit: int) -> list[tuple[str, str, bool]]:
    """Decisions that their workflow has not read: run, review, and whether the run has ended."""
    records = await connection.fetch(
        "SELECT run_id, reviews.id, ended_at IS NOT NULL FROM reviews JOIN runs ON runs.id = run_id"
        " WHERE NOT delivered AND queue = $1 ORDER BY reviews.seq LIMIT $2",
        *(queue, limit),
    )
    return [(run_id, review_id, ended) for run_id, review_id, ended in records]


async def undoing(connection: Connection, queue: str) -> list[str]:
    return [run_id for (run_id,) in await connection.fetch("SELECT id FROM runs WHERE queue = $1 AND undoing", queue)]


async def seconds_used(connection: Connection, run: RunRow) -> float:
    """How much of its time budget a run has used, by the record. It is for when the workflow's own count is lost."""
    pauses = [(start, end) for start, end in await connection.fetch(_PAUSES, [run.id], run.id)]
    return clock.seconds_used(run.created_at, run.ended_at or await connection.fetchval("SELECT now()"), pauses)


async def audit_window(connection: Connection, queue: str) -> tuple[datetime, datetime] | None:
    """The next span of time in which to check that each workflow has its run. Temporal's lists lag a little."""
    record = await connection.fetchrow(
        "SELECT audited_to, least(audited_to + interval '10 min', now() - interval '5 s') FROM queues"
        " WHERE name = $1 AND audited_to < now() - interval '6 s'",
        queue,
    )
    return None if record is None else (record[0], record[1])


async def mark_audited(connection: Connection, queue: str, window: tuple[datetime, datetime]) -> None:
    await connection.execute("UPDATE queues SET audited_to = $3 WHERE name = $1 AND audited_to = $2", queue, *window)


async def missing(connection: Connection, run_ids: Sequence[str]) -> list[str]:
    select = "SELECT unnest($1::text[]) EXCEPT SELECT id FROM runs WHERE id = ANY($1)"
    return [run_id for (run_id,) in await connection.fetch(select, run_ids)]
