"""Finding the entries of one scope: by exact key, by meaning and by words."""

import math
from collections import defaultdict

from stead.store import memories, memory_index
from stead.store.database import Connection, Database
from stead.store.memories import MAX_KEY, MemoryEntry
from stead.store.memory_index import MOST_PER_WORD, Vector

MAX_QUERY = 2000
_MOST_WORDS = 48
_CANDIDATES = 40
_WORDS_WEIGHT = 0.3


async def search(db: Database, shelf: str, query: str, vector: Vector | None, limit: int) -> list[MemoryEntry]:
    """Best first, each with its relevance. Without a vector, by key and words alone."""
    wanted = max(limit, _CANDIDATES)
    async with db.transaction() as connection:
        cosines = await memory_index.nearest(connection, shelf, vector, wanted) if vector else {}
        shares = _shares(await memory_index.holders(connection, shelf, query[:MAX_QUERY], _MOST_WORDS))
        worded = await _first_current(connection, sorted(shares, key=lambda seq: (-shares[seq], -seq)), wanted)
        if vector and (missing := [entry.seq for entry in worded if entry.seq not in cosines]):
            cosines |= await memory_index.cosines(connection, missing, vector)
        near = await memories.current(connection, list(cosines)) if cosines else []
        keyed = await memories.with_key(connection, shelf, query.strip()) if len(query) <= MAX_KEY else []
    found = {entry.seq: entry for entry in (*worded, *near, *keyed)}
    for seq, entry in found.items():
        entry.relevance = 1.0 if entry in keyed else _relevance(cosines.get(seq), shares.get(seq, 0))
    return sorted(found.values(), key=lambda entry: (entry in keyed, entry.relevance, entry.seq), reverse=True)[:limit]


def _shares(holders: list[list[int]]) -> dict[int, float]:
    """How much of the query each entry holds. Rare words count most."""
    weights = [math.log(1 + MOST_PER_WORD / max(len(seqs), 1)) for seqs in holders]
    total, shares = sum(weights), defaultdict[int, float](float)
    for seqs, weight in zip(holders, weights, strict=True):
        for seq in seqs:
            shares[seq] += weight / total
    return shares


async def _first_current(connection: Connection, ranked: list[int], wanted: int) -> list[MemoryEntry]:
    """An expired entry keeps its words until the janitor comes, and must not take a place."""
    found: list[MemoryEntry] = []
    for start in range(0, len(ranked), wanted):
        found += await memories.current(connection, ranked[start : start + wanted])
        if len(found) >= wanted:
            break
    return found


def _relevance(cosine: float | None, share: float) -> float:
    """Shared words close part of the gap that the cosine leaves."""
    if cosine is None:
        return round(share, 4)
    cosine = min(max(cosine, 0), 1)
    return round(cosine + (1 - cosine) * _WORDS_WEIGHT * share, 4)
