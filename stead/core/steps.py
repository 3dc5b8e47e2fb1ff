"""What a run does next, when its workflow asks for a step."""

from enum import Enum, auto

from stead.core.progress import Progress
from stead.core.records import ReviewStatus


class Step(Enum):
    REPORT_STOP = auto()
    """The run has stopped or ended."""
    GATEWAY_CALL = auto()
    """The run is a gateway's call, so it has no model to ask."""
    REPORT_STEP = auto()
    """The step is on record already, so a retry or a reset never asks twice."""
    RECORD_BEHIND = auto()
    """The record lacks a step that the workflow has seen."""
    CLOSE_RESERVATION = auto()
    """An earlier attempt reserved a model call, and never said how it went."""
    WAIT_FOR_REVIEW = auto()
    STOP_UNDECIDED = auto()
    RESUME_AFTER_REVIEW = auto()
    WAIT_FOR_UNPAUSE = auto()
    LIST_TOOLS = auto()
    """Some of its tools depend on who its user is."""
    FREEZE_PROMPT = auto()
    SCREEN_GOAL = auto()
    CHECK_ANSWER = auto()
    ASK_CRITIC = auto()
    FILTER_ANSWER = auto()
    ASK_MODEL = auto()


_AFTER_REVIEW: dict[ReviewStatus, Step] = {
    "open": Step.WAIT_FOR_REVIEW,
    "decided": Step.RESUME_AFTER_REVIEW,
    "expired": Step.STOP_UNDECIDED,
    "withdrawn": Step.STOP_UNDECIDED,
}
_FOR_AN_ANSWER = {"check": Step.CHECK_ANSWER, "critic": Step.ASK_CRITIC, "filter": Step.FILTER_ANSWER}


def next_step(
    progress: Progress,
    *,
    wanted: int,
    stopped: bool,
    review: ReviewStatus | None,
    paused: bool = False,
    is_gateway_call: bool = False,
    unlisted: bool = False,
) -> Step:
    """What to do so that step `wanted` is recorded. `review` is the status of the one that holds the run up."""
    if stopped:
        return Step.REPORT_STOP
    if is_gateway_call:
        return Step.GATEWAY_CALL
    if progress.step >= wanted:
        return Step.REPORT_STEP
    if progress.step < wanted - 1:
        return Step.RECORD_BEHIND
    if progress.spending.reservation:
        return Step.CLOSE_RESERVATION
    if review:
        return _AFTER_REVIEW[review]
    if paused:
        return Step.WAIT_FOR_UNPAUSE
    if unlisted:
        return Step.LIST_TOOLS
    if not progress.opening.frozen:
        return Step.FREEZE_PROMPT
    if not progress.opening.screened:
        return Step.SCREEN_GOAL
    if progress.verification.answer:
        return _FOR_AN_ANSWER[progress.verification.answer.stage]
    return Step.ASK_MODEL
