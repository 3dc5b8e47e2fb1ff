"""What runs wait for, other than reviews: opened once, and closed once under the run's lock."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from stead.core.errors import WaitKind
from stead.store.database import Connection
from stead.store.family import MEMBERS
from stead.store.table import Table

Closing = Literal["settled", "timed_out", "withdrawn"]


@dataclass
class StoredWait:
    id: str
    """It starts with its kind and an underscore."""
    run_id: str
    kind: WaitKind
    summary: str
    since: datetime
    until: datetime
    status: Literal["open"] | Closing = "open"
    closed_at: datetime | None = None
    delivered: bool = True


WAITS = Table("waits", StoredWait)


async def get(connection: Connection, wait_id: str) -> StoredWait | None:
    return next(iter(await WAITS.select(connection, "WHERE id = $1", wait_id, to_change=True)), None)


async def still_open(connection: Connection, run_ids: Sequence[str]) -> list[StoredWait]:
    """List the open waits of these runs and of their sub-agents."""
    clause = f"WHERE run_id = ANY(ARRAY{MEMBERS}) AND status = 'open' ORDER BY seq"
    return await WAITS.select(connection, clause, run_ids)


async def open_ids(connection: Connection, run_id: str) -> list[str]:
    select = "SELECT id FROM waits WHERE run_id = $1 AND status = 'open' ORDER BY seq"
    return [wait_id for (wait_id,) in await connection.fetch(select, run_id)]


async def undelivered(connection: Connection, kind: WaitKind, queue: str, limit: int) -> list[tuple[str, str, bool]]:
    """Closed waits that their workflow has not read: run, wait, and whether the run has ended."""
    records = await connection.fetch(
        "SELECT run_id, waits.id, ended_at IS NOT NULL FROM waits JOIN runs ON runs.id = run_id"
        " WHERE NOT delivered AND kind = $1 AND queue = $2 ORDER BY waits.seq LIMIT $3",
        *(kind, queue, limit),
    )
    return [(run_id, wait_id, ended) for run_id, wait_id, ended in records]


async def mark_delivered(connection: Connection, wait_id: str) -> None:
    await connection.write("UPDATE waits SET delivered = true WHERE id = $1 AND NOT delivered", wait_id)
