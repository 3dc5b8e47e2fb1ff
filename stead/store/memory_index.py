"""How current entries are found: by their words, and by their vectors.

There is no approximate index. It would filter by tenant after its scan, and lose rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from asyncpg import PostgresError

from stead.core.errors import Conflict
from stead.core.text import describe, dumps
from stead.store import memories
from stead.store.database import Connection, Database
from stead.store.memories import CURRENT, MemoryEntry

MOST_PER_WORD = 500
_LOCK = 0x5374656165
_AUDIENCE = "CASE scope WHEN 'agent' THEN agent ELSE '' END"
_VECTORS = """
CREATE TABLE IF NOT EXISTS memory_vectors (
    memory bigint NOT NULL REFERENCES memories (seq) ON DELETE CASCADE,
    expires_at timestamptz NOT NULL,
    shelf text COLLATE "C" NOT NULL,
    embedder text COLLATE "C" NOT NULL,
    embedding halfvec NOT NULL,
    PRIMARY KEY (memory, embedder)
);
CREATE INDEX IF NOT EXISTS memory_vectors_by_shelf ON memory_vectors (shelf, embedder)
"""


@dataclass(frozen=True)
class Vector:
    embedder: str
    values: Sequence[float]
    """Of length 1, so that the inner product is the cosine."""


async def ensure(db: Database) -> None:
    """Make the table of vectors at first use, so that a Postgres without pgvector serves everything but memory."""
    async with db.connection() as connection:
        if await connection.fetchval("SELECT to_regclass('memory_vectors') IS NOT NULL"):
            return
    try:
        async with db.transaction() as connection:
            await connection.execute("SELECT pg_advisory_xact_lock($1)", _LOCK)
            await connection.execute(f"CREATE EXTENSION IF NOT EXISTS vector; {_VECTORS}")
    except PostgresError as error:
        raise Conflict(
            "Memory needs pgvector 0.7 or later. Install it on the Postgres server, and run `CREATE EXTENSION vector`"
            f" in Stead's database as a superuser. ({describe(error).splitlines()[0]})",
        ) from error


async def register(db: Database, embedder: str, audience: str) -> None:
    """Register an embedder for an audience, and put the audience's current entries in its backlog.

    An audience is one agent's own entries, by its name, or as "" the entries of all users.
    """
    async with db.transaction() as connection:
        insert = "INSERT INTO memory_embedders VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING true"
        if await connection.fetchval(insert, audience, embedder):
            await connection.execute("SELECT pg_advisory_xact_lock($1)", _LOCK)
            await connection.execute(
                f"INSERT INTO memory_backlog SELECT seq, $2, $1, false FROM memories WHERE {_AUDIENCE} = $1"
                f" AND {CURRENT} FOR KEY SHARE ON CONFLICT DO NOTHING",
                *(audience, embedder),
                timeout=600,
            )


async def add(connection: Connection, entry: MemoryEntry, vector: Vector | None) -> None:
    await add_words(connection, [entry])
    # Without the lock, an embedder that registers now would see neither this entry, nor be seen here.
    await connection.execute("SELECT pg_advisory_xact_lock_shared($1)", _LOCK)
    await connection.execute(
        "INSERT INTO memory_backlog SELECT seq, embedder, audience, $2 FROM memories"
        f" JOIN memory_embedders ON audience = {_AUDIENCE} WHERE seq = $1 ON CONFLICT DO NOTHING",
        *(entry.seq, vector is None),
    )
    if vector:
        await add_vector(connection, entry, vector)


async def add_words(connection: Connection, entries: Sequence[MemoryEntry]) -> None:
    await connection.execute(
        "INSERT INTO memory_words SELECT seq, shelf, lexeme FROM unnest($1::bigint[], $2::text[], $3::text[])"
        " AS given (seq, shelf, text), unnest(to_tsvector('english', text)) ON CONFLICT DO NOTHING",
        *zip(*((entry.seq, entry.shelf, entry.searchable) for entry in entries), strict=True),
    )


async def add_vector(connection: Connection, entry: MemoryEntry, vector: Vector) -> None:
    await connection.execute(
        "WITH done AS (DELETE FROM memory_backlog WHERE memory = $1 AND embedder = $2)"
        " INSERT INTO memory_vectors SELECT seq, expires_at, shelf, $2, $3::text::halfvec FROM memories"
        " WHERE seq = $1 FOR KEY SHARE ON CONFLICT DO NOTHING",
        *(entry.seq, vector.embedder, dumps(vector.values)),
    )


async def refresh(connection: Connection, entry: MemoryEntry) -> None:
    """Update an entry's words and vectors after a change of its key or its expiry."""
    await add_words(connection, [entry])
    await connection.execute("UPDATE memory_vectors SET expires_at = $2 WHERE memory = $1", entry.seq, entry.expires_at)


