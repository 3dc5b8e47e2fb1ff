"""The `call_model` activity."""

import random
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from stead.activities import ending, gate
from stead.activities.previews import Preview
from stead.activities.services import Services
from stead.activities.step import allowance, observe, opening, replies, verify
from stead.activities.step.allowance import Inquiry
from stead.core.budget import Usage
from stead.core.errors import Later, RecordBehind
from stead.core.protocol import End, PlannedCall, StepRef, Turn
from stead.core.records import Ending
from stead.core.redact import preview, redact_json
from stead.core.text import signature
from stead.model import size
from stead.model.client import ModelFailure
from stead.store import calls, reviews, runs, spend
from stead.store.calls import Call
from stead.store.database import persistently
from stead.store.runs import NoSuchRun, RunRow, RunTx
from stead.store.table import new_id

MAX_FAILURES = 10
GRACE_SECONDS = 5.0
"""A reply that is under way when the time budget runs out gets this much longer. It is paid for either way."""
LONGEST_CALL_SECONDS = 3600.0


@dataclass(frozen=True)
class _Clock:
    """The workflow's clock, which runs on while this activity works."""

    ref: StepRef
    since: float = field(default_factory=time.monotonic)

    def seconds_left(self, run: RunRow) -> float | None:
        """None for a step that a workflow of the first release asked for."""
        if self.ref.seconds_left is None or self.ref.seconds is None:
            return None
        raised_by = run.budget.seconds - self.ref.seconds
        return self.ref.seconds_left + raised_by - (time.monotonic() - self.since)

    def has_run_out(self, run: RunRow) -> bool:
        left = self.seconds_left(run)
        if left is None:
            return self.ref.out_of_time and run.budget.seconds <= (run.progress.seconds_told or 0)
        return left <= 0

    def seconds_for_a_call(self, run: RunRow) -> float:
        left = self.seconds_left(run)
        if left is None:
            left = run.budget.seconds
        return min(max(left, 0) + GRACE_SECONDS, LONGEST_CALL_SECONDS)


async def call_model(services: Services, ref: StepRef) -> Turn:
    """Returns the latest recorded step when `ref` is not past it, so a retry or a reset never asks twice."""
    reservation = new_id("reservation")
    clock = _Clock(ref)
    while True:
        try:
            run, inquiry = await persistently(lambda: _prepare(services, ref, reservation, clock))
        except NoSuchRun:
            if ref.events or ref.step > 1:
                raise
            # The API took it back, and told the caller so.
            return Turn(0, end=End("abandoned", "cancelled"))
        if isinstance(inquiry, Later):
            raise inquiry
        if not (run.halted or run.progress.screened):
            await opening.screen(services, run)
        elif inquiry is None and run.progress.answer and run.progress.step < ref.step and not run.halted:
            await verify.run_hook(services, run)
        elif inquiry is None:
            return await _turn(services, run, None, due=run.progress.step >= ref.step)
        elif (turn := await _ask(services, run, inquiry, reservation, clock.seconds_for_a_call(run))) is not None:
            return turn


async def _prepare(
    services: Services, ref: StepRef, reservation: str, clock: _Clock
) -> tuple[RunRow, Inquiry | Later | None]:
    """A `Later` is returned, not raised, so that a dead attempt's reservation is closed even while the run waits."""
    async with _appending(services, ref.run_id) as tx:
        run = tx.run
        run.dispatched = True
        if run.halted or run.progress.step >= ref.step:
            return run, None
        if run.progress.step < ref.step - 1:
            raise RecordBehind(f"it ends at step {run.progress.step}, and the workflow is at step {ref.step}")
        served = services.served(run)
        # Our own reservation is from a commit that Postgres never confirmed. Any other is a call that broke off.
        await spend.settle(tx, reservation, Usage())
        await spend.settle(tx)
        if await _held_up(tx):
            return run, None
        prompt = await opening.frozen_prompt(services, tx, served)
        run.progress.screened |= not opening.needs_screening(served)
        if not run.progress.screened:
            return run, None
        if run.progress.answer:
            inquiry = await verify.critic_inquiry(services, tx) if run.progress.answer.stage == "critic" else None
        else:
            messages = await observe.bring_up_to_date(services, tx, served)
            if run.halted or run.progress.review_id:
                return run, None
            inquiry = await allowance.next_inquiry(services, tx, served, prompt, messages, clock.has_run_out(run))
        if isinstance(inquiry, Inquiry):
            await spend.reserve(tx, reservation, inquiry.worst)
        return run, inquiry


@asynccontextmanager
async def _appending(services: Services, run_id: str) -> AsyncIterator[RunTx]:
    async with runs.locked(services.db, run_id) as tx:
        yield tx
    services.transcripts.extend(tx)


