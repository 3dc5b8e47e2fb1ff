"""What follows from a model's reply. `kind_of` sorts the reply, and `act_on` has one case for each kind."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from pydantic import ValidationError

from stead.core import blocks, events
from stead.core.calls import Call
from stead.core.errors import RetryLater
from stead.core.records import Ending, Reason
from stead.core.schema import explain
from stead.core.text import describe
from stead.engine import ending, user_code
from stead.engine.services import Services
from stead.engine.step import request_planning, requested_calls, summaries, verify
from stead.engine.step.request_planning import PlannedRequest
from stead.model.protocol import Purpose, Reply, Stop
from stead.store import transcript
from stead.store.database import DatabaseAway
from stead.store.runs import RunRow, RunTx

MAX_DISCARDS = 3
MAX_CORRECTIONS = 2
LONGEST_REPLY = 64_000
_FRAMING_TOKENS = 50
"""A margin for what the API wraps around a reply when it is sent back."""


class ReplyKind(Enum):
    # Replies to a step, which enter the transcript.
    CALLS = auto()
    ANSWER = auto()
    PAUSE = auto()
    """The API paused the turn. Sending the reply back resumes it."""
    SERVER_COMPACTION = auto()
    """The provider compacted the transcript. A message that says to go on resumes the turn."""

    # Replies to a step, which are dropped.
    EMPTY = auto()
    CUT_OFF = auto()
    """It ran out of tokens, or stopped for an unknown reason."""
    REFUSAL = auto()
    OVERFLOW = auto()
    """It ran past the context window."""

    # Replies to Stead's own questions.
    SUMMARY = auto()
    VERDICT = auto()
    CLOSING_ACCOUNT = auto()


def kind_of(purpose: Purpose, reply: Reply) -> ReplyKind:
    if purpose == "closing":
        return ReplyKind.CLOSING_ACCOUNT
    if purpose == "critic":
        return ReplyKind.VERDICT
    if reply.stop is Stop.OUT_OF_CONTEXT:
        return ReplyKind.OVERFLOW
    if purpose == "summary":
        return ReplyKind.SUMMARY
    if reply.stop is Stop.REFUSED:
        return ReplyKind.REFUSAL
    if reply.stop in (Stop.OUT_OF_TOKENS, Stop.UNUSABLE):
        return ReplyKind.CUT_OFF
    if reply.calls:
        return ReplyKind.CALLS
    if reply.stop is Stop.PAUSED and reply.blocks:
        return ReplyKind.PAUSE
    if reply.stop is Stop.COMPACTED and reply.blocks:
        return ReplyKind.SERVER_COMPACTION
    return ReplyKind.ANSWER if reply.text else ReplyKind.EMPTY


@dataclass(frozen=True)
class Validated:
    """A reply's kind, and what users' schemas and validators make of its calls or its answer."""

    kind: ReplyKind
    calls: list[requested_calls.Checked] = field(default_factory=list)
    output: Any = None
    problem: str | None = None
    """Why the answer does not fit the agent's `output`."""


async def validate(services: Services, run: RunRow, planned: PlannedRequest, reply: Reply) -> Validated:
    """Do the part of reading a reply that may be slow, before the run's lock is taken."""
    kind = kind_of(planned.purpose, reply)
    if kind is ReplyKind.CALLS:
        return Validated(kind, calls=await requested_calls.check(services, run, planned, reply))
    output_model = services.deployed(run).agent.output
    if kind is not ReplyKind.ANSWER or output_model is None:
        return Validated(kind, output=reply.text)
    try:
        output = await user_code.parse_model(services, run, output_model, blocks.bare_json(reply.text))
    except (RetryLater, DatabaseAway):
        raise
    except ValidationError as error:
        return Validated(kind, problem=explain(error.errors()))
    except Exception as error:
        return Validated(kind, problem=describe(error))
    return Validated(kind, output=(await user_code.rendered(output)).value)


