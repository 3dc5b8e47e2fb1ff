"""What the janitor looks for."""

from collections.abc import Sequence

from stead.store.database import Connection
from stead.store.runs import RUNS, RunRow


async def to_check(connection: Connection, queue: str, suspects: Sequence[str], limit: int) -> list[RunRow]:
    """Live runs that may have lost their workflow, and in turn a few of those that look well."""
    records = await connection.fetch(
        """UPDATE runs SET checked_at = now() WHERE id IN (
            SELECT id FROM runs WHERE queue = $1 AND ended_at IS NULL AND created_at < now() - interval '2 s'
            ORDER BY (id = ANY($2) OR NOT dispatched OR stopping IS NOT NULL) DESC, checked_at
            LIMIT $3 FOR NO KEY UPDATE SKIP LOCKED
        ) RETURNING *""",
        *(queue, suspects, limit),
    )
    return [RUNS.load(record) for record in records]


async def undelivered(connection: Connection, queue: str, limit: int) -> list[tuple[str, str, bool]]:
    """Decisions that their workflow has not read: run, review, and whether the run has ended."""
    records = await connection.fetch(
        "SELECT run_id, reviews.id, ended_at IS NOT NULL FROM reviews JOIN runs ON runs.id = run_id"
        " WHERE NOT delivered AND queue = $1 ORDER BY reviews.seq LIMIT $2",
        *(queue, limit),
    )
    return [(run_id, review_id, ended) for run_id, review_id, ended in records]


async def undoing(connection: Connection, queue: str) -> list[RunRow]:
    return await RUNS.select(connection, "WHERE queue = $1 AND undo IS NOT NULL AND undoing", queue)
