"""A tool call that the model asked for, and the states that it passes through."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto
from typing import Any

from pydantic import SkipValidation

from stead.core import blocks
from stead.core.messages import Block
from stead.core.records import Review
from stead.core.tool_names import ASK_USER

ANSWER_FOLLOWS = "The user has answered. Their words follow the results."
ANSWER_HEADING = re.compile(r"\[Stead\] The user's answer to .* follows\.")
_COMMENT_HEADING = re.compile(r"\[Stead\] The reviewer's comment on .* follows\.")


@dataclass
class Call:
    """A call's record. `state_of` says where it stands."""

    # What the model asked for.
    run_id: str
    step: int
    index: int
    tool_use_id: str
    tool: str
    version: str
    arguments: dict[str, Any]
    read: bool = False
    reasoning: str | None = None
    taint: str | None = None
    """The run's taint when the model chose these arguments. What it reads afterwards cannot have shaped them."""

    # The gate.
    gated: bool = False
    """Whether it has been judged, and its review opened if it needs one."""
    review_id: str | None = None
    edited: bool = False
    """A reviewer's arguments have replaced the model's."""

    # The work: a write's is in the ledger, a sub-agent's in its own run, and any other's here.
    began_at: datetime | None = None
    effect_id: str | None = None
    child_id: str | None = None
    attempts: int = 0
    worker: str | None = None
    """Who began the latest attempt and has not yet said how it went."""
    deadline: datetime | None = None

    # The result.
    result: SkipValidation[list[Block] | None] = None
    error: str | None = None
    partial: bool = False
    """The tool did only part of its work."""
    gist: str | None = None
    """The start of the result, redacted."""
    fingerprint: str | None = None
    """What loop detection compares. While the call waits for a review, its fingerprint in the ledger."""

    # For a part: a call that a runtime tool makes on the model's behalf, as a plan makes its steps.
    plan_step: int | None = None
    """Its number among the parts. The transcript holds only the runtime tool's own call."""
    needs: list[int] = field(default_factory=list)
    """The numbers of the parts whose results its arguments refer to."""
    begun: bool = False
    """It has been given its final arguments."""
    value: str | None = None
    """Its whole result, for later parts to refer to. A gateway's call has it too, for the caller."""

    @property
    def is_part(self) -> bool:
        return self.plan_step is not None

    @property
    def fell_short(self) -> bool:
        return self.error is not None or self.partial


class ToolKind(Enum):
    """What a call's tool is, on the worker that has the call."""

    RUNTIME = auto()
    READ = auto()
    """A `read` or `local` tool. It can be run again, so it is not in the ledger."""
    WRITE = auto()
    BANNED = auto()
    """It has taken workers down in this run."""
    RETIRED = auto()
    """The agent no longer has this version of it."""
    UNSERVED = auto()
    """This worker does not serve the agent, or has not reached its tool servers."""


class CallState(Enum):
    ANSWERED = auto()
    STOPPED = auto()
    NEEDS_ARGUMENTS = auto()
    """A part whose turn has come."""
    UNSERVED = auto()
    AWAITING_REVIEW = auto()
    REVIEW_LAPSED = auto()
    REJECTED = auto()
    IN_LEDGER = auto()
    """Its intent is recorded, so the ledger sees it through, whatever has been deployed since."""
    PENDING_READ = auto()
    """It has returned `Pending`, so it is not run again."""
    FOR_RUNTIME_TOOL = auto()
    RETIRED = auto()
    BANNED = auto()
    OUT_OF_TIME = auto()
    PAUSED = auto()
    """It would begin now, but its tool or its agent is paused."""
    AWAITING_CONSENT = auto()
    """Its server has turned an attempt away until the run's user signs in."""
    READY_TO_READ = auto()
    READY_TO_WRITE = auto()


