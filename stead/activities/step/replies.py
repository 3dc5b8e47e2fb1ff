"""Records a reply, according to why the model stopped."""

from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from stead.activities import ending, user_code
from stead.activities.services import Services
from stead.activities.step import allowance, requested, verify
from stead.activities.step.allowance import Inquiry
from stead.core import blocks
from stead.core.errors import Later
from stead.core.records import Ending, Reason
from stead.core.schema import explain
from stead.core.text import clean, describe
from stead.model import compaction, size
from stead.model.client import Reply
from stead.model.prompt import without_thinking
from stead.store import effects, transcript
from stead.store.calls import Call
from stead.store.database import DatabaseAway
from stead.store.runs import RunRow, RunTx

MAX_DISCARDS = 3
MAX_CORRECTIONS = 2
MAX_OVERFLOWS = 4
LONGEST_REPLY = 64_000

_COMPLETE = ("end_turn", "stop_sequence", "tool_use")
_PAUSED = ("pause_turn", "compaction")


@dataclass(frozen=True)
class Validated:
    """What users' schemas and validators make of a reply."""

    calls: list[requested.Checked] = field(default_factory=list)
    output: Any = None
    problem: str | None = None
    """Why the answer does not fit the agent's `output`."""


async def validate(services: Services, run: RunRow, inquiry: Inquiry, reply: Reply) -> Validated:
    """Do the part of reading a reply that may be slow, before the run's lock is taken."""
    if inquiry.purpose != "step" or reply.stop_reason not in (*_COMPLETE, *_PAUSED):
        return Validated()
    if calls := await requested.check(services, run, inquiry, reply):
        return Validated(calls)
    text = clean(blocks.said(reply.blocks))
    model = services.served(run).agent.output
    if model is None:
        return Validated(output=text)
    try:
        output = await user_code.parse_model(services, run, model, blocks.bare_json(text))
        return Validated(output=(await user_code.rendered(output)).value)
    except (Later, DatabaseAway):
        raise
    except ValidationError as error:
        return Validated(problem=explain(error.errors()))
    except Exception as error:
        return Validated(problem=describe(error))


async def record(services: Services, tx: RunTx, inquiry: Inquiry, reply: Reply, validated: Validated) -> list[Call]:
    """Returns the calls that the reply asks for."""
    progress = tx.run.progress
    progress.step, progress.failures, progress.seconds_told = inquiry.step, 0, tx.run.budget.seconds
    text = clean(blocks.said(reply.blocks))
    uses = [block for block in reply.blocks if block["type"] == "tool_use"]
    usage = inquiry.cost(reply).model_dump(mode="json", exclude={"steps", "tool_calls"})
    tx.emit(
        "model_reply",
        **inquiry.facts,
        response_id=reply.id,
        purpose=inquiry.purpose,
        model=reply.model,
        stop_reason=reply.stop_reason,
        text=text,
        usage=usage,
    )
    if tx.run.halted:
        return []
    if inquiry.purpose == "closing":
        progress.account = text if text and reply.stop_reason in _COMPLETE else None
        await ending.finish(services, tx, allowance.exhausted(tx.run))
    elif inquiry.purpose == "critic":
        await verify.hear_critic(services, tx, text if reply.stop_reason in _COMPLETE else "")
    elif reply.stop_reason == "model_context_window_exceeded":
        await overflowed(services, tx, "The reply ran past the model's context window.")
    elif inquiry.purpose == "summary":
        await _compact(tx, inquiry, "" if uses or reply.stop_reason not in _COMPLETE else text)
    elif reply.stop_reason == "refusal":
        why = reply.stop_details.get("explanation") or reply.stop_details.get("category") or "It gave no reason."
        await ending.finish(services, tx, Ending(reason="model_refused", detail=f"The model refused. {why}"))
    elif reply.stop_reason not in (*_COMPLETE, *_PAUSED):
        await _discard(services, tx, inquiry, reply)
    elif not (text or uses) and not (reply.blocks and reply.stop_reason in _PAUSED):
        await _correct(services, tx, "Your reply was empty. Go on, or give your final answer.", "model_error")
    else:
        await transcript.append(tx, "assistant", reply.blocks)
        progress.measured_messages = progress.next_message
        progress.measured_tokens = reply.usage.tokens + 50 if reply.usage.prompt_tokens else 0
        progress.discards = progress.overflows = 0
        if uses:
            progress.corrections = 0
            return await requested.record(services, tx, validated.calls)
        if reply.stop_reason in _COMPLETE:
            await _final_answer(services, tx, text, validated)
        elif reply.stop_reason != "pause_turn":  # Only a paused turn may end a request.
            await transcript.append(tx, "user", [blocks.notice("Go on.")])
    return []


