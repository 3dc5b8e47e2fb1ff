"""The events of a run's trace.

Every field that can hold text says whose text it is. `FreeText` is redacted before it is stored, and `Name` is not.
A field that says neither is refused where it is declared.
"""

from dataclasses import dataclass, fields
from enum import Enum, auto
from typing import Annotated, Any, ClassVar, Literal, TypeVar, dataclass_transform, get_args, get_origin

from stead.core.records import Outcome, Reason, ReviewKind, Status, Verdict

T = TypeVar("T")


class _Origin(Enum):
    ANYONE = auto()
    STEAD = auto()


FreeText = Annotated[T, _Origin.ANYONE]
"""Words or data from a user, a tool or a model."""
Name = Annotated[T, _Origin.STEAD]
"""An id, a name or a count of Stead's own, which a pattern for personal data must not touch."""

Counts = dict[str, int | str]
"""Tokens and money, with the fields of a run's `usage`."""


@dataclass_transform(frozen_default=True, kw_only_default=True)
class EventData:
    """What one event says. A subclass is a frozen dataclass, and gives its `type` as a class argument."""

    TYPES: ClassVar[dict[str, type["EventData"]]] = {}
    type_name: ClassVar[str]
    free_text: ClassVar[tuple[str, ...]]
    _optional: ClassVar[frozenset[str]]

    def __init_subclass__(cls, type: str | None = None) -> None:
        declared = fields(dataclass(frozen=True, kw_only=True)(cls))  # type: ignore[arg-type]
        for field in declared:
            if _may_hold_text(field.type) and get_origin(field.type) is not Annotated:
                raise TypeError(f"{cls.__name__}.{field.name} can hold text. Mark it as FreeText[...] or Name[...].")
        cls.free_text = tuple(field.name for field in declared if _Origin.ANYONE in get_args(field.type))
        cls._optional = frozenset(field.name for field in declared if field.default is None)
        if type:
            cls.type_name = type
            cls.TYPES[type] = cls

    def to_json(self) -> dict[str, Any]:
        """Its fields as they are stored. An optional one that is None is left out."""
        return {name: value for name, value in vars(self).items() if value is not None or name not in self._optional}


def _may_hold_text(annotation: Any) -> bool:
    if get_origin(annotation) is Literal:
        return False
    if parts := get_args(annotation):
        return any(map(_may_hold_text, parts))
    return annotation not in (int, float, bool, type(None))


class RunStarted(EventData, type="run_started"):
    """The run has frozen its prompt."""

    agent: Name[str]
    version: Name[str]
    model: Name[str]


class RunEnded(EventData, type="run_ended"):
    """The run has ended. It comes again if a late write escalates the run."""

    status: Status
    reason: Reason | None
    detail: FreeText[str | None]
    usage: Name[Counts]


class MessageSent(EventData, type="message"):
    """The user or the agent said something to the other."""

    role: Literal["user", "assistant"]
    text: FreeText[str]
    review_id: Name[str | None] = None


class _ModelCall(EventData):
    step: int
    requested: Name[str]
    seconds: float
    provider: Name[str | None] = None
    request_id: Name[str | None] = None


class ModelReplied(_ModelCall, type="model_reply"):
    """The model replied."""

    response_id: Name[str | None]
    purpose: Name[str]
    model: Name[str | None]
    stop_reason: Name[str]
    text: FreeText[str]
    usage: Name[Counts]
    calls: int = 0
    warnings: Name[tuple[str, ...]] = ()


class ModelFailed(_ModelCall, type="model_failed"):
    """A call to the model gave no reply."""

    kind: Name[str]
    error: FreeText[str]


class ModelFallback(EventData, type="model_fallback"):
    """The run moved to another of its agent's models."""

    step: int
    from_model: Name[str]
    to_model: Name[str]
    why: FreeText[str]


class ModelInterrupted(EventData, type="model_interrupted"):
    """A call to the model broke off, and was charged its reservation."""

    charged: Name[Counts]


class _AboutACall(EventData):
    step: int
    index: int
    tool: Name[str]


class ToolCalled(_AboutACall, type="tool_call"):
    """The model asked for a call."""

    version: Name[str]
    arguments: FreeText[dict[str, Any]]


class ToolAnswered(_AboutACall, type="tool_result"):
    """A call got its result, or its error."""

    error: FreeText[str | None]
    result: FreeText[str | None] = None


class ApprovalWaived(_AboutACall, type="approval_waived"):
    """A call ran that would have asked, had its tool's author not said otherwise."""

    why: FreeText[str]


class TargetsVouched(_AboutACall, type="targets_vouched"):
    """A call of a tainted run did not ask, because its targets, links and addresses were all vouched for."""

    values: FreeText[list[dict[str, str]]]


class RepeatHeld(_AboutACall, type="repeat_held"):
    """A repeated write did not run, and got the first one's result."""

    effect_id: Name[str]


