"""Ends a run, once every write in flight has an outcome."""

import logging
from typing import Any, cast

from stead.activities import answers, conclusion, ledger, writes
from stead.activities.controls import children, plans
from stead.activities.memory import consolidation
from stead.activities.services import Services
from stead.core.errors import Later
from stead.core.protocol import End, StopRef
from stead.core.records import Ending, Reason
from stead.store import calls, effects, family, reviews, runs, spend, transcript
from stead.store.database import DatabaseAway
from stead.store.runs import NoSuchRun, RunRow, RunTx

log = logging.getLogger(__name__)

_DETAILS: dict[Reason | None, str] = {
    "cancelled": "The run was cancelled in Temporal.",
    "terminated": "The workflow was terminated in Temporal.",
    "budget_exhausted": "The budget for seconds ran out.",
    "internal_error": "Stead met a bug of its own. The worker's log has the traceback.",
}


async def end_run(services: Services, ref: StopRef) -> End:
    reason = cast(Reason, ref.reason or "internal_error")
    try:
        return await _wind_down(services, ref.run_id, Ending(reason=reason, detail=_DETAILS.get(reason)))
    except NoSuchRun:
        return End("abandoned", "cancelled")
    except (Later, DatabaseAway):
        raise
    except Exception:
        log.exception("Could not write the whole ending of run %s", ref.run_id)
        async with runs.locked(services.db, ref.run_id) as tx:
            await spend.settle(tx)
            conclusion.record(tx, Ending(reason="internal_error", detail=_DETAILS["internal_error"]))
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
    services.transcripts.forget(tx.run.id)


async def answer(services: Services, tx: RunTx, text: str, output: Any, ending: Ending) -> None:
    """Give the user an answer. It ends the run, unless they have said more in the meantime."""
    tx.emit("message", role="assistant", text=text)
    tx.run.output = output
    if not await transcript.has_mail(tx):
        await finish(services, tx, ending)


async def _wind_down(services: Services, run_id: str, ending: Ending) -> End:
    while True:
        async with runs.locked(services.db, run_id) as tx:
            if tx.run.ended_at:
                return end_of(tx.run)
            await reviews.stop_run(tx, ending)
            pending = [e for e in await effects.of_runs(tx.connection, [run_id]) if e.outcome == "pending"]
            live = await family.live_children(tx.connection, run_id)
            if not (pending or live):
                await finish(services, tx, ending)
        await _stop_children(services, live, ending)
        for entry in pending:
            # Whoever terminates a workflow wants nothing more sent, not even under a key.
            write = await writes.prepare(services, tx.run, entry, may_attempt=ending.reason != "terminated")
            await ledger.drive(services, entry, write)


async def _stop_children(services: Services, run_ids: list[str], ending: Ending) -> None:
    """Ask them all to cancel, then see each to its end, which lets a write in flight finish."""
    theirs = Ending(reason="terminated" if ending.reason == "terminated" else "cancelled", detail="Its parent stopped.")
    for run_id in run_ids:
        async with runs.locked(services.db, run_id) as tx:
            await reviews.stop_run(tx, theirs)
        await services.temporal.cancel(run_id)
    for run_id in run_ids:
        await _wind_down(services, run_id, theirs)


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
            callee = served and served.find(call.tool, call.version)
            await answers.from_ledger(tx, call, entry, trusted=bool(callee and callee.tool.trusted), approval=review)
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
