"""The consents that runs ask for, and the OAuth records that users' consents lead to."""

from stead.core.consent import Consent, ConsentRequest, request_id
from stead.store.database import Connection
from stead.store.table import Table

REQUESTS = Table("consent_requests", ConsentRequest)

_OWN = 'tenant = $1 AND "user" = $2'
_CURRENT = "(expires_at IS NULL OR expires_at > now())"


async def request_of(connection: Connection, run_id: str, server: str) -> ConsentRequest | None:
    found = await REQUESTS.select(connection, "WHERE id = $1", request_id(run_id, server), to_change=True)
    return next(iter(found), None)


async def request_at_link(connection: Connection, link_hash: str) -> ConsentRequest | None:
    return next(iter(await REQUESTS.select(connection, "WHERE link_hash = $1", link_hash)), None)


async def unanswered(connection: Connection, tenant: str, user: str, server: str) -> list[ConsentRequest]:
    """Those of all the user's runs that wait for this server, or have yet to ask."""
    clause = """WHERE server = $3 AND run_id IN (SELECT id FROM runs WHERE tenant = $1 AND "user" = $2)
        AND (review_id IS NULL OR EXISTS (SELECT FROM reviews WHERE reviews.id = review_id AND status = 'open'))"""
    return await REQUESTS.select(connection, clause, tenant, user, server)


async def drop_unasked(connection: Connection, id: str) -> None:
    await connection.execute("DELETE FROM consent_requests WHERE id = $1 AND review_id IS NULL", id)


async def get_record(connection: Connection, tenant: str, user: str, key: str) -> str | None:
    select = f"SELECT value FROM oauth_records WHERE {_OWN} AND key = $3 AND {_CURRENT}"
    value: str | None = await connection.fetchval(select, tenant, user, key)
    return value


async def swap_record(
    connection: Connection,
    tenant: str,
    user: str,
    key: str,
    *,
    expected: str | None,
    value: str | None,
    seconds: int | None,
    server: str | None,
) -> bool:
    """Compare and set, in a transaction. The values are compared here, since SQL sees them encrypted."""
    row = f"{_OWN} AND key = $3"
    expiry = "now() + $5::integer * interval '1 second'"
    if expected is None:
        await connection.execute(f"DELETE FROM oauth_records WHERE {row} AND NOT {_CURRENT}", tenant, user, key)
        insert = f"""INSERT INTO oauth_records (tenant, "user", key, value, expires_at, server)
            VALUES ($1, $2, $3, $4, {expiry}, $6) ON CONFLICT DO NOTHING"""
        return await connection.execute(insert, tenant, user, key, value, seconds, server) == "INSERT 0 1"
    select = f"SELECT value FROM oauth_records WHERE {row} AND {_CURRENT} FOR UPDATE"
    if await connection.fetchval(select, tenant, user, key) != expected:
        return False
    if value is None:
        await connection.execute(f"DELETE FROM oauth_records WHERE {row}", tenant, user, key)
    else:
        update = f"UPDATE oauth_records SET value = $4, expires_at = {expiry} WHERE {row}"
        await connection.execute(update, tenant, user, key, value, seconds)
    return True


async def listed(connection: Connection, tenant: str, user: str | None) -> list[Consent]:
    records = await connection.fetch(
        """SELECT tenant, "user", server, created_at FROM oauth_records
        WHERE tenant = $1 AND ($2::text IS NULL OR "user" = $2) AND server IS NOT NULL ORDER BY 2, 3, 4""",
        *(tenant, user),
    )
    return [Consent(**dict(record)) for record in records]


async def forget(connection: Connection, tenant: str, user: str, server: str | None = None) -> bool:
    """Delete a user's tokens for one server, or else all their records. False if there were none."""
    delete = f"DELETE FROM oauth_records WHERE {_OWN} AND ($3::text IS NULL OR server = $3)"
    return await connection.execute(delete, tenant, user, server) != "DELETE 0"


async def prune(connection: Connection) -> None:
    await connection.execute("DELETE FROM oauth_records WHERE expires_at < now()")
