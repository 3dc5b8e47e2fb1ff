"""Where a call stands."""

from datetime import UTC, datetime

import pytest

from stead.core.calls import Call, CallState, ToolKind, state_of
from stead.core.records import Decision, Review

NOW = datetime(2026, 1, 1, tzinfo=UTC)


def review(status, verdict=None):
    decision = verdict and Decision(verdict=verdict, at=NOW, via="api")
    times = {"created_at": NOW, "expires_at": NOW}
    return Review(id="rev", run_id="run", kind="call", status=status, summary="", why="", decision=decision, **times)


APPROVED = review("decided", "approve")

TABLE = [
    ({"result": []}, ToolKind.UNSERVED, None, "stopped", CallState.ANSWERED),
    ({"effect_id": "eff"}, ToolKind.UNSERVED, APPROVED, "stopped", CallState.STOPPED),
    ({"plan_step": 1}, ToolKind.WRITE, APPROVED, "", CallState.NEEDS_ARGUMENTS),
    ({"plan_step": 1, "begun": True}, ToolKind.WRITE, APPROVED, "", CallState.READY_TO_WRITE),
    ({}, ToolKind.UNSERVED, APPROVED, "", CallState.UNSERVED),
    ({}, ToolKind.WRITE, review("open"), "out_of_time", CallState.AWAITING_REVIEW),
    ({}, ToolKind.WRITE, review("expired"), "", CallState.REVIEW_LAPSED),
    ({}, ToolKind.READ, review("withdrawn"), "", CallState.REVIEW_LAPSED),
    ({}, ToolKind.RETIRED, review("decided", "reject"), "", CallState.REJECTED),
    ({"effect_id": "eff"}, ToolKind.WRITE, None, "out_of_time", CallState.IN_LEDGER),
    ({"effect_id": "eff"}, ToolKind.RETIRED, APPROVED, "", CallState.IN_LEDGER),
    ({"effect_id": "eff"}, ToolKind.BANNED, None, "", CallState.IN_LEDGER),
    ({"attempts": 1}, ToolKind.RETIRED, APPROVED, "pending", CallState.PENDING_READ),
    ({}, ToolKind.RUNTIME, review("decided", "answer"), "out_of_time", CallState.FOR_RUNTIME_TOOL),
    ({}, ToolKind.RETIRED, APPROVED, "", CallState.RETIRED),
    ({}, ToolKind.BANNED, None, "", CallState.BANNED),
    ({}, ToolKind.WRITE, APPROVED, "out_of_time", CallState.OUT_OF_TIME),
    ({}, ToolKind.WRITE, APPROVED, "paused", CallState.PAUSED),
    ({"plan_step": 1, "begun": True}, ToolKind.READ, None, "paused", CallState.PAUSED),
    ({}, ToolKind.RUNTIME, None, "paused", CallState.PAUSED),
    ({"began_at": NOW}, ToolKind.RUNTIME, None, "paused", CallState.FOR_RUNTIME_TOOL),
    ({"effect_id": "eff"}, ToolKind.WRITE, None, "paused", CallState.IN_LEDGER),
    ({"effect_id": "eff"}, ToolKind.WRITE, APPROVED, "needs_consent", CallState.AWAITING_CONSENT),
    ({}, ToolKind.READ, None, "out_of_time", CallState.READY_TO_READ),
    ({}, ToolKind.WRITE, None, "", CallState.READY_TO_WRITE),
]


@pytest.mark.parametrize(("fields", "kind", "its_review", "run_is", "expected"), TABLE)
def test_state_of(fields, kind, its_review, run_is, expected):
    call = Call("run", 1, 0, "toolu", "refund", "1", {}, **fields)
    flags = {"stopped": run_is == "stopped", "out_of_time": run_is == "out_of_time", "is_pending": run_is == "pending"}
    flags["needs_consent"] = run_is == "needs_consent"

    assert state_of(call, kind, its_review, paused=run_is == "paused", **flags) is expected


def test_table_covers_every_state():
    assert {row[-1] for row in TABLE} == set(CallState)
