"""Where a fact came from, and which of two entries is kept. No I/O."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from stead.store.memories import MemoryEntry, Source

NEAR = 0.92
"""The cosine from which two entries may be duplicates."""
_MIN_SHARE = 0.6
_EXCERPT = 300
_RANKS: dict[Source, int] = {"person": 2, "user": 1, "tool": 1, "record": 1, "model": 0}
_WORD = re.compile(r"[^\W_]+(?:['\u2019]t)?")
_NEGATION = re.compile(r"no|not|never|none|cannot|without|\w+n['\u2019]t")
_FILLER = re.compile(
    r"an?|the|and|or|of|to|in|on|at|by|for|from|with|as|is|are|was|were|be|been|has|have|had|does|do|it|its|this|that"
    r"|i|my|me|he|she|his|her|they|their|them|s|user|customer"
)


@dataclass(frozen=True)
class Observation:
    source: Source
    label: str
    text: str
    prompted: str = ""
    """What the model itself wrote to get it. Words that only echo this do not support a fact."""


def support(fact: str, observations: Sequence[Observation]) -> tuple[Source, str]:
    """The observation that holds most of the fact's words and all its names and numbers, with an excerpt."""
    words = _words(fact)
    exact_words = _exact_words(fact)
    best = None
    best_share = _MIN_SHARE
    for observation in observations:
        prompted = _words(observation.prompted)
        observed = _words(observation.text)
        wanted = words - prompted
        if not wanted:
            continue
        share = len(wanted & observed) / len(wanted)
        if share >= best_share and exact_words <= observed | prompted:
            best = observation
            best_share = share
    if best is None:
        return "model", "The model's own conclusion."
    windows = (best.text[start : start + _EXCERPT] for start in range(0, len(best.text), _EXCERPT // 2))
    excerpt = max(windows, key=lambda window: len(words & _words(window)))
    return best.source, f"{best.label}: {excerpt}"


def may_merge(one: MemoryEntry, other: MemoryEntry) -> bool:
    """Whether two similar entries say the same thing.

    Vectors barely tell A-17 from A-18, or "is" from "is not", so those have to agree as words.
    """
    return (
        one.kind == other.kind
        and (None in (one.key, other.key) or one.key == other.key)
        and _exact_words(one.text) <= _words(other.text)
        and _exact_words(other.text) <= _words(one.text)
        and (one.kind == "fact" or one.fingerprint == other.fingerprint or _same_ending(one, other))
    )


def better_duplicate(one: MemoryEntry, other: MemoryEntry) -> MemoryEntry:
    return max(one, other, key=lambda entry: (entry.taint is None, _rank(entry), *_recency(entry)))


def holder_of_key(one: MemoryEntry, other: MemoryEntry) -> MemoryEntry:
    """Choose which entry keeps a key: an untainted one, then one that is not a model's conclusion, then the newer."""
    return max(one, other, key=lambda entry: (entry.taint is None, _rank(entry) > 0, *_recency(entry)))


def renews(duplicate: MemoryEntry) -> bool:
    """Whether a duplicate extends the life of the entry that it is merged into.

    A model that repeats what it recalled must not keep that alive for ever, nor may an outsider.
    """
    return duplicate.taint is None and _rank(duplicate) > 0


def _same_ending(one: MemoryEntry, other: MemoryEntry) -> bool:
    return one.kind == "episode" and one.observation == other.observation


def _rank(entry: MemoryEntry) -> int:
    return _RANKS["person" if entry.confirmed_at else entry.source]


def _recency(entry: MemoryEntry) -> tuple[datetime, int]:
    return entry.confirmed_at or entry.created_at, entry.seq


def _words(text: str) -> set[str]:
    return {_stem(word) for word in _WORD.findall(text) if not _FILLER.fullmatch(word.casefold())}


def _exact_words(text: str) -> set[str]:
    """Numbers, negations, and capitalized words other than the first of a sentence."""
    exact = []
    for sentence in re.split(r"[.!?:]\s+", text):
        for position, word in enumerate(_WORD.findall(sentence)):
            is_name = position > 0 and word[0].isupper()
            if is_name or any(map(str.isdigit, word)) or _NEGATION.fullmatch(word.casefold()):
                exact.append(word)
    return _words(" ".join(exact))


def _stem(word: str) -> str:
    word = word.casefold()
    if _NEGATION.fullmatch(word):
        return "not"
    if not word.isalpha():
        return word
    return re.sub(r"(?<=\w{3})(?:ing|ed|es|e|s)$", "", word)
