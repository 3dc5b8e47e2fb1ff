"""The retail benchmark's judge, which has to be able to fail. The records are model-written."""

import pytest

from benchmarks.retail import judge
from benchmarks.retail.backend import Receipt
from benchmarks.retail.people import Story

ARGUMENTS = {"order_id": "#1"}
TASK = {"upstream_variant_bug": False, "actions": [{"name": "cancel", "arguments": ARGUMENTS, "result": {"due": 1.5}}]}
RECEIPT = Receipt("key", "cancel", ARGUMENTS, {"result": {"due": 1.5}})


@pytest.mark.parametrize(
    ("found", "paths"),
    [
        ({"paid": [0.21], "reason": None}, []),
        ({"paid": [0.22], "reason": None}, [".paid.0"]),
        ({"paid": [0.21, 0.21], "reason": None}, [".paid.1"]),
        ({"paid": [0.21]}, [".reason"]),
    ],
)
def test_only_float_noise_is_overlooked(found, paths):
    assert list(judge.differences(found, {"paid": [0.20999999999999375], "reason": None})) == paths


def test_upstream_bug_excuses_only_an_items_price_and_options_in_a_flagged_task():
    paths = ["db.items.0.price", "db.items.0.options.color", "db.items.0.item_id", "db.payment_history.1.amount"]

    assert [judge.excused({"upstream_variant_bug": True}, path) for path in paths] == [True, True, False, False]
    assert not judge.excused(TASK, paths[0])


@pytest.mark.parametrize(
    ("changed", "receipts", "problems"),
    [
        ({}, 1, []),
        ({}, 0, ["the shop did not get each write once"]),
        ({}, 2, ["the shop did not get each write once"]),
        ({"review_id": None}, 1, ["call 1 was not approved"]),
        ({"text": '{"due": 2}'}, 1, ["call 1 differs at result.due"]),
        ({"arguments": {}}, 1, ["the calls are not the ground truth's"]),
    ],
)
def test_lost_repeated_unapproved_or_altered_write_is_reported(changed, receipts, problems):
    call = {"tool": "cancel", "arguments": ARGUMENTS, "review_id": "rev", "error": None, "text": '{"due": 1.5}'}
    audit = {"calls": [call | changed], "reviews": [{"id": "rev", "decision": {"verdict": "approve"}}]}

    assert list(judge.departures(Story(TASK, [audit]), [RECEIPT] * receipts, {"cancel"})) == problems
