from datetime import UTC, datetime, timedelta
from uuid import UUID

import pytest

from stead import Context, Pending, SteadError
from stead.core.callbacks import Expected, answer_of, recipients, signature
from stead.core.errors import Conflict

PAID = answer_of({"paid": 5, "to": "ann"}, None, "key", None)
RETURNED = answer_of(None, "Returned.", "key", None)


def write(state, answer=None):
    fingerprint = answer.fingerprint if answer else None
    return Expected("id", "run", 1, "pay", "a", "b", state, datetime.now(UTC), effect_id="eff", fingerprint=fingerprint)


def read(state, answer=None):
    expected = write(state, answer)
    expected.effect_id = None
    return expected


@pytest.mark.parametrize(
    ("calls", "answer", "settled"),
    [
        ([write("listening"), read("listening")], PAID, [0, 1]),
        ([write("closed", PAID)], PAID, []),
        ([write("answered", RETURNED)], RETURNED, []),
        ([write("overdue")], PAID, [0]),
        ([write("overdue"), write("listening")], PAID, [1]),
        ([write("closed", PAID), write("listening")], PAID, [1]),
        ([write("closed", RETURNED), write("listening")], PAID, [1]),
        ([write("closed", RETURNED), write("listening")], RETURNED, []),
        ([read("closed", RETURNED), read("listening")], RETURNED, [1]),
    ],
)
def test_callback_settles_the_calls_that_still_expect_it(calls, answer, settled):
    assert list(map(id, recipients(calls, answer))) == [id(calls[place]) for place in settled]


@pytest.mark.parametrize("calls", [[write("closed", PAID)], [write("answered", PAID)], [read("closed")]])
def test_different_callback_for_a_settled_call_is_a_conflict(calls):
    with pytest.raises(Conflict):
        recipients(calls, RETURNED)


def test_order_of_fields_does_not_make_a_callback_different_and_an_error_is_no_result():
    assert answer_of({"to": "ann", "paid": 5}, None, "url", None).fingerprint == PAID.fingerprint
    assert answer_of("Returned.", None, "key", None).fingerprint != RETURNED.fingerprint


def test_url_is_signed_for_one_call_of_one_tenant():
    signed = [("secret", "acme", "k"), ("other", "acme", "k"), ("secret", "acm", "ek"), ("secret", "acme", "l")]

    assert len({signature(*each) for each in signed}) == 4


@pytest.mark.parametrize(
    "options", [{"key": ""}, {"key": "a\n"}, {"key": "k" * 256}, {"timeout": 0}, {"timeout": None}, {"poll": "5"}]
)
def test_bad_pending_is_refused_where_it_is_made(options):
    with pytest.raises(ValueError, match="Pending: "):
        Pending(**options)


def test_key_may_be_a_targets_own_id():
    assert [Pending(key, timedelta(hours=1)).key for key in (17, UUID(int=0))] == ["17", str(UUID(int=0))]


def test_missing_public_url_is_named():
    with pytest.raises(SteadError, match="STEAD_PUBLIC_URL"):
        _ = Context(run_id="run", tenant="default").callback_url
