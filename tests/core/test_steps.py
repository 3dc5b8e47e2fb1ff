"""What a run does next, and how its progress is stored."""

import pytest

from stead.core.progress import Progress
from stead.core.steps import Step, next_step

OPENED = {"frozen": True, "screened": True, "step": 2}

RELEASED = {
    "prompt": "abc", "frozen": True, "screened": True, "step": 7, "observed": 6, "first_message": 3, "next_message": 9,
    "thinking_from": 4, "files_from": 2, "measured_messages": 8, "measured_tokens": 900, "reply_tokens": 16384,
    "failures": 1, "discards": 2, "corrections": 1, "overflows": 1, "failed_plans": 2, "failed_answers": 1,
    "answer": {"text": "Hi.", "output": {"a": 1}, "stage": "critic"}, "must_compact": True, "warned": True,
    "inspected_from": 5, "reservation": "reservation_1", "reserved_on": "2026-12-01", "waits": 3, "asks_for_time": True,
    "seconds_told": 60.0, "exhausted": "usd", "account": "I tried.", "speakers": ["key_1"],
    "untrusted_answers": ["rev_1"], "review_id": "rev_2",
}  # fmt: skip
"""Every field that the first release stored, none at its default."""


def answer(stage):
    return OPENED | {"answer": {"text": "Hi.", "output": "Hi.", "stage": stage}}


TABLE = [
    (OPENED, {"stopped": True}, Step.REPORT_STOP),
    (OPENED | {"step": 0, "reservation": "r"}, {"stopped": True}, Step.REPORT_STOP),
    ({"step": 1}, {"is_gateway_call": True, "stopped": True}, Step.REPORT_STOP),
    ({"step": 1}, {"is_gateway_call": True, "paused": True}, Step.GATEWAY_CALL),
    (OPENED | {"step": 3}, {}, Step.REPORT_STEP),
    ({"step": 9}, {"review": "open"}, Step.REPORT_STEP),
    (OPENED | {"step": 1}, {}, Step.RECORD_BEHIND),
    (OPENED | {"reservation": "r"}, {"review": "open"}, Step.CLOSE_RESERVATION),
    (OPENED, {"review": "open"}, Step.WAIT_FOR_REVIEW),
    (OPENED, {"review": "decided"}, Step.RESUME_AFTER_REVIEW),
    (OPENED, {"review": "expired"}, Step.STOP_UNDECIDED),
    (OPENED, {"review": "withdrawn"}, Step.STOP_UNDECIDED),
    (OPENED | {"step": 3}, {"paused": True}, Step.REPORT_STEP),
    (answer("critic"), {"paused": True}, Step.WAIT_FOR_UNPAUSE),
    ({"step": 2}, {"paused": True}, Step.WAIT_FOR_UNPAUSE),
    ({"step": 2}, {"unlisted": True, "review": "open"}, Step.WAIT_FOR_REVIEW),
    ({"step": 2}, {"unlisted": True}, Step.LIST_TOOLS),
    ({"step": 2}, {}, Step.FREEZE_PROMPT),
    ({"step": 2, "screened": True}, {}, Step.FREEZE_PROMPT),
    ({"step": 2, "frozen": True}, {}, Step.SCREEN_GOAL),
    (answer("check"), {}, Step.CHECK_ANSWER),
    (answer("critic"), {}, Step.ASK_CRITIC),
    (answer("filter"), {}, Step.FILTER_ANSWER),
    (OPENED, {}, Step.ASK_MODEL),
]


@pytest.mark.parametrize(("stored", "facts", "expected"), TABLE)
def test_next_step_when_the_workflow_asks_for_the_third(stored, facts, expected):
    progress = Progress.model_validate(stored)

    assert next_step(progress, **{"wanted": 3, "stopped": False, "review": None, **facts}) is expected


def test_table_covers_every_step():
    assert {expected for _, _, expected in TABLE} == set(Step)


def test_progress_is_stored_flat_with_every_field_of_the_first_release():
    assert Progress.model_validate(RELEASED).model_dump(mode="json").items() >= RELEASED.items()


def test_no_two_parts_of_progress_share_a_name():
    parts = [value for _, value in Progress() if hasattr(value, "model_dump")]
    names = [*Progress.model_fields, *(name for part in parts for name in type(part).model_fields)]

    assert len(names) == len(set(names))
