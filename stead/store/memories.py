"""Entries of long-term memory."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from stead.core.errors import NotFound
from stead.core.text import clip, digest, visible
from stead.store import family
from stead.store.database import Connection
from stead.store.table import new_id, where
from stead.store.time_range import TimeRange

Kind = Literal["fact", "episode", "procedure"]
Scope = Literal["user", "agent"]
Source = Literal["person", "user", "tool", "model", "record"]

CURRENT = "superseded_by IS NULL AND expires_at > now()"
MAX_KEY = 200


def shelf(tenant: str, scope: Scope, owner: str | None, *, episodes: bool) -> str:
    """Return the id of a shelf: the entries of one owner that are searched and locked together.

    Episodes have a shelf of their own, so that many similar runs cannot crowd the facts out of a search.
    """
    return digest(tenant, scope, owner, episodes)


class MemoryEntry(BaseModel):
    id: str = Field(default_factory=lambda: new_id("mem"))
    seq: int = Field(default=0, exclude=True)
    tenant: str
    scope: Scope
    user: str | None = Field(default=None, description="Whose it is. In an agent's scope, whose run it came from.")
    agent: str | None = Field(default=None, description="Whose it is. In a user's scope, whose run it came from.")
    kind: Kind
    key: str | None = None
    text: str
    source: Source
    observation: str = Field(description="What it rests on.")
    run_id: str | None = None
    taint: str | None = Field(default=None, description="While it is set, the entry taints a run that recalls it.")
    created_at: datetime
    expires_at: datetime
    confirmed_at: datetime | None = None
    confirmed_by: str | None = Field(default=None, description="The id of the key.")
    superseded_by: str | None = None
    relevance: float | None = Field(default=None, description="In a search: from 0 to 1.")

    @property
    def shelf(self) -> str:
        owner = self.user if self.scope == "user" else self.agent
        return shelf(self.tenant, self.scope, owner, episodes=self.kind == "episode")

    @property
    def fingerprint(self) -> str:
        return digest(self.shelf, self.kind, self.text.casefold().rstrip(". ").split())

    @property
    def searchable(self) -> str:
        return f"{self.key}: {self.text}" if self.key else self.text


COLUMNS = [*(name for name in MemoryEntry.model_fields if name not in ("seq", "relevance")), "shelf", "fingerprint"]


async def select(connection: Connection, clause: str, *values: Any) -> list[MemoryEntry]:
    return [MemoryEntry(**record) for record in await connection.fetch(f"SELECT * FROM memories {clause}", *values)]


async def lock(connection: Connection, *shelves: str) -> None:
    """Lock shelves until the commit. Take it before adding to one, or changing which of its entries are current."""
    for each in sorted(set(shelves)):
        await connection.execute("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", each)


async def insert(connection: Connection, entry: MemoryEntry) -> None:
    names = ", ".join(f'"{column}"' for column in COLUMNS)
    places = ", ".join(f"${number}" for number in range(1, len(COLUMNS) + 1))
    entry.seq = await connection.fetchval(
        f"INSERT INTO memories ({names}) VALUES ({places}) RETURNING seq", *(getattr(entry, c) for c in COLUMNS)
    )


async def update(connection: Connection, entry: MemoryEntry) -> None:
    await connection.execute(
        "UPDATE memories SET key = $2, taint = $3, expires_at = $4, confirmed_at = $5, confirmed_by = $6,"
        " superseded_by = $7 WHERE id = $1",
        *(entry.id, entry.key, entry.taint, entry.expires_at, entry.confirmed_at, entry.confirmed_by),
        entry.superseded_by,
    )


async def supersede(connection: Connection, old: MemoryEntry, new: MemoryEntry) -> None:
    old.superseded_by = new.id
    await connection.execute("UPDATE memories SET superseded_by = $2 WHERE $1 IN (id, superseded_by)", old.id, new.id)


async def get(connection: Connection, entry_id: str, tenant: str | None) -> MemoryEntry:
    found = await select(connection, "WHERE id = $1 AND expires_at > now()", entry_id)
    if not found or tenant not in (None, found[0].tenant):
        raise NotFound(f"There is no memory {clip(visible(entry_id), 80)}.")
    return found[0]


async def current(connection: Connection, seqs: Sequence[int]) -> list[MemoryEntry]:
    return await select(connection, f"WHERE seq = ANY($1) AND {CURRENT}", seqs)


async def with_key(connection: Connection, shelf: str, key: str) -> list[MemoryEntry]:
    return await select(connection, f"WHERE shelf = $1 AND key = $2 AND {CURRENT}", shelf, key)


async def identical(connection: Connection, entry: MemoryEntry) -> list[MemoryEntry]:
    return await select(connection, f"WHERE fingerprint = $1 AND {CURRENT}", entry.fingerprint)


async def listed(
    connection: Connection,
    before: int,
    limit: int,
    during: TimeRange,
    *,
    superseded: bool,
    tainted: bool | None,
    agents: Sequence[str] | None = None,
    **filters: str | None,
) -> list[MemoryEntry]:
    """List the entries that match, newest first. With `agents`, only those that are one of these agents' own."""
    condition, values = await _matching(connection, **filters)
    if agents is not None:
        values.append(agents)
        condition += f" AND scope = 'agent' AND agent = ANY(${len(values)})"
    condition, values = during.narrow("created_at", condition, values)
    if superseded:
        condition += " AND expires_at > now()"
    else:
        condition += f" AND {CURRENT}"
    if tainted:
        condition += " AND taint IS NOT NULL"
    elif tainted is not None:
        condition += " AND taint IS NULL"
    clause = f"WHERE {condition} AND seq < ${len(values) + 1} ORDER BY seq DESC LIMIT ${len(values) + 2}"
    return await select(connection, clause, *values, before, limit)


async def delete(connection: Connection, entry: MemoryEntry) -> None:
    await connection.execute("DELETE FROM memories WHERE $1 IN (id, superseded_by)", entry.id)


async def delete_all(connection: Connection, **filters: str | None) -> int:
    """Delete the entries that match, and return how many there were.

    The pending consolidations of matching runs are dropped too, or what was deleted would come back.
    """
    condition, values = await _matching(connection, **filters)
    await connection.execute(f"DELETE FROM consolidations USING runs WHERE id = run_id AND {condition}", *values)
    deleted = await connection.execute(f"DELETE FROM memories WHERE {condition}", *values, timeout=600)
    return int(deleted.split()[1])


async def delete_expired(connection: Connection) -> None:
    await connection.execute(
        "DELETE FROM memories WHERE id IN"
        " (SELECT id FROM memories WHERE expires_at < now() LIMIT 1000 FOR UPDATE SKIP LOCKED)"
    )


async def _matching(connection: Connection, **filters: str | None) -> tuple[str, list[Any]]:
    """Turn filters into an SQL condition and its parameters. A `run_id` also matches that run's sub-agents."""
    run_id = filters.pop("run_id", None)
    condition, values = where(**filters)
    if run_id is None:
        return condition, values
    members = [run_id, *await family.descendants(connection, [run_id])]
    return f"{condition} AND run_id = ANY(${len(values) + 1})", [*values, members]
