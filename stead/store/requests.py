"""The `Idempotency-Key` headers that have been seen, each with the run that it led to."""

from dataclasses import dataclass

from stead.store.database import Connection


@dataclass(frozen=True)
class Earlier:
    hash: str
    run_id: str


async def claim(connection: Connection, tenant: str, key: str, request_hash: str) -> Earlier | None:
    """The request that used this key before, or None when this transaction now holds the key."""
    insert = "INSERT INTO requests (tenant, key, hash) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING"
    select = "SELECT hash, run_id FROM requests WHERE tenant = $1 AND key = $2"
    while await connection.execute(insert, tenant, key, request_hash) != "INSERT 0 1":
        if earlier := await connection.fetchrow(select, tenant, key):
            return Earlier(*earlier)
    return None


async def bind(connection: Connection, tenant: str, key: str, run_id: str) -> None:
    await connection.execute("UPDATE requests SET run_id = $3 WHERE tenant = $1 AND key = $2", tenant, key, run_id)
