"""Tells a run that goes round in circles from one that makes progress."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator


class Loops(BaseModel):
    """When repetition ends a run.

    A repeat is a call that the run has already made, with the same result. For a write that has succeeded and is not
    `repeatable`, the result does not matter. The model is told after `warn` repeats in a row. After `stop` in a row,
    one of them twice, the run ends as `loop_detected`. A tool that fails in `failures` steps with no success between
    ends the run as `tool_unavailable`, or with `on_failures="ask"` puts a question to staff.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    warn: int = Field(default=1, ge=1)
    stop: int = Field(default=4, ge=2, le=1000)
    failures: int = Field(default=5, ge=1, le=1000)
    on_failures: Literal["end", "ask"] = "end"

    @model_validator(mode="after")
    def _warns_first(self) -> Self:
        if self.warn >= self.stop:
            raise ValueError("`stop` must be greater than `warn`")
        return self


@dataclass(frozen=True)
class Seen:
    """A finished call. `fingerprint` covers its tool, arguments and result."""

    step: int
    tool: str
    fingerprint: str
    error: str | None = None


@dataclass(frozen=True)
class Finding:
    """What `inspect` found: the tools concerned, and how many repeats or failing steps there were."""

    kind: Literal["repeating", "loop", "failing"]
    tools: str
    times: int


_BROKEN = ("timeout", "unavailable", "exception")
_FAILED = (*_BROKEN, "tool_error", "invalid_arguments", "unknown_tool", "check_failed")


def window(rules: Loops) -> int:
    """How many recent calls the rules look at."""
    return max(rules.stop * 4, rules.failures * 10, 50)


def inspect(recent: Sequence[Seen], rules: Loops) -> Finding | None:
    """Look for a failing tool, a loop or a repeat in the latest calls, which come oldest first."""
    if not recent:
        return None
    for tool in dict.fromkeys(seen.tool for seen in recent if seen.step == recent[-1].step):
        if (steps := _failing_steps(recent, tool)) >= rules.failures:
            return Finding("failing", tool, steps)
    repeats = _trailing_repeats(recent)
    tools = ", ".join(dict.fromkeys(seen.tool for seen in repeats))
    circling = len({seen.fingerprint for seen in repeats}) < len(repeats)
    if len(repeats) >= rules.stop and circling and not all(seen.error in _BROKEN for seen in repeats):
        return Finding("loop", tools, len(repeats))
    # One repeat straight after something new is a check on its result, such as a test after an edit.
    rechecking = len(repeats) == 1 and recent[-1].fingerprint != recent[-2].fingerprint
    if len(repeats) >= rules.warn and not rechecking:
        return Finding("repeating", tools, len(repeats))
    return None


def is_rejected_repeat(recent: Sequence[Seen]) -> bool:
    """Whether the latest call repeats one that succeeded, and a reviewer has rejected it."""
    *earlier, latest = recent
    has_succeeded = any(seen.fingerprint == latest.fingerprint and seen.error is None for seen in earlier)
    return has_succeeded and latest.error == "rejected"


def _trailing_repeats(recent: Sequence[Seen]) -> list[Seen]:
    known: set[str] = set()
    repeats: list[Seen] = []
    for seen in recent:
        if seen.fingerprint in known:
            repeats.append(seen)
        else:
            repeats = []
        known.add(seen.fingerprint)
    return repeats


def _failing_steps(recent: Sequence[Seen], tool: str) -> int:
    """Count the steps in which a tool has failed since its last success.

    A refusal counts only while nothing else succeeds: a test that fails between edits is no broken tool.
    """
    steps = set()
    progressed = False
    for seen in reversed(recent):
        if seen.tool != tool:
            progressed |= seen.error is None
        elif seen.error is None:
            break
        elif seen.error in _BROKEN or (seen.error in _FAILED and not progressed):
            steps.add(seen.step)
    return len(steps)