class _AboutAWrite(EventData):
    effect_id: Name[str]
    step: int
    tool: Name[str]


class AttemptBegun(_AboutAWrite, type="attempt"):
    """An attempt at a write began."""

    number: int


class EffectSettled(_AboutAWrite, type="effect"):
    """The ledger has a write's outcome."""

    outcome: Outcome
    detail: FreeText[str | None]


class UndoSettled(_AboutAWrite, type="undo"):
    """The ledger has the outcome of undoing a write."""

    outcome: Outcome
    detail: FreeText[str | None]


class ReviewOpened(EventData, type="review_opened"):
    """A review of the run, or of a sub-agent, opened."""

    review_id: Name[str]
    kind: ReviewKind
    summary: FreeText[str]
    why: FreeText[str]


class ReviewApproved(EventData, type="review_approved"):
    """Someone approved a review that stays open, because it needs `count` approvals and has only `approvals`."""

    review_id: Name[str]
    approvals: int
    count: int
    revision: int
    arguments: FreeText[dict[str, Any] | None]
    text: FreeText[str | None]
    by: FreeText[str | None]
    key_id: Name[str | None]


class ReviewReminded(EventData, type="review_reminder"):
    """A review is still open at its `remind_at`. From now on the group `escalate_to` may decide it too."""

    review_id: Name[str]
    escalate_to: Name[str | None]


class ReviewDecided(EventData, type="review_decided"):
    """A review was decided."""

    review_id: Name[str]
    verdict: Verdict
    arguments: FreeText[dict[str, Any] | None]
    text: FreeText[str | None]
    stop: bool
    by: FreeText[str | None]
    via: Name[str]
    key_id: Name[str | None]


class ReviewExpired(EventData, type="review_expired"):
    """Nobody decided a review in time."""

    review_id: Name[str]


class ReviewWithdrawn(EventData, type="review_withdrawn"):
    """A review was closed because its run stopped."""

    review_id: Name[str]


class WaitOpened(EventData, type="wait_opened"):
    """The run, or a sub-agent, began to wait for something other than a person."""

    wait_id: Name[str]
    kind: Name[str]
    summary: FreeText[str]
    until: Name[str]


class WaitClosed(EventData, type="wait_closed"):
    """Such a wait is over."""

    wait_id: Name[str]
    kind: Name[str]
    how: Literal["settled", "timed_out", "withdrawn"]


class CallbackReceived(EventData, type="callback"):
    """A pending call of the run, or of a sub-agent, got its answer."""

    step: int
    tool: Name[str]
    failed: bool
    via: Literal["key", "url", "poll"]
    key_id: Name[str | None]


class SignalRefused(EventData, type="signal_refused"):
    """A `decide` signal settled nothing."""

    review_id: Name[str | None]
    why: FreeText[str]


class Tainted(EventData, type="tainted"):
    """The run read untrusted content for the first time."""

    source: FreeText[str]


class LoopWarned(EventData, type="loop_warning"):
    """The model was told that it repeats itself."""

    step: int
    tools: Name[str]


class ToolsWithheld(EventData, type="tools_withheld"):
    """The run goes on without an MCP server's tools, which could not be listed for its user."""

    server: Name[str]
    why: FreeText[str]


class Compacted(EventData, type="compacted"):
    """So many messages were replaced by a summary."""

    step: int
    messages: int


class FileAbridged(EventData, type="file_abridged"):
    """A file was too long to show as it is. The model got its text, in parts if need be, or else nothing."""

    step: int
    file: FreeText[str]
    why: Name[str]
    shown: Literal["text", "nothing"]


class AnswerRefused(EventData, type="answer_refused"):
    """An answer failed its check."""

    step: int
    why: FreeText[str]


class Recalled(EventData, type="recalled"):
    """The model was shown these memories: at the start, or at a step."""

    step: int | None = None
    memories: Name[list[str]]


class ChildStarted(EventData, type="child_started"):
    """A sub-agent's run began."""

    step: int
    index: int
    run_id: Name[str]
    agent: Name[str]


class Forked(EventData, type="forked"):
    """This run is a fork of another."""

    run_id: Name[str]
    step: int
    by: FreeText[str]


class Resumed(EventData, type="resumed"):
    """This run goes on from one that ended unresolved."""

    run_id: Name[str]
    by: FreeText[str]
    key_id: Name[str]


class UndoRequested(EventData, type="undo_requested"):
    """Someone asked for the run's writes to be undone."""

    by: FreeText[str]
    key_id: Name[str]


class UndoFinished(EventData, type="undo_finished"):
    """An undo has dealt with every write."""

    undone: int
    not_undone: int


class HoldChanged(EventData, type="hold"):
    """The run was put on hold, or released."""

    held: bool
    by: FreeText[str]
    key_id: Name[str]


class Erased(EventData, type="erased"):
    """The run's content was erased."""

    by: FreeText[str]
    key_id: Name[str | None]
