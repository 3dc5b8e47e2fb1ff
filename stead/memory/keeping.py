"""Adding and confirming entries, each within the caller's transaction."""

from datetime import UTC, datetime

from stead.memory import rules
from stead.store import memories, memory_index
from stead.store.database import Connection
from stead.store.memories import MemoryEntry
from stead.store.memory_index import Vector

_NEIGHBOURS = 10


async def keep(connection: Connection, entry: MemoryEntry, vector: Vector | None = None) -> None:
    """Store and index an entry. One that loses to an existing entry is stored as superseded.

    If it comes without a vector, a worker gives it one later.
    """
    await memories.lock(connection, entry.shelf)
    await memories.insert(connection, entry)
    await memory_index.add(connection, entry, vector)
    await _resolve_conflicts(connection, entry, vector)


async def embedded(connection: Connection, entry: MemoryEntry, vector: Vector, *, fresh: bool) -> None:
    """Store the vector that a worker made, if the entry is still current. A `fresh` one is checked for duplicates."""
    await memories.lock(connection, entry.shelf)
    for current in await memories.current(connection, [entry.seq]):
        await memory_index.add_vector(connection, current, vector)
        if fresh:
            await _resolve_conflicts(connection, current, vector)


async def confirm(connection: Connection, entry: MemoryEntry, key_id: str) -> MemoryEntry:
    """Record that a person has confirmed the entry. It loses its taint, and if superseded becomes current again."""
    await memories.lock(connection, entry.shelf)
    entry = await memories.get(connection, entry.id, entry.tenant)
    superseded = entry.superseded_by
    entry.superseded_by = None
    entry.taint = None
    entry.confirmed_at = datetime.now(UTC)
    entry.confirmed_by = key_id
    await memories.update(connection, entry)
    if superseded:
        await memory_index.add(connection, entry, None)
        await _resolve_conflicts(connection, entry, None)
    return entry


async def _resolve_conflicts(connection: Connection, entry: MemoryEntry, vector: Vector | None) -> None:
    """Leave one current entry under this entry's key, then merge the entry with its duplicates."""
    rivals = []
    if entry.key:
        rivals = await memories.with_key(connection, entry.shelf, entry.key)
    for rival in rivals:
        if rival.fingerprint != entry.fingerprint:
            if rules.holder_of_key(entry, rival) is rival:
                await _supersede(connection, entry, rival)
                return
            await _supersede(connection, rival, entry)

    alike = await memories.identical(connection, entry)
    if vector:
        near = await memory_index.nearest(connection, entry.shelf, vector, _NEIGHBOURS)
        alike += await memories.current(connection, [seq for seq, cosine in near.items() if cosine >= rules.NEAR])
    for duplicate in {other.id: other for other in alike if other.id != entry.id}.values():
        if rules.may_merge(entry, duplicate):
            entry = await _merge(connection, entry, duplicate)


async def _merge(connection: Connection, one: MemoryEntry, other: MemoryEntry) -> MemoryEntry:
    kept = rules.better_duplicate(one, other)
    dropped = other if kept is one else one
    # A key is shown to the model, so one that an outsider may have chosen must not pass to a clean entry.
    if kept.taint or not dropped.taint:
        kept.key = kept.key or dropped.key
    if rules.renews(dropped):
        kept.expires_at = max(kept.expires_at, dropped.expires_at)
    await _supersede(connection, dropped, kept)
    await memories.update(connection, kept)
    await memory_index.refresh(connection, kept)
    return kept


async def _supersede(connection: Connection, old: MemoryEntry, new: MemoryEntry) -> None:
    await memories.supersede(connection, old, new)
    await memory_index.remove(connection, old)
