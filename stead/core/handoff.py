"""The handoff that an unfinished run leaves, written from the record."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from stead.core.records import Effect, Ending, Handoff, Reason, Review
from stead.core.text import clip, signature

_LINES = 12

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
    ending: Ending, account: str | None, calls: Sequence[Tried], effects: Sequence[Effect], unanswered: Sequence[Review]
) -> Handoff:
    needed = " ".join(f"Undecided ({review.id}): {clip(review.summary, 300)}" for review in unanswered[:3])
    changed = any(effect.outcome not in ("failed", "undone") for effect in effects)
    undo = ", and whether to undo the changes" if changed else ""
    return Handoff(
        summary=ending.detail or f"The run ended: {ending.reason}.",
        account=account,
        tried=_few(_counted([call.tool for call in calls])),
        failed=_few(_counted([call.error for call in calls if call.error])),
        changed=_few([signature(e.tool, e.arguments) for e in effects if e.outcome == "done"]),
        unfinished=[
            f"{signature(e.tool, e.arguments)} is {e.outcome}: {clip(e.detail or 'no detail', 200)}"
            for e in effects
            if e.outcome in ("partial", "unknown")
        ],
        decision_needed=needed or _NEEDED.get(ending.reason, f"Decide whether to go on{undo}."),
    )


def _counted(lines: list[str]) -> list[str]:
    return [line if count == 1 else f"{line} ({count} times)" for line, count in Counter(lines).items()]


def _few(lines: list[str]) -> list[str]:
    return lines if len(lines) <= _LINES else [f"… {len(lines) - _LINES} earlier ones", *lines[-_LINES:]]