async def remove(connection: Connection, entry: MemoryEntry) -> None:
    for table in ("memory_words", "memory_vectors", "memory_backlog"):
        await connection.execute(f"DELETE FROM {table} WHERE memory = $1", entry.seq)


async def take_backlog(
    connection: Connection, embedder: str, audiences: Sequence[str], limit: int
) -> list[tuple[MemoryEntry, bool]]:
    """Entries to embed, and whether each is fresh. One that gets no vector is offered again in 30 s."""
    records = await connection.fetch(
        """WITH due AS MATERIALIZED (
            SELECT memory FROM memory_backlog WHERE embedder = $1 AND audience = ANY($2) AND due_at <= now()
            ORDER BY due_at LIMIT $3 FOR UPDATE SKIP LOCKED
        ) UPDATE memory_backlog SET due_at = now() + interval '30 s'
        WHERE embedder = $1 AND memory IN (SELECT memory FROM due) RETURNING memory, fresh""",
        *(embedder, audiences, limit),
    )
    fresh = {record["memory"]: record["fresh"] for record in records}
    if not fresh:
        return []
    found = await memories.select(connection, "WHERE seq = ANY($1) ORDER BY seq", list(fresh))
    return [(entry, fresh[entry.seq]) for entry in found]


async def nearest(connection: Connection, shelf: str, vector: Vector, limit: int) -> dict[int, float]:
    """Find the entries nearest to a vector by an exact scan, each with its cosine. Call it in a transaction."""
    # Shelves differ in size by orders of magnitude, so no one plan suits them all.
    await connection.execute("SET LOCAL plan_cache_mode = force_custom_plan; SET LOCAL jit = off")
    records = await connection.fetch(
        "SELECT memory, embedding <#> $3::text::halfvec AS distance FROM memory_vectors"
        " WHERE shelf = $1 AND embedder = $2 AND expires_at > (SELECT now()) ORDER BY distance LIMIT $4",
        *(shelf, vector.embedder, dumps(vector.values), limit),
    )
    return {memory: -distance for memory, distance in records}


async def cosines(connection: Connection, seqs: Sequence[int], vector: Vector) -> dict[int, float]:
    records = await connection.fetch(
        "SELECT memory, embedding <#> $3::text::halfvec FROM memory_vectors WHERE memory = ANY($1) AND embedder = $2",
        *(seqs, vector.embedder, dumps(vector.values)),
    )
    return {memory: -distance for memory, distance in records}


async def holders(connection: Connection, shelf: str, query: str, most_words: int) -> dict[str, list[int]]:
    """For each of the query's words, the newest entries that hold it."""
    records = await connection.fetch(
        'SELECT lexeme, ARRAY(SELECT memory FROM memory_words WHERE shelf = $1 AND word = lexeme COLLATE "C"'
        " ORDER BY memory DESC LIMIT $3)"
        " FROM (SELECT lexeme FROM unnest(to_tsvector('english', $2)) ORDER BY positions[1] LIMIT $4) AS words",
        *(shelf, query, MOST_PER_WORD, most_words),
    )
    return {record[0]: record[1] for record in records}
