"""API keys. Only their hashes are kept."""

import hashlib
import secrets
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from stead.core.errors import Invalid, NotFound
from stead.core.policy import Caller
from stead.core.records import Role
from stead.store import request_counts
from stead.store.database import Connection
from stead.store.table import new_id, where
from stead.store.time_range import TimeRange

TENANT_PATTERN = r"^[a-zA-Z0-9][a-zA-Z0-9_.-]{0,63}$"
Label = Annotated[str, Field(min_length=1, max_length=200)]

_FAR_OFF = datetime(9000, 1, 1, tzinfo=UTC)
_KEYS = "keys LEFT JOIN key_restrictions USING (id)"
_WORKS = "revoked_at IS NULL AND coalesce(expires_at > now(), true)"


class NewKey(BaseModel):
    model_config = ConfigDict(extra="forbid")

    tenant: str = Field(pattern=TENANT_PATTERN)
    name: Label
    roles: list[Role] = Field(min_length=1, max_length=3)
    groups: list[Label] = Field(default=[], max_length=100)
    expires_at: AwareDatetime | None = Field(default=None, lt=_FAR_OFF, description="By default, never.")
    agents: list[Label] | None = Field(
        default=None,
        min_length=1,
        max_length=100,
        description="The only agents that it runs and sees. By default, all.",
    )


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
    """Call it in a transaction, so that no key is left without its restrictions."""
    if new.expires_at and new.expires_at <= datetime.now(UTC):
        raise Invalid("expires_at: that time has passed.")
    key_id = new_id("key")
    key = f"stead_{secrets.token_urlsafe(32)}"
    created_at = await connection.fetchval(
        "INSERT INTO keys (id, tenant, name, hash, roles, groups) VALUES ($1, $2, $3, $4, $5, $6) RETURNING created_at",
        *(key_id, new.tenant, new.name, key_hash(key), new.roles, new.groups),
    )
    if new.expires_at or new.agents:
        await connection.execute("INSERT INTO key_restrictions VALUES ($1, $2, $3)", key_id, new.expires_at, new.agents)
    return IssuedKey(**dict(new), id=key_id, created_at=created_at, key=key)


async def search(
    connection: Connection, tenant: str | None, agents: Sequence[str] | None, after: int, limit: int, during: TimeRange
) -> list[tuple[int, Key]]:
    condition, values = _within(agents, tenant=tenant)
    condition, values = during.narrow("created_at", condition, values)
    select = f"SELECT * FROM {_KEYS} WHERE {condition} AND seq > ${len(values) + 1}"
    select += f" ORDER BY seq LIMIT ${len(values) + 2}"
    records = await connection.fetch(select, *values, after, limit)
    return [(record["seq"], Key(**{name: record[name] for name in Key.model_fields})) for record in records]


async def revoke(connection: Connection, key_id: str, tenant: str | None, agents: Sequence[str] | None) -> None:
    condition, values = _within(agents, id=key_id, tenant=tenant)
    chosen = f"SELECT id FROM {_KEYS} WHERE {condition}"
    update = f"UPDATE keys SET revoked_at = coalesce(revoked_at, now()) WHERE id = ({chosen})"
    if await connection.execute(update, *values) != "UPDATE 1":
        raise NotFound("There is no such key.")


def _within(agents: Sequence[str] | None, **equal: str | None) -> tuple[str, list[Any]]:
    """As `where`, and with `agents` only the keys that reach no other agent."""
    condition, values = where(**equal)
    if agents is None:
        return condition, values
    return f"{condition} AND agents <@ ${len(values) + 1}", [*values, agents]


async def is_revoked(connection: Connection, key_id: str) -> bool:
    """Whether a key has been revoked or has expired."""
    return bool(await connection.fetchval(f"SELECT NOT ({_WORKS}) FROM {_KEYS} WHERE id = $1", key_id))


async def authenticate(connection: Connection, key: str) -> Caller | None:
    """Who holds this key. Counts the request, and refuses one past the tenant's rate limit."""
    return await _authenticate(connection, "hash", key_hash(key))


async def authenticate_id(connection: Connection, key_id: str) -> Caller | None:
    """As `authenticate`, for a session that the key started."""
    return await _authenticate(connection, "id", key_id)


async def _authenticate(connection: Connection, column: Literal["hash", "id"], value: str) -> Caller | None:
    record = await connection.fetchrow(
        "SELECT id, name, tenant, roles, groups, agents, expires_at, requests_per_minute"
        f" FROM {_KEYS} LEFT JOIN limits USING (tenant) WHERE {column} = $1 AND {_WORKS}",
        value,
    )
    if record is None:
        return None
    await request_counts.count(connection, "key", record["id"], record["requests_per_minute"])
    return Caller(
        record["id"],
        record["name"],
        record["tenant"],
        tuple(record["roles"]),
        tuple(record["groups"]),
        agents=tuple(record["agents"]) if record["agents"] else None,
        expires_at=record["expires_at"],
    )
