"""Ended runs that have yet to be consolidated into memory."""

from datetime import datetime
from typing import Any

from stead.core.tool_names import REMEMBER
from stead.store.database import Connection
from stead.store.runs import RunTx


async def request(tx: RunTx) -> None:
    insert = "INSERT INTO consolidations VALUES ($1, $2) ON CONFLICT DO NOTHING"
    await tx.connection.execute(insert, tx.run.id, tx.run.root_id)


async def due(connection: Connection, queue: str, *, overdue: bool) -> list[str]:
    """List the runs to consolidate: those whose root run has ended, and that have no workflow for it yet.

    With `overdue`, also those whose workflow may have been lost.
    """
    records = await connection.fetch(
        """SELECT id FROM runs WHERE id IN (
            SELECT run_id FROM consolidations JOIN runs AS root ON root.id = root_id
            WHERE root.queue = $1 AND root.ended_at IS NOT NULL
                AND (started_at IS NULL OR ($2 AND started_at < now() - interval '1 minute'))
            ORDER BY started_at NULLS FIRST LIMIT 100
        ) ORDER BY ended_at""",
        *(queue, overdue),
    )
    return [run_id for (run_id,) in records]


async def prune(connection: Connection) -> None:
    """Give up on those that no worker has done in a week. They would keep their runs from retention."""
    await connection.execute(
        "DELETE FROM consolidations USING runs WHERE id = root_id AND ended_at < now() - interval '7 days'"
    )


async def mark_started(connection: Connection, run_id: str) -> None:
    await connection.execute("UPDATE consolidations SET started_at = now() WHERE run_id = $1", run_id)


async def claim(connection: Connection, run_id: str) -> bool:
    """Claim a run's consolidation, in the transaction that writes its entries. It returns True once for each run."""
    return await connection.execute("DELETE FROM consolidations WHERE run_id = $1", run_id) == "DELETE 1"


async def events_of(connection: Connection, run_id: str, type: str) -> list[tuple[datetime, dict[str, Any]]]:
    """Return a run's events of one type, with their times. A message has its exact words, not the redacted ones."""
    select = "SELECT at, data, exact FROM events WHERE run_id = $1 AND type = $2 ORDER BY seq"
    found = []
    for at, data, exact in await connection.fetch(select, run_id, type):
        if exact:
            data["text"] = exact
        found.append((at, data))
    return found


async def proposals(connection: Connection, run_id: str) -> int:
    """Count the facts that a run has proposed to remember."""
    count = "SELECT count(*) FROM calls WHERE run_id = $1 AND tool = $2 AND gist IS NOT NULL AND error IS NULL"
    return int(await connection.fetchval(count, run_id, REMEMBER))
