"""The ledger's rules."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stead.core.ledger import KEY_LIFETIME, MAX_ATTEMPTS, Entry, Move, lends_key, next_move

NOW = datetime(2030, 1, 1, tzinfo=UTC)
SOON, PAST = NOW + timedelta(seconds=1), NOW - timedelta(seconds=1)
FLAGS = ("holder_alive", "idempotent", "can_reconcile", "stopping")


def entry(key_created_at=NOW, **fields):
    return Entry("eff", "run", 1, "send", "1", {}, "print", "key", key_created_at, **fields)


@pytest.mark.parametrize(
    ("fields", "flags", "move"),
    [
        ({}, "", Move.ATTEMPT),
        ({}, "stopping", Move.FAIL),
        ({}, "paused", Move.PAUSE),
        ({}, "paused stopping", Move.FAIL),
        ({"attempts": 1}, "paused idempotent", Move.PAUSE),
        ({"attempts": 1}, "paused idempotent stopping", Move.ASK),
        ({"attempts": 1, "deadline": PAST}, "paused can_reconcile", Move.RECONCILE),
        ({"attempts": 1, "harmless": [1]}, "", Move.ATTEMPT),
        ({"attempts": 1, "harmless": [1], "refused": True}, "idempotent", Move.FAIL),
        ({"attempts": 3, "harmless": [1, 2, 3]}, "", Move.FAIL),
        ({"attempts": 1, "worker": "w", "deadline": SOON}, "holder_alive idempotent", Move.WAIT),
        ({"attempts": 1, "worker": "w", "deadline": PAST}, "holder_alive", Move.ASK),
        ({"attempts": 1, "worker": "w", "deadline": SOON}, "", Move.ASK),
        ({"attempts": 1, "worker": "w", "deadline": SOON}, "idempotent", Move.ATTEMPT),
        ({"attempts": 1}, "idempotent stopping", Move.ATTEMPT),
        ({"attempts": 1, "key_created_at": NOW - KEY_LIFETIME}, "idempotent", Move.ASK),
        ({"attempts": 2, "harmless": [2], "refused": True}, "idempotent", Move.ASK),
        ({"attempts": 3}, "idempotent", Move.ASK),
        ({"attempts": 3, "deadline": PAST}, "idempotent can_reconcile", Move.RECONCILE),
        ({"attempts": 1, "deadline": SOON}, "can_reconcile", Move.WAIT),
        ({"attempts": 1, "deadline": PAST}, "can_reconcile", Move.RECONCILE),
        ({"attempts": 1, "harmless": [1], "refused": True, "inherited_doubt": True}, "idempotent", Move.ASK),
    ],
)
def test_next_move(fields, flags, move):
    assert next_move(entry(**fields), NOW, **{flag: flag in flags.split() for flag in (*FLAGS, "paused")}) is move


@given(
    harmless=st.lists(st.booleans(), max_size=MAX_ATTEMPTS),
    flags=st.fixed_dictionaries(dict.fromkeys(FLAGS, st.booleans())),
    refused=st.booleans(),
    deadline=st.sampled_from([SOON, PAST]),
    worker=st.sampled_from([None, "w"]),
)
def test_write_in_doubt_never_fails_and_is_repeated_only_under_a_key(harmless, flags, refused, deadline, worker):
    numbers = [number for number, did_nothing in enumerate(harmless, 1) if did_nothing]
    pending = entry(attempts=len(harmless), harmless=numbers, refused=refused, deadline=deadline, worker=worker)

    move = next_move(pending, NOW, **flags)

    assert move is not Move.ATTEMPT or len(harmless) < MAX_ATTEMPTS
    if all(harmless):
        assert move not in (Move.ASK, Move.RECONCILE)
    else:
        assert move is not Move.FAIL
        assert move is not Move.ATTEMPT or flags["idempotent"]


@pytest.mark.parametrize(
    ("fields", "lends"),
    [
        ({"outcome": "unknown"}, True),
        ({"outcome": "failed"}, True),
        ({"outcome": "failed", "harmless": [1]}, False),
        ({"outcome": "unknown", "key_created_at": NOW - KEY_LIFETIME}, False),
        ({"outcome": "done"}, False),
        ({"outcome": "partial"}, False),
        ({"outcome": "undone"}, False),
    ],
)
def test_key_is_lent_only_while_the_write_is_unconfirmed(fields, lends):
    assert lends_key(entry(attempts=1, **fields), NOW) is lends