async def act_on(
    services: Services, tx: RunTx, planned: PlannedRequest, reply: Reply, validated: Validated
) -> list[Call]:
    """Record a reply as the run's next step, do what follows from it, and return the calls that it asks for.

    Unless a case ends the run, the workflow then runs those calls, if there are any, and asks for another step.
    """
    _count_as_step(tx, planned, reply)
    if tx.run.halted:  # The reply is charged and traced, but not used.
        return []
    finished_text = reply.text if reply.stop is Stop.FINISHED else ""
    match validated.kind:
        case ReplyKind.CALLS:
            await _add_to_transcript(tx, reply)
            tx.run.progress.setbacks.corrections = 0
            return await requested_calls.record(services, tx, validated.calls)

        case ReplyKind.ANSWER:
            await _add_to_transcript(tx, reply)
            if validated.problem is None:
                tx.run.progress.setbacks.corrections = 0
                await verify.submit(services, tx, reply.text, validated.output)
            else:
                complaint = f"Your answer does not satisfy the schema: {validated.problem}."
                await _correct(services, tx, f"{complaint} Reply with the corrected JSON alone.", "verification_failed")

        case ReplyKind.PAUSE:
            await _add_to_transcript(tx, reply)

        case ReplyKind.SERVER_COMPACTION:
            await _add_to_transcript(tx, reply)
            await transcript.append(tx, "user", [blocks.notice("Go on.")])

        case ReplyKind.EMPTY:
            await _correct(services, tx, "Your reply was empty. Go on, or give your final answer.", "model_error")

        case ReplyKind.CUT_OFF:
            await _discard(services, tx, planned, reply)

        case ReplyKind.REFUSAL:
            detail = f"The model refused. {reply.refusal or 'It gave no reason.'}"
            await ending.finish(services, tx, Ending(reason="model_refused", detail=detail))

        case ReplyKind.OVERFLOW:
            await summaries.note_overflow(services, tx, "The reply ran past the model's context window.")

        case ReplyKind.SUMMARY:
            await summaries.compact(tx, planned, "" if reply.calls else finished_text, reply.stop is Stop.OUT_OF_TOKENS)

        case ReplyKind.VERDICT:
            await verify.take_verdict(services, tx, finished_text)

        case ReplyKind.CLOSING_ACCOUNT:
            tx.run.progress.account = finished_text or None
            await ending.finish(services, tx, request_planning.budget_exhausted(tx.run))
    return []


def _count_as_step(tx: RunTx, planned: PlannedRequest, reply: Reply) -> None:
    progress = tx.run.progress
    progress.step = planned.step
    progress.setbacks.failures = 0
    progress.setbacks.file_trials = None
    progress.fallback.failures_at_move = 0
    progress.spending.seconds_told = tx.run.budget.seconds
    tx.emit(
        events.ModelReplied(
            step=planned.step,
            requested=planned.prompt.model,
            seconds=planned.seconds_taken,
            provider=planned.prompt.endpoint.label,
            request_id=reply.request_id,
            warnings=tuple(reply.warnings),
            response_id=reply.id,
            purpose=planned.purpose,
            model=reply.model,
            stop_reason=reply.stop_reason,
            text=reply.text,
            calls=len(reply.calls),
            usage=planned.cost(reply).model_dump(mode="json", exclude={"steps", "tool_calls"}),
        )
    )


async def _add_to_transcript(tx: RunTx, reply: Reply) -> None:
    await transcript.append(tx, "assistant", reply.blocks)
    marks = tx.run.progress.transcript
    marks.measured_messages = marks.next_message
    marks.measured_tokens = reply.usage.tokens + _FRAMING_TOKENS if reply.usage.prompt_tokens else 0
    setbacks = tx.run.progress.setbacks
    setbacks.discards = 0
    setbacks.overflows = 0


async def _discard(services: Services, tx: RunTx, planned: PlannedRequest, reply: Reply) -> None:
    """Drop a reply that was cut off, since the arguments of its last call may look whole and not be."""
    setbacks = tx.run.progress.setbacks
    setbacks.discards += 1
    if reply.stop is Stop.OUT_OF_TOKENS and planned.cut_by_budget:
        tx.run.progress.spending.exhausted = request_planning.NO_ROOM_FOR_A_REPLY
        setbacks.discards = 0
    elif setbacks.discards > MAX_DISCARDS:
        detail = (
            f"The model's last {setbacks.discards} replies were unusable. The latest stopped with {reply.stop_reason}."
        )
        await ending.finish(services, tx, Ending(reason="model_error", detail=detail))
    elif reply.stop is Stop.OUT_OF_TOKENS:  # The next step asks again with twice the room.
        allowed = planned.request.max_tokens
        setbacks.reply_tokens = max(allowed, min(allowed * 2, LONGEST_REPLY))


async def _correct(services: Services, tx: RunTx, complaint: str, reason: Reason) -> None:
    """Tell the model what was wrong with its answer, or after too many tries, end the run for `reason`."""
    setbacks = tx.run.progress.setbacks
    setbacks.corrections += 1
    if setbacks.corrections > MAX_CORRECTIONS:
        detail = f"The model gave no usable answer in {setbacks.corrections} tries. It was told: {complaint}"
        await ending.finish(services, tx, Ending(reason=reason, detail=detail))
    else:
        await transcript.append(tx, "user", [blocks.notice(complaint)])
