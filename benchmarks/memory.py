"""How well and how fast long-term memory finds an entry, with the default embedder and a real Postgres.

Usage: python -m benchmarks.memory recall
       python -m benchmarks.memory speed TENANTS [ENTRIES]
"""

import asyncio
import os
import random
import statistics
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from itertools import product
from pathlib import Path

import numpy

from stead import Memory
from stead.local.postgres import Postgres
from stead.memory.embedding import unit_vectors
from stead.memory.search import search
from stead.store import memories, memory_index
from stead.store.database import Database
from stead.store.memories import COLUMNS, MemoryEntry
from stead.store.memory_index import Vector
from stead.store.migrate import migrate

LINES = Path(__file__).with_name("memory_cases.txt").read_text().splitlines()
CASES = [line.split(" | ") for line in LINES if not line.startswith("#")]
GROUPS = {"paraphrases": range(90), "names and numbers": range(90, 110), "goals": range(110, 120), "all": range(120)}
ENTRIES, DIMENSIONS, MEMORY = 100_000, 384, Memory()

_THINGS = ("Order", "Ticket", "Invoice", "Policy", "Shipment", "Account", "Contract", "Booking")
_EVENTS = (
    "was refunded after a complaint",
    "is waiting for the customer to reply",
    "was approved by the finance team",
    "was delayed by a missing document",
    "was cancelled at the user's request",
    "was paid late",
    "needs a new delivery address",
    "was closed without changes",
)


def entry(tenant: str, text: str) -> MemoryEntry:
    now = datetime.now(UTC)
    fields = {"scope": "agent", "agent": "support", "kind": "fact", "source": "person", "observation": "A benchmark."}
    return MemoryEntry(tenant=tenant, text=text, created_at=now, expires_at=now + timedelta(days=1), **fields)


def embed(texts: list[str]) -> list[Vector]:
    return [Vector(MEMORY.embedder.name, values) for values in unit_vectors(MEMORY.embedder, texts)]


async def load(db: Database, entries: list[MemoryEntry], vectors: numpy.ndarray) -> None:
    """In bulk, and so with no merging."""
    async with db.connection() as connection:
        records = [[getattr(each, column) for column in COLUMNS] for each in entries]
        await connection.copy_records_to_table("memories", records=records, columns=COLUMNS)
        seqs = dict(await connection.fetch("SELECT id, seq FROM memories WHERE id = ANY($1)", [e.id for e in entries]))
        for each in entries:
            each.seq = seqs[each.id]
        await memory_index.add_words(connection, entries)
        await connection.executemany(
            "INSERT INTO memory_vectors VALUES ($1, $2, $3, $4, $5::real[]::halfvec)",
            [
                (each.seq, each.expires_at, each.shelf, MEMORY.embedder.name, vector)
                for each, vector in zip(entries, vectors.tolist(), strict=True)
            ],
        )


async def load_texts(db: Database, texts: list[str]) -> list[MemoryEntry]:
    entries = [entry("tenant-0", text) for text in texts]
    await load(db, entries, numpy.array([vector.values for vector in embed(texts)]))
    return entries


async def recall(db: Database) -> None:
    numbers = iter(random.Random(1).sample(range(10_000, 99_999), 1000))
    routine = [f"{thing} {next(numbers)} {event}." for thing, event, _ in product(_THINGS, _EVENTS, range(12))]
    entries = await load_texts(db, [case[0] for case in CASES] + [case[2] for case in CASES])
    await score(db, entries)
    await score(db, entries + await load_texts(db, routine))


