"""Ends a run, once every write in flight has an outcome."""

import logging
from typing import Any, cast

from stead.core import blocks, events
from stead.core.calls import Call, result_blocks
from stead.core.errors import RetryLater
from stead.core.protocol import End, StopRef
from stead.core.records import Ending, Reason
from stead.engine import tool_results
from stead.engine.call_reviews import review_of
from stead.engine.ledger import driver, entries
from stead.engine.ledger.write import Write
from stead.engine.memory import consolidation
from stead.engine.services import Services
from stead.model import portable
from stead.runs import conclusion, queueing, spending
from stead.runs.stopping import stop_run
from stead.store import calls, delays, effects, family, runs, transcript
from stead.store.database import Connection, DatabaseAway
from stead.store.runs import NoSuchRun, RunRow, RunTx
from stead.threads import off_loop

log = logging.getLogger(__name__)

BUG = Ending(reason="internal_error", detail="Stead met a bug of its own. The worker's log has the traceback.")
OUT_OF_TIME = Ending(reason="budget_exhausted", detail="The budget for seconds ran out.")
_DETAILS: dict[Reason | None, str | None] = {
    "cancelled": "The run was cancelled in Temporal.",
    "terminated": "The workflow was terminated in Temporal.",
    "budget_exhausted": OUT_OF_TIME.detail,
    "internal_error": BUG.detail,
}


async def end_run(services: Services, ref: StopRef) -> End:
    reason = cast(Reason, ref.reason or "internal_error")
    ending = Ending(reason=reason, detail=_DETAILS.get(reason))
    if reason == "budget_exhausted":
        async with services.db.connection() as connection:
            await _name_the_delay(connection, ref.run_id, ending)
    try:
        return await wind_down(services, ref.run_id, ending)
    except NoSuchRun:
        if ref.events:
            raise
        return End("abandoned", "cancelled")  # The API took it back.


async def _name_the_delay(connection: Connection, run_id: str, ending: Ending) -> None:
    """Add to the ending of a run whose time is up what it was waiting for, if anything."""
    for _, delay in (await delays.of_runs(connection, [run_id]))[:1]:
        ending.detail = f"{ending.detail} The run was held up: {delay.summary}"


async def force_end(services: Services, run_id: str, ending: Ending) -> End:
    """End a run without running any of its code, and if even that fails, with no more than a status."""
    try:
        return await wind_down(services, run_id, ending, use_tools=False)
    except (RetryLater, DatabaseAway):
        raise
    except Exception:
        log.exception("Could not write the whole ending of run %s", run_id)
    async with runs.locked(services.db, run_id) as tx:
        await spending.charge_in_full(tx)
        conclusion.mark_ended(tx, BUG)
    return end_of(tx.run)


def end_of(run: RunRow) -> End:
    return End(run.status, run.reason)


async def finish(services: Services, tx: RunTx, ending: Ending) -> None:
    """End a run that has no write in flight."""
    if tx.run.progress.spending.exhausted == "seconds" and ending.reason == "budget_exhausted" and not tx.run.stopping:
        await _name_the_delay(tx.connection, tx.run.id, ending)  # The step saw it before the workflow's timer fired.
    await stop_run(tx, ending)
    await spending.charge_in_full(tx)
    await _close_transcript(services, tx)
    await conclusion.conclude(tx, tx.run.stopping or ending)
    await consolidation.request(services, tx)
    await delays.clear_all(tx.connection, tx.run.id)
    services.transcripts.forget(tx.run.id)
    services.histories.forget(tx.run.id)


async def answer(services: Services, tx: RunTx, text: str, output: Any, ending: Ending) -> None:
    """Give the user an answer. It ends the run, unless they have said more in the meantime."""
    tx.emit(events.MessageSent(role="assistant", text=text))
    tx.run.output = output
    if not await transcript.has_mail(tx):
        await finish(services, tx, ending)


async def wind_down(services: Services, run_id: str, ending: Ending, *, use_tools: bool = True) -> End:
    """Stop a run, see its sub-agents and its writes in flight to their ends, and end it."""
    while True:
        async with runs.locked(services.db, run_id) as tx:
            if tx.run.ended_at:
                break
            await stop_run(tx, ending)
            pending = [e for e in await effects.of_runs(tx.connection, [run_id]) if e.outcome == "pending"]
            live = await family.live_children(tx.connection, run_id)
            if not (pending or live):
                await finish(services, tx, ending)
        await _stop_children(services, live, ending, use_tools)
        for entry in pending:
            # Whoever terminates a workflow wants nothing more sent, not even under a key.
            write = Write()
            if use_tools:
                write = await entries.prepare(services, tx.run, entry, may_attempt=ending.reason != "terminated")
            await driver.drive(services, entry, write)
    await queueing.pass_on(services.db, services.temporal, tx.run)
    return end_of(tx.run)


async def _stop_children(services: Services, run_ids: list[str], ending: Ending, use_tools: bool) -> None:
    """Ask them all to cancel, then see each to its end, which lets a write in flight finish."""
    theirs = Ending(reason="terminated" if ending.reason == "terminated" else "cancelled", detail="Its parent stopped.")
    for run_id in run_ids:
        async with runs.locked(services.db, run_id) as tx:
            await stop_run(tx, theirs)
        await services.temporal.cancel(run_id)
    for run_id in run_ids:
        await wind_down(services, run_id, theirs, use_tools=use_tools)


async def _close_transcript(services: Services, tx: RunTx) -> None:
    """Give every call its result, so that the conversation can go on in another run."""
    run = tx.run
    if run.progress.observed == run.progress.step:
        return
    step = await calls.of_step(tx.connection, run.id, run.progress.step, to_change=True)
    for call in services.runtime_tools.in_order(step):
        if call.result is None:
            await _close_call(services, tx, call)
    if step:
        results = result_blocks(step)
        if blocks.file_size(results):
            results = await off_loop(portable.without_long_pdfs, results)
        await transcript.append(tx, "user", results)
    run.progress.observed = run.progress.step


async def _close_call(services: Services, tx: RunTx, call: Call) -> None:
    review = await review_of(services, tx.connection, call)
    if runtime_tool := services.runtime_tools.of_call(call):
        await runtime_tool.close(tx, call, review)
    if call.result is not None:
        return
    if call.effect_id and (entry := await effects.get(tx.connection, call.effect_id)):
        deployed = services.as_known(tx.run)
        bound = deployed and deployed.find(call.tool, call.version)
        await tool_results.from_ledger(tx, call, entry, tool=bound.tool if bound else None, approval=review)
    elif review and review.decision and review.decision.verdict == "reject":
        await tool_results.fail(tx, call, "rejected", "A reviewer rejected this call.")
    elif call.attempts:
        await tool_results.fail(tx, call, "stopped", "The run stopped before this call finished.")
    else:
        await tool_results.fail(tx, call, "stopped", "The run stopped before this call ran.")