async def overflowed(services: Services, tx: RunTx, why: str) -> None:
    progress = tx.run.progress
    progress.overflows, progress.must_compact = progress.overflows + 1, True
    if progress.overflows > MAX_OVERFLOWS or progress.next_message - progress.first_message < 2:
        await ending.finish(
            services, tx, Ending(reason="model_error", detail=f"The prompt cannot be made to fit. {why}")
        )


async def _discard(services: Services, tx: RunTx, inquiry: Inquiry, reply: Reply) -> None:
    """Nothing of a reply that was cut off is kept: the arguments of its last call may look whole and not be."""
    progress = tx.run.progress
    progress.discards += 1
    if reply.stop_reason == "max_tokens" and inquiry.clamped:
        progress.exhausted, progress.discards = "reply", 0
    elif progress.discards > MAX_DISCARDS:
        detail = (
            f"The model's last {progress.discards} replies were unusable. The latest stopped with {reply.stop_reason}."
        )
        await ending.finish(services, tx, Ending(reason="model_error", detail=detail))
    elif reply.stop_reason == "max_tokens":
        allowed = inquiry.request["max_tokens"]
        progress.reply_tokens = max(allowed, min(allowed * 2, LONGEST_REPLY))


async def _correct(services: Services, tx: RunTx, complaint: str, reason: Reason) -> None:
    progress = tx.run.progress
    progress.corrections += 1
    if progress.corrections > MAX_CORRECTIONS:
        detail = f"The model gave no usable answer in {progress.corrections} tries. It was told: {complaint}"
        await ending.finish(services, tx, Ending(reason=reason, detail=detail))
    else:
        await transcript.append(tx, "user", [blocks.notice(complaint)])


async def _final_answer(services: Services, tx: RunTx, text: str, validated: Validated) -> None:
    if validated.problem is None:
        await verify.submit(services, tx, text, validated.output)
    else:
        complaint = (
            f"Your answer does not satisfy the schema: {validated.problem}. Reply with the corrected JSON alone."
        )
        await _correct(services, tx, complaint, "verification_failed")


async def _compact(tx: RunTx, inquiry: Inquiry, summary: str) -> None:
    run, progress = tx.run, tx.run.progress
    if not summary and not progress.discards:
        progress.discards = 1
        return
    older, tail = compaction.split(inquiry.messages)
    tail = without_thinking(tail)
    limit = inquiry.prompt.context_tokens
    if progress.overflows > 1 or size.of_messages(tail).likely > limit // 2:
        tail = compaction.shortened(
            tail, min(limit, size.of_messages(tail).likely * 2) * 3 >> max(2, progress.overflows)
        )
    done = [entry.effect for entry in await effects.of_conversation(tx.connection, run) if entry.outcome != "failed"]
    goal = blocks.message(run.goal, untrusted=run.untrusted, input=run.input)
    summary = summary or f"(None was given. This is an excerpt.)\n{compaction.excerpt(older, min(limit // 4, 8000))}"
    first = compaction.opening(goal, summary, run.notes, done, run.taint is not None)
    progress.first_message = progress.next_message
    progress.measured_tokens, progress.discards, progress.must_compact = 0, 0, False
    await transcript.append(tx, "user", first)
    for message in tail:
        await transcript.append(tx, message["role"], message["content"])
    tx.emit("compacted", step=inquiry.step, messages=len(inquiry.messages) - len(tail))
