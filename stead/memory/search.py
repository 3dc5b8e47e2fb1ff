"""Finding the entries of one scope: by exact key, by meaning and by words."""

import math
import re
from collections import defaultdict

from stead.store import memories, memory_index
from stead.store.database import Connection, Database
from stead.store.memories import MAX_KEY, MemoryEntry
from stead.store.memory_index import MOST_PER_WORD, Vector

MAX_QUERY = 2000
_MOST_WORDS = 48
_BY_MEANING = 100
_BY_WORDS = 30
_WORDS_WEIGHT = 0.3
_IDENTIFIER_WEIGHT = 0.5
_RARE = 10
_LIKENESS_PENALTY = 0.2


async def search(
    db: Database, shelf: str, query: str, vector: Vector | None, limit: int, floor: float = 0
) -> list[MemoryEntry]:
    """Return a shelf's best entries first, each with its relevance. Without a vector, go by key and words alone."""
    async with db.transaction() as connection:
        cosines = {}
        if vector:
            cosines = await memory_index.nearest(connection, shelf, vector, max(limit, _BY_MEANING))

        holders = await memory_index.holders(connection, shelf, query[:MAX_QUERY], _MOST_WORDS)
        shares = _shares(list(holders.values()))
        identified = _with_identifier(holders)
        ranked = sorted(shares, key=lambda seq: (seq in identified, shares[seq], seq), reverse=True)
        by_words = await _first_current(connection, ranked, max(limit, _BY_WORDS))
        if vector and (missing := [entry.seq for entry in by_words if entry.seq not in cosines]):
            cosines |= await memory_index.cosines(connection, missing, vector)

        by_meaning = []
        if others := list(cosines.keys() - {entry.seq for entry in by_words}):
            by_meaning = await memories.current(connection, others)

        by_key = []
        if len(query) <= MAX_KEY:
            by_key = await memories.with_key(connection, shelf, query.strip())

    found = {entry.seq: entry for entry in (*by_words, *by_meaning, *by_key)}
    for seq, entry in found.items():
        if entry in by_key:
            entry.relevance = 1.0
        else:
            entry.relevance = _relevance(cosines.get(seq), shares.get(seq, 0), seq in identified)
    best = sorted(found.values(), key=lambda entry: (entry in by_key, entry.relevance, entry.seq), reverse=True)
    best = [entry for entry in best if (entry.relevance or 0) >= floor]
    if vector:
        return _varied(best, limit)
    return best[:limit]


def _shares(holders: list[list[int]]) -> dict[int, float]:
    """How much of the query each entry holds. Rare words count most."""
    weights = [math.log(1 + MOST_PER_WORD / max(len(seqs), 1)) for seqs in holders]
    total = sum(weights)
    shares: dict[int, float] = defaultdict(float)
    for seqs, weight in zip(holders, weights, strict=True):
        for seq in seqs:
            shares[seq] += weight / total
    return shares


async def _first_current(connection: Connection, ranked: list[int], wanted: int) -> list[MemoryEntry]:
    """Load the best-ranked entries that are current, a batch at a time, until there are enough.

    An expired entry stays in the index of words until the janitor deletes it, and must not take a place.
    """
    found: list[MemoryEntry] = []
    for start in range(0, len(ranked), wanted):
        found += await memories.current(connection, ranked[start : start + wanted])
        if len(found) >= wanted:
            break
    return found


def _with_identifier(holders: dict[str, list[int]]) -> set[int]:
    """The entries that hold a rare identifier of the query, such as an order number. Vectors barely see those."""
    found: set[int] = set()
    for word, seqs in holders.items():
        if len(seqs) <= _RARE and len(word) > 2 and re.search(r"\d", word):
            found.update(seqs)
    return found


def _relevance(cosine: float | None, share: float, has_identifier: bool) -> float:
    """Score an entry from 0 to 1. Shared words and a shared identifier each close part of the cosine's gap to 1."""
    if cosine is None:
        gap = 1 - share
    else:
        similarity = min(max(cosine, 0), 1)
        gap = (1 - similarity) * (1 - _WORDS_WEIGHT * share)
    if has_identifier:
        gap *= 1 - _IDENTIFIER_WEIGHT
    return round(1 - gap, 4)


def _varied(best: list[MemoryEntry], limit: int) -> list[MemoryEntry]:
    """Choose by maximal marginal relevance, so that many entries that read alike do not take every place."""
    words = [set(re.findall(r"\w+", entry.text.casefold())) for entry in best]
    likeness = dict.fromkeys(range(len(best)), 0.0)
    chosen: list[MemoryEntry] = []
    while likeness and len(chosen) < limit:
        pick = max(likeness, key=lambda n: (best[n].relevance or 0) - _LIKENESS_PENALTY * likeness[n])
        chosen.append(best[pick])
        del likeness[pick]
        for n in likeness:
            likeness[n] = max(likeness[n], len(words[n] & words[pick]) / (len(words[n] | words[pick]) or 1))
    return chosen
