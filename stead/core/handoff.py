"""The handoff that an unfinished run leaves, written from the record."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from stead.core.records import Effect, Ending, Handoff, Reason, Review
from stead.core.text import clip, signature

_LINES = 12
_UNFINISHED = ("accepted", "partial", "unknown")

_NEEDED: dict[Reason | None, str] = {
    "blocked": "Read the agent's account, and take over or send it the missing information.",
    "budget_exhausted": "Finish by hand, or send a message to go on with a fresh budget.",
    "loop_detected": "Say what to try instead, or finish by hand.",
    "tool_unavailable": "Repair the tool and send a message to go on, or finish by hand.",
    "verification_failed": "Check the answer yourself before anyone relies on it.",
    "outcome_unknown": "Check the outside system for each uncertain write, and for a duplicate of it.",
}


@dataclass(frozen=True)
class Tried:
    tool: str
    error: str | None
    """The call and what went wrong with it."""


def write_handoff(
    ending: Ending,
    account: str | None,
    calls: Sequence[Tried],
    effects: Sequence[Effect],
    unanswered: Sequence[Review],
    *,
    can_go_on: bool = True,
) -> Handoff:
    undecided = " ".join(f"Undecided ({review.id}): {clip(review.summary, 300)}" for review in unanswered[:3])
    return Handoff(
        summary=ending.detail or f"The run ended: {ending.reason}.",
        account=account,
        tried=_latest(_count_repeats([call.tool for call in calls])),
        failed=_latest(_count_repeats([call.error for call in calls if call.error])),
        changed=_latest([signature(effect.tool, effect.arguments) for effect in effects if effect.outcome == "done"]),
        unfinished=[_unfinished_line(effect) for effect in effects if effect.outcome in _UNFINISHED],
        decision_needed=undecided or _decision_needed(ending, effects, can_go_on),
    )


def _decision_needed(ending: Ending, effects: Sequence[Effect], can_go_on: bool) -> str:
    if ending.reason != "outcome_unknown" and any(effect.outcome == "accepted" for effect in effects):
        return "Let the accepted writes finish, or stop them at their targets, before anyone repeats them by hand."
    if not can_go_on and ending.reason != "outcome_unknown":
        return "A gateway's call cannot be resumed. If it is still needed, its caller has to make it again."
    if ending.reason in _NEEDED:
        return _NEEDED[ending.reason]
    if any(effect.outcome not in ("failed", "undone") for effect in effects):
        return "Decide whether to go on, and whether to undo the changes."
    return "Decide whether to go on."


def _unfinished_line(effect: Effect) -> str:
    detail = clip(effect.detail or "no detail", 200)
    return f"{signature(effect.tool, effect.arguments)} is {effect.outcome}: {detail}"


def _count_repeats(lines: list[str]) -> list[str]:
    return [line if count == 1 else f"{line} ({count} times)" for line, count in Counter(lines).items()]


def _latest(lines: list[str]) -> list[str]:
    if len(lines) <= _LINES:
        return lines
    return [f"… {len(lines) - _LINES} earlier ones", *lines[-_LINES:]]
