"""Users' code that has begun and not returned, so that code which kills its worker can be counted."""

from dataclasses import dataclass

from stead.store.database import Connection


@dataclass(frozen=True)
class Unfinished:
    """The other attempts at the same code, in the same run, that have not returned."""

    workers: int
    """How many other workers have one."""
    lost_workers: int
    """How many of those are gone."""
    blocked: bool
    """One of them has blocked its worker's loop for tools."""


async def begin(connection: Connection, attempt_id: str, run_id: str, name: str, worker: str) -> Unfinished:
    """Record that an attempt has begun, and return the others that have not returned. Safe to repeat."""
    (record,) = await connection.fetch(
        """WITH begun AS (INSERT INTO hook_attempts VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING)
        SELECT count(DISTINCT worker) FILTER (WHERE worker != $4),
            count(DISTINCT worker) FILTER (WHERE worker != $4 AND coalesce(lease_until < clock_timestamp(), true)),
            coalesce(bool_or(blocked), false)
        FROM hook_attempts LEFT JOIN workers ON workers.id = worker WHERE run_id = $2 AND name = $3""",
        *(attempt_id, run_id, name, worker),
    )
    return Unfinished(*record)


async def end(connection: Connection, attempt_id: str, *, blocked: bool) -> None:
    if blocked:
        await connection.execute("UPDATE hook_attempts SET blocked = true WHERE id = $1", attempt_id)
    else:
        await connection.execute("DELETE FROM hook_attempts WHERE id = $1", attempt_id)
