"""The runs that share a concurrency key, in the order of their admission. The first that is live has the key."""

from stead.core.text import digest
from stead.store.database import Connection

_LIVE = "concurrency_keys AS keys JOIN runs ON runs.id = keys.run_id AND ended_at IS NULL"


def scoped(tenant: str, agent: str, key: str) -> str:
    """A key as it is stored: within its tenant and agent, and hashed, since it may name a person."""
    return digest(tenant, agent, key)


async def lock(connection: Connection, key: str) -> None:
    """Make those who would add a run under this key take turns. Lock no existing run after it."""
    await connection.execute("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", f"concurrency key {key}")


async def add(connection: Connection, key: str, run_id: str) -> None:
    await connection.execute("INSERT INTO concurrency_keys (run_id, key) VALUES ($1, $2)", run_id, key)


async def remove(connection: Connection, run_id: str) -> None:
    await connection.execute("DELETE FROM concurrency_keys WHERE run_id = $1", run_id)


async def first(connection: Connection, key: str) -> str | None:
    return await _run_id(connection, key, "ORDER BY keys.seq")


async def first_not_stopping(connection: Connection, key: str) -> str | None:
    return await _run_id(connection, key, "AND stopping IS NULL ORDER BY keys.seq")


async def last(connection: Connection, key: str) -> str | None:
    return await _run_id(connection, key, "ORDER BY keys.seq DESC")


async def overlooked(connection: Connection, limit: int) -> list[str]:
    """The runs that have their key, and still wait for it."""
    records = await connection.fetch(
        f"""SELECT run_id FROM (SELECT DISTINCT ON (key) run_id FROM {_LIVE} ORDER BY key, keys.seq) firsts
        JOIN waits USING (run_id) WHERE kind = 'queue' AND status = 'open' LIMIT $1""",
        limit,
    )
    return [run_id for (run_id,) in records]


async def prune(connection: Connection) -> None:
    """Delete the rows of runs that ended without passing their key on, as in a crash."""
    await connection.execute("DELETE FROM concurrency_keys USING runs WHERE id = run_id AND ended_at IS NOT NULL")


async def _run_id(connection: Connection, key: str, clause: str) -> str | None:
    run_id: str | None = await connection.fetchval(f"SELECT run_id FROM {_LIVE} WHERE key = $1 {clause} LIMIT 1", key)
    return run_id
