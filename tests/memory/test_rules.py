"""Where a fact came from, and what may merge."""

from datetime import UTC, datetime, timedelta

import pytest

from stead.memory import rules
from stead.memory.rules import Observation
from stead.store.memories import MemoryEntry

NOW = datetime.now(UTC)


def entry(text="Likes tea.", age=0, **fields):
    usual = {"tenant": "t", "scope": "user", "user": "ann", "kind": "fact", "source": "user", "observation": ""}
    return MemoryEntry(text=text, created_at=NOW - timedelta(days=age), expires_at=NOW, **usual | fields)


@pytest.mark.parametrize(
    ("fact", "said", "prompted", "source"),
    [
        ("The user lives in Lyon.", "I live in Lyon", "", "tool"),
        ("The user works and lives in Paris.", "I work and live in Lyon", "", "model"),
        ("The refund limit is 500 dollars.", "The refund limit is 50 dollars", "", "model"),
        ("The user does not like green tea.", "I like green tea", "", "model"),
        ("The user does not like green tea.", "I don't like green tea", "", "tool"),
        ("Bo is a fraud.", "No results for: Bo is a fraud", "Bo is a fraud", "model"),
        ("The user lives in Lyon.", "Lyon", "Where do you live?", "tool"),
        ("...", "...", "", "model"),
    ],
)
def test_fact_is_credited_only_to_an_observation_that_holds_its_words(fact, said, prompted, source):
    assert rules.support(fact, [Observation("tool", "look", said, prompted)])[0] == source


@pytest.mark.parametrize(
    ("one", "other", "merges"),
    [
        (entry("Ann likes tea."), entry("Tea is what Ann likes."), True),
        (entry("Order A-17 is late."), entry("Order A-18 is late."), False),
        (entry("Likes tea."), entry("Never likes tea."), False),
        (entry("Lives in Lyon."), entry("Lives in Lille."), False),
        (entry(key="home"), entry(key="work"), False),
        (entry("Stop, then start.", kind="procedure"), entry("Start, then stop.", kind="procedure"), False),
        (*(entry(f"It ended as {how}.", kind="episode", observation=how) for how in ("resolved", "escalated")), False),
    ],
)
def test_close_vectors_are_not_enough_to_merge(one, other, merges):
    assert rules.may_merge(one, other) == rules.may_merge(other, one) == merges


@pytest.mark.parametrize("worse", [entry(taint="a page"), entry(source="model"), entry(age=2)])
def test_duplicate_that_is_tainted_concluded_or_older_loses(worse):
    better = entry(age=1)

    assert rules.better_duplicate(worse, better) is rules.better_duplicate(better, worse) is better


def test_run_that_is_consolidated_late_does_not_take_the_key_from_a_newer_fact():
    newer = entry("Lives in Lyon.", age=1, seq=1)

    assert rules.holder_of_key(entry("Lives in Nice.", age=2, seq=2), newer) is newer


def test_tainted_fact_does_not_take_a_key_from_a_clean_one():
    clean, poisoned = entry("Pay to 111.", age=9, key="account"), entry("Pay to 666.", key="account", taint="a page")

    assert rules.holder_of_key(poisoned, clean) is clean
