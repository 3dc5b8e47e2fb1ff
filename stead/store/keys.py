"""API keys. Only their hashes are kept."""

import hashlib
import secrets
from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from stead.core.errors import NotFound
from stead.core.policy import Caller
from stead.core.records import Role
from stead.store import request_counts
from stead.store.database import Connection
from stead.store.table import new_id, where
from stead.store.time_range import TimeRange

TENANT_PATTERN = r"^[a-zA-Z0-9][a-zA-Z0-9_.-]{0,63}$"
Label = Annotated[str, Field(min_length=1, max_length=200)]


class NewKey(BaseModel):
    model_config = ConfigDict(extra="forbid")

    tenant: str = Field(pattern=TENANT_PATTERN)
    name: Label
    roles: list[Role] = Field(min_length=1, max_length=3)
    groups: list[Label] = Field(default=[], max_length=100)


class Key(NewKey):
    id: str
    created_at: datetime
    revoked_at: datetime | None = None


class IssuedKey(Key):
    key: str = Field(description="Shown this once.")


def key_hash(key: str) -> str:
    """Hash a key for storage. Keys are long and random, so a fast hash is enough."""
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


async def issue(connection: Connection, new: NewKey) -> IssuedKey:
    key_id = new_id("key")
    key = f"stead_{secrets.token_urlsafe(32)}"
    created_at = await connection.fetchval(
        "INSERT INTO keys (id, tenant, name, hash, roles, groups) VALUES ($1, $2, $3, $4, $5, $6) RETURNING created_at",
        *(key_id, new.tenant, new.name, key_hash(key), new.roles, new.groups),
    )
    return IssuedKey(**dict(new), id=key_id, created_at=created_at, key=key)


async def search(
    connection: Connection, tenant: str | None, after: int, limit: int, during: TimeRange
) -> list[tuple[int, Key]]:
    condition, values = where(tenant=tenant)
    condition, values = during.narrow("created_at", condition, values)
    select = f"SELECT * FROM keys WHERE {condition} AND seq > ${len(values) + 1} ORDER BY seq LIMIT ${len(values) + 2}"
    records = await connection.fetch(select, *values, after, limit)
    return [(record["seq"], Key(**{name: record[name] for name in Key.model_fields})) for record in records]


async def revoke(connection: Connection, key_id: str, tenant: str | None) -> None:
    condition, values = where(id=key_id, tenant=tenant)
    update = f"UPDATE keys SET revoked_at = coalesce(revoked_at, now()) WHERE {condition}"
    if await connection.execute(update, *values) != "UPDATE 1":
        raise NotFound("There is no such key.")


async def is_revoked(connection: Connection, key_id: str) -> bool:
    return bool(await connection.fetchval("SELECT revoked_at IS NOT NULL FROM keys WHERE id = $1", key_id))


async def authenticate(connection: Connection, key: str) -> Caller | None:
    """Who holds this key. Counts the request, and refuses one past the tenant's rate limit."""
    return await _authenticate(connection, "hash", key_hash(key))


async def authenticate_id(connection: Connection, key_id: str) -> Caller | None:
    """As `authenticate`, for a session that the key started."""
    return await _authenticate(connection, "id", key_id)


async def _authenticate(connection: Connection, column: Literal["hash", "id"], value: str) -> Caller | None:
    record = await connection.fetchrow(
        "SELECT id, name, tenant, roles, groups, requests_per_minute FROM keys LEFT JOIN limits USING (tenant)"
        f" WHERE {column} = $1 AND revoked_at IS NULL",
        value,
    )
    if record is None:
        return None
    await request_counts.count(connection, "key", record["id"], record["requests_per_minute"])
    return Caller(record["id"], record["name"], record["tenant"], tuple(record["roles"]), tuple(record["groups"]))