async def _held_up(tx: RunTx) -> bool:
    progress = tx.run.progress
    if progress.review_id is None:
        return False
    review = (await reviews.get(tx.connection, progress.review_id)).review
    if review.decision:
        progress.review_id, progress.exhausted = None, None
        return False
    if review.status != "open":
        await reviews.stop_undecided(tx, review)
    return True


async def _ask(services: Services, run: RunRow, inquiry: Inquiry, reservation: str, seconds: float) -> Turn | None:
    """None when the request has to be put together anew."""
    live = Preview(run.id, reservation, inquiry.step, public=not verify.screens_answers(services.served(run)))
    try:
        with services.previews.showing(live):
            reply = await services.model.call(
                inquiry.request, live.hear if inquiry.purpose == "step" else None, seconds
            )
    except ModelFailure as error:
        failure = error
        if later := await persistently(lambda: _record_failure(services, run.id, inquiry, reservation, failure)):
            raise later from None
        return None

    async def record() -> tuple[RunRow, list[Call] | None]:
        validated = await replies.validate(services, run, inquiry, reply)
        async with _appending(services, run.id) as tx:
            # No reservation: the run has ended, another worker has taken the step over, or this is recorded already.
            if await spend.settle(tx, reservation, inquiry.cost(reply)) is None:
                return tx.run, None
            return tx.run, await replies.record(services, tx, inquiry, reply, validated)

    # A reply that has been paid for is recorded even when the activity is cancelled meanwhile.
    run, asked = await services.flights.join(reservation, lambda: persistently(record))
    if asked is None and not run.halted and run.progress.step < inquiry.step:
        raise Later("Another worker has taken this step over.")
    return await _turn(services, run, asked, due=True)


async def _record_failure(
    services: Services, run_id: str, inquiry: Inquiry, reservation: str, failure: ModelFailure
) -> Later | None:
    async with runs.locked(services.db, run_id) as tx:
        progress = tx.run.progress
        if await spend.settle(tx, reservation, None if failure.billed else Usage()) is None:
            return Later("Another worker has taken this step over.")
        tx.emit("model_failed", **inquiry.facts, kind=failure.kind, error=str(failure))
        progress.failures += 1
        if inquiry.purpose == "closing":
            await ending.finish(services, tx, allowance.exhausted(tx.run))
        elif failure.kind == "overflow" and inquiry.purpose != "critic":
            await replies.overflowed(services, tx, str(failure))
        elif failure.kind == "signature" and progress.thinking_from < progress.next_message:
            progress.thinking_from, progress.measured_tokens = progress.next_message, 0
        elif failure.kind == "invalid" and size.media_bytes(inquiry.messages):
            # Otherwise one corrupt image would end this run and every later one of its conversation.
            progress.files_from = progress.thinking_from = progress.next_message
            progress.measured_tokens = 0
        elif failure.kind == "deadline" and progress.failures < MAX_FAILURES:
            return None  # The next try finds the time budget spent, if that was the deadline.
        elif failure.kind == "transient" and progress.failures < MAX_FAILURES:
            backoff = min(0.5 * 2 ** (progress.failures - 1), 60) * random.uniform(1, 1.25)
            # The API's own words may quote the prompt, so Temporal gets only the kind of failure.
            return Later(str(failure).partition(":")[0], failure.retry_after or backoff, "model")
        else:
            await ending.finish(services, tx, Ending(reason="model_error", detail=str(failure)))
    return None


async def _turn(services: Services, run: RunRow, asked: list[Call] | None, *, due: bool) -> Turn:
    """What the workflow needs of the record. With `due`, the latest step's calls have yet to be seen through."""
    if due and asked is None and not run.halted:
        async with services.db.connection() as connection:
            asked = await calls.of_step(connection, run.id, run.progress.step)
    asked = asked or []
    if not run.halted and not all(call.gated for call in asked):
        run, asked = await gate.gate_step(services, run, asked)
    turn = Turn(run.progress.step, usd=f"{run.usage.usd:.4f}", seconds=run.budget.seconds, stopped=run.halted)
    if run.halted:
        turn.end = ending.end_of(run) if run.ended_at else None
        return turn

    waits = {}
    if review_ids := list(filter(None, [run.progress.review_id, *(call.review_id for call in asked)])):
        async with services.db.connection() as connection:
            stored = [await reviews.get(connection, review_id) for review_id in review_ids]
        waits = {each.review.id: gate.wait_for(services, each) for each in stored if each.review.decision is None}
    turn.wait = waits.get(run.progress.review_id or "")
    turn.said = preview(asked[0].reasoning or "") if asked else ""
    indexes = {call.plan_step: call.index for call in asked}
    turn.calls = [
        PlannedCall(
            call.index,
            _summary(call),
            call.read,
            waits.get(call.review_id or ""),
            [indexes[number] for number in call.needs],
        )
        for call in calls.in_order(asked)
        if call.result is None
    ]
    return turn


def _summary(call: Call) -> str:
    return preview(signature(call.tool, redact_json(call.arguments), 1000), 180).replace("`", "'")