_BY_KIND = {
    ToolKind.RUNTIME: CallState.FOR_RUNTIME_TOOL,
    ToolKind.RETIRED: CallState.RETIRED,
    ToolKind.BANNED: CallState.BANNED,
    ToolKind.READ: CallState.READY_TO_READ,
    ToolKind.WRITE: CallState.READY_TO_WRITE,
}


def state_of(
    call: Call,
    kind: ToolKind,
    review: Review | None,
    *,
    stopped: bool,
    out_of_time: bool,
    is_pending: bool = False,
    paused: bool = False,
    needs_consent: bool = False,
) -> CallState:
    """Where a call stands. `stopped` and `out_of_time` are said of its run."""
    if call.result is not None:
        return CallState.ANSWERED
    if stopped:
        return CallState.STOPPED
    if call.is_part and not call.begun:
        return CallState.NEEDS_ARGUMENTS
    if kind is ToolKind.UNSERVED:
        return CallState.UNSERVED
    if review:
        if review.status == "open":
            return CallState.AWAITING_REVIEW
        if review.decision is None:
            return CallState.REVIEW_LAPSED
        if review.decision.verdict == "reject":
            return CallState.REJECTED
    if needs_consent:
        return CallState.AWAITING_CONSENT
    if call.effect_id:
        return CallState.IN_LEDGER
    if is_pending:
        return CallState.PENDING_READ
    if kind is ToolKind.WRITE and out_of_time:
        return CallState.OUT_OF_TIME
    would_begin = kind in (ToolKind.READ, ToolKind.WRITE) or (kind is ToolKind.RUNTIME and call.began_at is None)
    if paused and would_begin:
        return CallState.PAUSED
    return _BY_KIND[kind]


def needed_indexes(call: Call, step: Sequence[Call]) -> list[int]:
    """The indexes of the calls whose results this one's arguments come from."""
    return [other.index for other in step if other.plan_step in call.needs]


def result_blocks(step: Sequence[Call]) -> list[Block]:
    """A step's results, and then what people have said about them.

    Models are taught to distrust what a result asks of them, so people's words stand outside, in blocks of their own.
    """
    results: list[Block] = []
    words: list[Block] = []
    for call in step:
        if call.is_part:
            continue
        content, comments = split_comments(call.result)
        if call.tool == ASK_USER and call.error is None:
            words += [blocks.notice(f"The user's answer to {_in_words(call)} follows."), *content]
            content = [blocks.text(ANSWER_FOLLOWS)]
        results.append(blocks.tool_result(call.tool_use_id, content, is_error=call.error is not None))
        words += comments
    return [*results, *words]


def comment_blocks(call: Call, comment: str) -> list[Block]:
    """A reviewer's comment, as it is stored at the end of a call's result.

    They are plain text blocks, which a worker of an older release can send as they are.
    """
    return [blocks.notice(f"The reviewer's comment on {_in_words(call)} follows."), blocks.text(comment)]


def split_comments(result: list[Block] | None) -> tuple[list[Block], list[Block]]:
    """A stored result without the reviewers' comments at its end, and those comments."""
    result = result or []
    end = len(result)
    while end > 2 and _COMMENT_HEADING.fullmatch(blocks.said([result[end - 2]])):
        end -= 2
    return result[:end], result[end:]


def comments_on(call: Call) -> list[str]:
    """What reviewers wrote about a call that has its result."""
    _, comments = split_comments(call.result)
    return blocks.texts(comments[1::2])


def error_message(call: Call) -> str:
    """The message of a call's error, without Stead's advice to the model."""
    texts = blocks.texts(call.result or ())
    error: dict[str, str] = json.loads(texts[0])
    if "message" in error:
        return error["message"]
    return blocks.unfenced(texts[1])


def _in_words(call: Call) -> str:
    if call.is_part:
        return f"step {call.plan_step} ({call.tool})"
    return f"call {call.index + 1} ({call.tool})"


def result_text(result: list[Block] | None) -> str:
    """The tool's own words in a result, without their fence or Stead's notice."""
    return blocks.unfenced(blocks.said((result or [])[:1]))
