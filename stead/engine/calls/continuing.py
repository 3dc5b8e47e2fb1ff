"""Takes an `Unfinished` call one step on: asks its question, or lets its tool look at a task or send an answer."""

import logging
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from stead.core.budget import to_seconds
from stead.core.callbacks import Answer, Continuation, Expected, answer_of
from stead.core.calls import Call
from stead.core.protocol import ReviewRef, ReviewReport
from stead.core.records import Review
from stead.engine import personal_tools, tool_context
from stead.engine.call_reviews import arguments_to_run, review_of
from stead.engine.ledger import attempts, entries
from stead.engine.services import Services
from stead.engine.waits import waking
from stead.runs import callbacks, pausing, reviewing
from stead.store import callbacks as stored_callbacks
from stead.store import calls, reviews, runs
from stead.store.callbacks import EXPECTED
from stead.store.database import retry_while_database_down
from stead.store.runs import RunRow, RunTx
from stead.tools.bound_tool import BoundTool
from stead.tools.results import Unfinished
from stead.tools.runner import Attempt

log = logging.getLogger(__name__)

_HELD_UP_SECONDS = 2.0
_LONGEST_PAUSE = 60.0
_SPARE_SECONDS = 10


@dataclass(frozen=True)
class _Step:
    """A step that this worker is to take."""

    run: RunRow
    expected: Expected
    continuation: Continuation
    bound: BoundTool
    call: Call
    approval: Review | None
    key: str
    answer: str | None


async def advance(services: Services, ref: ReviewRef) -> ReviewReport:
    """The work survives a cancelled activity, and a retry on the same worker joins it."""

    async def work() -> ReviewReport:
        async with runs.locked(services.db, ref.run_id) as tx:
            step = await _claim(services, tx, ref.review_id)
        if isinstance(step, ReviewReport):
            return step
        attempt = await _take(services, step)
        return await retry_while_database_down(lambda: _record(services, step, attempt))

    return await services.single_flight.join(ref.review_id, work)


async def _claim(services: Services, tx: RunTx, callback_id: str) -> _Step | ReviewReport:
    """The step to take now, or the report of why there is none."""
    expected = await stored_callbacks.get(tx.connection, callback_id)
    if expected is None or expected.state != "listening" or expected.continuation is None:
        return ReviewReport("open", callback_id)  # Whatever settled it signals the run.
    continuation = expected.continuation
    if continuation.sent_until and tx.now < continuation.sent_until:
        return await _again_in(tx, expected, _HELD_UP_SECONDS)
    if continuation.sent_until:
        return await _give_up(tx, expected, "The answer to its question was sent, and its worker was lost.")
    if continuation.resends and tx.run.halted:
        return await _give_up(tx, expected, "It began and asked a question, and the run stopped before it could go on.")

    call, key = await _call_of(tx, expected)
    bound = None
    if services.serves(tx.run):
        deployed = services.deployed(tx.run)
        bound = deployed.find(call.tool, call.version) or deployed.tools.get(call.tool)
    if bound is None or "resume" not in bound.hooks:
        return await _again_in(tx, expected, _HELD_UP_SECONDS)

    approval = await review_of(services, tx.connection, call)
    question = await _question(services, tx, expected, call, approval)
    if question and question.decision is None and not tx.run.halted:
        return await _after(services, tx, expected, question.id)
    if consent_id := await personal_tools.consent_awaited(services, tx, deployed.server_of(call.tool)):
        return await _after(services, tx, expected, consent_id)
    if (continuation.resends or continuation.question) and pausing.holds(tx, call.tool) and not tx.run.halted:
        return await _again_in(tx, expected, _HELD_UP_SECONDS)

    if continuation.resends and expected.effect_id:
        continuation.sent_until = tx.now + timedelta(seconds=bound.tool.timeout + _SPARE_SECONDS)
    await _again_in(tx, expected, expected.poll or _HELD_UP_SECONDS)
    answer = question.decision.text if question and question.decision else None
    return _Step(tx.run, expected, continuation, bound, call, approval, key, answer)


async def _call_of(tx: RunTx, expected: Expected) -> tuple[Call, str]:
    """The call, and its idempotency key."""
    if expected.effect_id:
        entry = await entries.get(tx.connection, expected.effect_id)
        write = await calls.of_effect(tx.connection, entry)
        assert write
        return write, entry.idempotency_key
    assert expected.call_index is not None
    read = await calls.get(tx.connection, expected.run_id, expected.step, expected.call_index)
    return read, tool_context.key_of_read(read)


