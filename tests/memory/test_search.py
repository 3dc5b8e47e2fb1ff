"""Ranking, on a real Postgres."""

from datetime import UTC, datetime, timedelta

from stead.memory import keeping
from stead.memory.embedding import unit_vectors
from stead.memory.search import search
from stead.store import memory_index
from stead.store.memories import MemoryEntry
from stead.store.memory_index import Vector
from tests.memory.embedders import Words


def vector(text):
    return Vector("words/512", unit_vectors(Words(), [text])[0])


async def fill(db, tenant, texts, days=1):
    now = datetime.now(UTC)
    fields = {"scope": "agent", "agent": "a", "kind": "fact", "source": "person", "observation": "", "created_at": now}
    await memory_index.ensure(db)
    for text in texts:
        entry = MemoryEntry(tenant=tenant, text=text, expires_at=now + timedelta(days=days), **fields)
        async with db.transaction() as connection:
            await keeping.keep(connection, entry, vector(text))
    return entry.shelf


async def best(db, shelf, query, limit):
    return [entry.text for entry in await search(db, shelf, query, vector(query), limit)]


async def test_closer_entries_of_another_tenant_or_expired_ones_take_no_place(service, ann):
    shelf = await fill(service.db, ann, ["An old red car with a dent."])
    crowd = [f"Car {number}" for number in range(110)]
    await fill(service.db, f"not-{ann}", crowd)
    await fill(service.db, ann, crowd, days=-1)

    for query in ("automobile", "car"):
        assert await best(service.db, shelf, query, 1) == ["An old red car with a dent."]


async def test_identifier_outranks_lookalikes_and_lookalikes_leave_room(service, ann):
    late = [f"Order {number} arrived very late again." for number in range(100, 120)]
    shelf = await fill(service.db, ann, ["Parcel 77045 is held.", "Late order: apologize, then refund.", *late])

    assert await best(service.db, shelf, "Why is order 77045 stuck?", 1) == ["Parcel 77045 is held."]
    assert "Late order: apologize, then refund." in await best(service.db, shelf, "order late: arrived? refund?", 2)
