"""Which events have yet to be exported as spans."""

from stead.store.database import Connection


async def begin(connection: Connection, run_id: str) -> None:
    await connection.execute("INSERT INTO trace_cursors VALUES ($1, 0) ON CONFLICT DO NOTHING", run_id)


async def claim(connection: Connection, runs: int, events: int) -> list[tuple[str, int, int]]:
    """Move some cursors on, and return each run with the range that this worker alone now has to export."""
    records = await connection.fetch(
        """WITH due AS (
            SELECT run_id, c.seq AS after, least(event_seq, c.seq + $2) AS upto FROM trace_cursors c
            JOIN runs ON runs.id = run_id WHERE c.seq < event_seq LIMIT $1 FOR UPDATE OF c SKIP LOCKED)
        UPDATE trace_cursors c SET seq = upto FROM due WHERE c.run_id = due.run_id RETURNING c.run_id, after, upto""",
        *(runs, events),
    )
    return [(run_id, after, upto) for run_id, after, upto in records]


async def give_back(connection: Connection, claimed: list[tuple[str, int, int]]) -> None:
    """Move claimed cursors back after a failed export.

    A range that another worker has gone past stays lost: going back would repeat that worker's spans.
    """
    await connection.executemany("UPDATE trace_cursors SET seq = $2 WHERE run_id = $1 AND seq = $3", claimed)


async def end(connection: Connection, run_ids: list[str]) -> None:
    await connection.execute("DELETE FROM trace_cursors WHERE run_id = ANY($1)", run_ids)
