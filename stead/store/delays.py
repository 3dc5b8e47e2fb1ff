"""Why runs' activities are being put off, and since when."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from stead.core.errors import WaitKind
from stead.core.records import WaitingFor
from stead.store.database import Connection

Cause = WaitKind | Literal["bug"]

# Workers ask again within seconds. After a longer silence something else held the run up, and the wait starts anew.
_NOTE = """
WITH superseded AS (DELETE FROM delays WHERE run_id = $1 AND place = $2 AND cause NOT IN ($3, 'bug')),
earlier AS (
    SELECT since FROM delays WHERE run_id = $1 AND place = $2 AND cause = $3
    AND (cause != 'worker' OR retried_at > now() - interval '1 min')),
wait AS (SELECT coalesce((SELECT since FROM earlier), now()) AS since)
INSERT INTO delays SELECT runs.id, $2, $3, $4, since, now(),
    coalesce(since + make_interval(secs => $5), now() + make_interval(secs => $6))
FROM runs, wait WHERE runs.id = $1
ON CONFLICT (run_id, place, cause) DO UPDATE
    SET summary = $4, since = excluded.since, retried_at = now(), until = excluded.until
RETURNING now() - since AS waited"""


@dataclass(frozen=True)
class Delay:
    run_id: str
    place: str
    """Which of the run's activities it is."""
    cause: Cause
    summary: str
    limit: float | None = None
    """The most seconds that this wait may last."""
    seconds_left: float | None = None
    """What is left of the time budget, which ends a wait that has no limit of its own."""


async def note(connection: Connection, delay: Delay) -> float | None:
    """Record a delay, and return for how many seconds it has lasted. None when there is no such run."""
    waited = await connection.fetchval(
        _NOTE, delay.run_id, delay.place, delay.cause, delay.summary, delay.limit, delay.seconds_left
    )
    return None if waited is None else float(waited.total_seconds())


async def clear(connection: Connection, run_id: str, place: str, *, keep_bugs: bool = False) -> None:
    delete = "DELETE FROM delays WHERE run_id = $1 AND place = $2 AND NOT ($3 AND cause = 'bug')"
    await connection.execute(delete, run_id, place, keep_bugs)


async def clear_all(connection: Connection, run_id: str) -> None:
    await connection.write("DELETE FROM delays WHERE run_id = $1", run_id)


async def waiting_for_model(connection: Connection) -> dict[str, int]:
    """Count the runs that wait for their model now, by agent."""
    records = await connection.fetch(
        """SELECT agent, count(DISTINCT run_id) FROM delays JOIN runs ON runs.id = run_id
        WHERE cause = 'model' AND ended_at IS NULL GROUP BY 1"""
    )
    return {record["agent"]: record["count"] for record in records}


async def of_runs(connection: Connection, run_ids: Sequence[str]) -> list[tuple[str, WaitingFor]]:
    """The latest delay of each activity, with its run. Oldest first."""
    records = await connection.fetch(
        """SELECT * FROM (
            SELECT DISTINCT ON (run_id, place) run_id, replace(cause, 'bug', 'retry') AS kind, since, until, summary
            FROM delays WHERE run_id = ANY($1) ORDER BY run_id, place, retried_at DESC
        ) latest ORDER BY since""",
        run_ids,
    )
    return [(record["run_id"], WaitingFor.model_validate(dict(record))) for record in records]
