"""Ends a run, once every write in flight has an outcome."""

import logging
from typing import Any, cast

from stead.activities import answers, conclusion, ledger, writes
from stead.activities.controls import children, plans
from stead.activities.ledger import Write
from stead.activities.memory import consolidation
from stead.activities.services import Services
from stead.core.errors import Later
from stead.core.protocol import End, StopRef
from stead.core.records import Ending, Reason
from stead.store import calls, delays, effects, family, reviews, runs, spend, transcript
from stead.store.database import DatabaseAway
from stead.store.runs import NoSuchRun, RunRow, RunTx

log = logging.getLogger(__name__)

BUG = Ending(reason="internal_error", detail="Stead met a bug of its own. The worker's log has the traceback.")
_DETAILS: dict[Reason | None, str | None] = {
    "cancelled": "The run was cancelled in Temporal.",
    "terminated": "The workflow was terminated in Temporal.",
    "budget_exhausted": "The budget for seconds ran out.",
    "internal_error": BUG.detail,
}


async def end_run(services: Services, ref: StopRef) -> End:
    reason = cast(Reason, ref.reason or "internal_error")
    ending = Ending(reason=reason, detail=_DETAILS.get(reason))
    if reason == "budget_exhausted":
        async with services.db.connection() as connection:
            for _, delay in (await delays.of_runs(connection, [ref.run_id]))[:1]:
                ending.detail = f"{ending.detail} The run was held up: {delay.summary}"
    try:
        return await wind_down(services, ref.run_id, ending)
    except NoSuchRun:
        if ref.events:
            raise
        return End("abandoned", "cancelled")  # The API took it back.


async def force_end(services: Services, run_id: str, ending: Ending) -> End:
    """End a run without running any of its code, and if even that fails, with no more than a status."""
    try:
        return await wind_down(services, run_id, ending, use_tools=False)
    except (Later, DatabaseAway):
        raise
    except Exception:
        log.exception("Could not write the whole ending of run %s", run_id)
    async with runs.locked(services.db, run_id) as tx:
        await spend.settle(tx)
        conclusion.record(tx, BUG)
    return end_of(tx.run)


def end_of(run: RunRow) -> End:
    return End(run.status, run.reason)


async def finish(services: Services, tx: RunTx, ending: Ending) -> None:
    """End a run that has no write in flight."""
    await reviews.stop_run(tx, ending)
    await spend.settle(tx)
    await _close_transcript(services, tx)
    await conclusion.conclude(tx, tx.run.stopping or ending)
    await consolidation.request(services, tx)
    await delays.clear_all(tx.connection, tx.run.id)
    services.transcripts.forget(tx.run.id)
    services.histories.forget(tx.run.id)


async def answer(services: Services, tx: RunTx, text: str, output: Any, ending: Ending) -> None:
    """Give the user an answer. It ends the run, unless they have said more in the meantime."""
    tx.emit("message", role="assistant", text=text)
    tx.run.output = output
    if not await transcript.has_mail(tx):
        await finish(services, tx, ending)


async def wind_down(services: Services, run_id: str, ending: Ending, *, use_tools: bool = True) -> End:
    """Stop a run, see its sub-agents and its writes in flight to their ends, and end it."""
    while True:
        async with runs.locked(services.db, run_id) as tx:
            if tx.run.ended_at:
                return end_of(tx.run)
            await reviews.stop_run(tx, ending)
            pending = [e for e in await effects.of_runs(tx.connection, [run_id]) if e.outcome == "pending"]
            live = await family.live_children(tx.connection, run_id)
            if not (pending or live):
                await finish(services, tx, ending)
        await _stop_children(services, live, ending, use_tools)
        for entry in pending:
            # Whoever terminates a workflow wants nothing more sent, not even under a key.
            may_attempt = ending.reason != "terminated"
            write = await writes.prepare(services, tx.run, entry, may_attempt=may_attempt) if use_tools else Write()
            await ledger.drive(services, entry, write)


async def _stop_children(services: Services, run_ids: list[str], ending: Ending, use_tools: bool) -> None:
    """Ask them all to cancel, then see each to its end, which lets a write in flight finish."""
    theirs = Ending(reason="terminated" if ending.reason == "terminated" else "cancelled", detail="Its parent stopped.")
    for run_id in run_ids:
        async with runs.locked(services.db, run_id) as tx:
            await reviews.stop_run(tx, theirs)
        await services.temporal.cancel(run_id)
    for run_id in run_ids:
        await wind_down(services, run_id, theirs, use_tools=use_tools)


async def _close_transcript(services: Services, tx: RunTx) -> None:
    """Give every call its result, so that the conversation can go on in another run."""
    run = tx.run
    if run.progress.observed == run.progress.step:
        return
    served = services.agents.get(run.agent)
    last = await calls.of_step(tx.connection, run.id, run.progress.step)
    for call in calls.in_order(last):
        if call.result is not None:
            continue
        review = await reviews.of_call(tx.connection, call)
        if call.child_id:
            await children.report(tx, call, await runs.get(tx.connection, call.child_id))
        elif call.tool == plans.PROPOSE_PLAN.name:
            await plans.report(tx, call)
        elif call.effect_id and (entry := await effects.get(tx.connection, call.effect_id)):
            callee = served.find(call.tool, call.version) if served else None
            await answers.from_ledger(tx, call, entry, tool=callee.tool if callee else None, approval=review)
        elif review and review.decision and review.decision.verdict == "reject":
            await answers.fail(
                tx, call, "rejected", f"A reviewer rejected this call. {review.decision.text or ''}".strip()
            )
        elif review and review.decision and review.kind == "question":
            await answers.fail(tx, call, "stopped", f"The run stopped. The user had answered: {review.decision.text}")
        else:
            state = "finished" if call.attempts else "ran"
            await answers.fail(tx, call, "stopped", f"The run stopped before this call {state}.")
    if last:
        await transcript.append(tx, "user", calls.results(last))
    run.progress.observed = run.progress.step