async def _question(
    services: Services, tx: RunTx, expected: Expected, call: Call, approval: Review | None
) -> Review | None:
    """The review of the call's question, which is opened if need be.

    An answer can change what the call does. So if staff approved the call, the question is theirs and not the user's.
    Under a gateway it is always theirs, since the user's key is held by a model.
    """
    continuation = expected.continuation
    assert continuation
    if continuation.review_id:
        return (await reviews.get(tx.connection, continuation.review_id)).review
    if continuation.question is None or tx.run.halted:
        return None
    deciders: dict[str, Any] = {"staff": tx.run.gateway_caller is not None}
    if approval and not approval.user:
        deciders = {"staff": True, "reviewers": approval.reviewers, "four_eyes": approval.four_eyes}
    seconds = min(services.deployed(tx.run).review_seconds, max((expected.until - tx.now).total_seconds(), 1))
    opened = await reviewing.open_review(
        tx,
        "question",
        seconds,
        summary=continuation.question,
        why="The tool has begun, and its server needs an answer to go on. The question is in the server's words.",
        tool=call.tool,
        arguments=arguments_to_run(approval, call),
        **deciders,
    )
    continuation.review_id = opened.review.id
    await EXPECTED.update(tx.connection, expected)
    return opened.review


async def _take(services: Services, step: _Step) -> Attempt:
    decision = step.approval.decision if step.approval else None
    ctx = await retry_while_database_down(
        lambda: tool_context.context(services, step.run, step.bound, decision, step.key)
    )
    return await services.runner.run(
        step.bound.hooks["resume"],
        ctx,
        arguments_to_run(step.approval, step.call),
        step.continuation.state,
        step.answer,
        timeout=step.bound.tool.timeout,
        name=f"the tool {step.call.tool}",
    )


async def _record(services: Services, step: _Step, attempt: Attempt) -> ReviewReport:
    callback_id = step.expected.id
    if answer := await _answer_from(services, step, attempt):
        await callbacks.apply_and_wake(services.db, services.temporal, step.run.id, callback_id, answer)
        return ReviewReport("settled", callback_id)
    async with runs.locked(services.db, step.run.id) as tx:
        expected = await stored_callbacks.get(tx.connection, callback_id)
        if expected is None or expected.state != "listening" or expected.continuation != step.continuation:
            return ReviewReport("open", callback_id)  # Another worker has moved it on.
        if isinstance(attempt.value, Unfinished):
            expected.continuation = attempt.value.continuation
            expected.poll = to_seconds(attempt.value.poll)
            return await _again_in(tx, expected, expected.poll or _HELD_UP_SECONDS)
        if attempt.kind == "exception" or (attempt.kind == "timeout" and step.continuation.sent_until):
            return await _give_up(tx, expected, attempt.message)
        log.warning("%s could not go on in run %s. %s", expected.tool, step.run.id, attempt.message)
        expected.continuation = step.continuation.model_copy(update={"sent_until": None})
        expected.poll = min(max((expected.poll or 0) * 2, 0.5), _LONGEST_PAUSE)
        return await _again_in(tx, expected, expected.poll)


async def _answer_from(services: Services, step: _Step, attempt: Attempt) -> Answer | None:
    """How the call came out, if this step has shown that."""
    expected = step.expected
    if attempt.kind == "tool_error" or (attempt.kind == "exception" and expected.effect_id is None):
        return answer_of(None, attempt.message, "poll", None)
    if attempt.kind != "returned" or isinstance(attempt.value, Unfinished):
        return None
    return await attempts.as_answer(services.db, expected, attempt.value)


async def _again_in(tx: RunTx, expected: Expected, seconds: float) -> ReviewReport:
    expected.poll_at = tx.now + timedelta(seconds=seconds)
    await EXPECTED.update(tx.connection, expected)
    return ReviewReport("open", expected.id, poll=seconds)


async def _after(services: Services, tx: RunTx, expected: Expected, review_id: str) -> ReviewReport:
    return ReviewReport("open", expected.id, asks=await waking.pending(services, tx.connection, review_id))


async def _give_up(tx: RunTx, expected: Expected, cause: str) -> ReviewReport:
    await callbacks.time_out(tx, expected.id, cause)
    return ReviewReport("settled", expected.id)