async def score(db: Database, entries: list[MemoryEntry]) -> None:
    shelf, queries = entries[0].shelf, [case[1] for case in CASES]
    hits: dict[str, list[bool]] = {}
    for wanted, query, vector in zip(entries, queries, embed(queries), strict=False):
        hybrid = await search(db, shelf, query, vector, 5)
        async with db.transaction() as connection:
            nearest = await memory_index.nearest(connection, shelf, vector, 5)
        found = {
            "words alone": [each.seq for each in await search(db, shelf, query, None, 5)],
            "vectors alone": list(nearest),
            "hybrid": [each.seq for each in hybrid],
            f"hybrid, floor {MEMORY.floor}": [
                each.seq for each in await search(db, shelf, query, vector, 5, MEMORY.floor)
            ],
        }
        for way, seqs in found.items():
            hits.setdefault(way, []).append(wanted.seq in seqs)
    print(f"recall@5 of {len(queries)} queries among {len(entries):,} entries")
    for way, row in hits.items():
        print(f"{way:18}", *(f"{name} {statistics.mean(row[n] for n in group):.3f} " for name, group in GROUPS.items()))


async def speed(db: Database, tenants: int, entries: int) -> None:
    """The filler has random vectors. Its words are drawn from the cases, so that most of a query's words are common."""
    chance, normal = random.Random(1), numpy.random.default_rng(1)
    real = await load_texts(db, [case[0] for case in CASES])
    words = " ".join(" ".join(case) for case in CASES).split()
    for start in range(len(real), entries, 2000):
        numbers = range(start, min(start + 2000, entries))
        vectors = normal.standard_normal((len(numbers), DIMENSIONS))
        filler = [entry(f"tenant-{n % tenants}", " ".join(chance.choices(words, k=10))) for n in numbers]
        await load(db, filler, vectors / numpy.linalg.norm(vectors, axis=1, keepdims=True))
    async with db.connection() as connection:
        await connection.execute("VACUUM ANALYZE", timeout=600)
        await connection.execute("CHECKPOINT", timeout=600)

    shelves = [memories.shelf("tenant-0", "agent", "support", episodes=episodes) for episodes in (False, True)]
    searching, whole = [], []
    for _, query, _ in CASES * 3:
        began = time.perf_counter()
        (vector,) = embed([query])
        embedded = time.perf_counter()
        for shelf in shelves:
            await search(db, shelf, query, vector, 5)
        searching.append(time.perf_counter() - embedded)
        whole.append(time.perf_counter() - began)
    print(f"{entries:,} entries, {tenants} tenants, {len(whole)} searches one after another")
    print(f"load average {os.getloadavg()[0]:.1f}, on {os.cpu_count()} cores")
    for name, times in (("search", searching), ("with embedding the query", whole)):
        cuts = statistics.quantiles(times, n=20)
        print(f"{name}: p50 {cuts[9] * 1000:.0f} ms, p95 {cuts[18] * 1000:.0f} ms")
    await count_lost_rows(db, shelves[0])


async def count_lost_rows(db: Database, shelf: str) -> None:
    """Against a brute-force search in NumPy over that tenant's vectors."""
    own = "SELECT memory, embedding::real[] FROM memory_vectors JOIN memories ON seq = memory WHERE tenant = 'tenant-0'"
    seqs, rows, lost = [], [], 0
    async with db.transaction() as connection:
        async for seq, values in connection.cursor(own, prefetch=1000):
            seqs.append(seq)
            rows.append(numpy.array(values, dtype="float32"))
    matrix = numpy.stack(rows)
    for vector in embed([case[1] for case in CASES]):
        best = numpy.argsort(-(matrix @ numpy.array(vector.values, dtype="float16").astype("float32")))[:5]
        async with db.transaction() as connection:
            found = await memory_index.nearest(connection, shelf, vector, 5)
        lost += len({seqs[index] for index in best} - set(found))
    print(f"of the tenant's true 5 nearest for each query, among its {len(seqs):,} entries: {lost} lost")


async def main(what: str = "recall", tenants: str = "1", entries: str = str(ENTRIES)) -> None:
    if what not in ("recall", "speed") or not (tenants + entries).isdecimal() or not int(tenants):
        raise SystemExit(__doc__)
    with tempfile.TemporaryDirectory() as home, Postgres(Path(home, "pg")) as postgres:
        db = await Database.connect(postgres.url)
        try:
            await migrate(db)
            await memory_index.ensure(db)
            await (recall(db) if what == "recall" else speed(db, int(tenants), int(entries)))
        finally:
            await db.close()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:4]))
