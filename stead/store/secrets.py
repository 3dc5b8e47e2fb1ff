"""Tenants' and users' secrets, encrypted."""

from collections.abc import Collection
from datetime import datetime

from pydantic import BaseModel

from stead.store.cipher import Cipher
from stead.store.database import Connection


class Secret(BaseModel):
    """That a secret is set. Its value is never given out."""

    tenant: str
    user: str | None
    name: str
    updated_at: datetime


async def put(connection: Connection, cipher: Cipher, tenant: str, user: str | None, name: str, value: str) -> None:
    await connection.execute(
        'INSERT INTO secrets VALUES ($1, $2, $3, $4) ON CONFLICT (tenant, "user", name)'
        " DO UPDATE SET sealed = $4, updated_at = now()",
        *(tenant, user or "", name, cipher.seal(value, _associated_data(tenant, user or "", name))),
    )


async def delete(connection: Connection, tenant: str, user: str | None, name: str) -> bool:
    remove = 'DELETE FROM secrets WHERE tenant = $1 AND "user" = $2 AND name = $3'
    return await connection.execute(remove, tenant, user or "", name) == "DELETE 1"


async def listed(connection: Connection, tenant: str) -> list[Secret]:
    select = """SELECT tenant, nullif("user", '') AS "user", name, updated_at FROM secrets WHERE tenant = $1"""
    return [Secret(**dict(record)) for record in await connection.fetch(f"{select} ORDER BY 2, 3", tenant)]


async def values(
    connection: Connection, cipher: Cipher, tenant: str, user: str | None, names: Collection[str], *, own: bool = False
) -> dict[str, str | None]:
    """Decrypt secrets by name. The user's own wins over the tenant's, and one that no key here opens is None.

    With `own`, the tenant's are left out.
    """
    records = await connection.fetch(
        """SELECT * FROM secrets WHERE tenant = $1 AND "user" IN ('', $2) AND name = ANY($3) ORDER BY "user" """,
        *(tenant, user or "", list(names)),
    )
    found = {}
    for record in records:
        if own and not record["user"]:
            continue
        name = record["name"]
        found[name] = cipher.open(record["sealed"], _associated_data(tenant, record["user"], name))
    return found


def _associated_data(tenant: str, user: str, name: str) -> str:
    """Name a secret's row. It is authenticated with the value, so that a value copied to another row does not open."""
    return f"{tenant}/{name}/{user}"


async def reseal(connection: Connection, cipher: Cipher) -> int:
    records = await connection.fetch("SELECT * FROM secrets FOR UPDATE")
    for tenant, user, name, sealed, _ in records:
        if (value := cipher.open(sealed, _associated_data(tenant, user, name))) is not None:
            await put(connection, cipher, tenant, user, name, value)
    return len(records)
