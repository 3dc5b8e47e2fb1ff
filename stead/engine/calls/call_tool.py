"""Takes one call as far as it can go: to its result, or to something that the run must wait for."""

import time

from stead.core.calls import Call, CallState, ToolKind, state_of
from stead.core.errors import Paused
from stead.core.protocol import CallRef, CallReport
from stead.core.records import Review
from stead.engine import personal_tools, tool_results
from stead.engine.call_reviews import review_of
from stead.engine.calls import gate, pending, reads, repeats, reports, writes
from stead.engine.runtime_tool import Use
from stead.engine.services import Services
from stead.runs import pausing
from stead.runs.stopping import stop_undecided
from stead.store import calls, effects, runs
from stead.store.database import retry_while_database_down
from stead.store.runs import RunLock, RunRow, RunTx


async def call_tool(services: Services, ref: CallRef) -> CallReport:
    """Advance one tool call. The work survives a cancelled activity, and a retry on the same worker joins it."""
    key = (ref.run_id, ref.step, ref.index)
    return await services.single_flight.join(
        key, lambda: retry_while_database_down(lambda: _advance_or_wait(services, ref))
    )


async def _advance_or_wait(services: Services, ref: CallRef) -> CallReport:
    """Advance the call. If a pause stops it on its way to an attempt, make the run wait for that pause."""
    while True:
        try:
            return await _advance(services, ref)
        except Paused:
            async with runs.locked(services.db, ref.run_id) as tx:
                call = await calls.get(tx.connection, ref.run_id, ref.step, ref.index)
                if pausing.holds(tx, call.tool) and not tx.run.halted:
                    return await reports.waiting_for(services, tx, await pausing.hold(tx, call.tool))


async def _advance(services: Services, ref: CallRef) -> CallReport:
    began = time.monotonic()
    out_of_time = ref.seconds_left is not None and ref.seconds_left <= 0
    async with RunLock(services.db, ref.run_id) as lock:
        tx = await lock.acquire()
        run = tx.run
        call = await calls.get(tx.connection, ref.run_id, ref.step, ref.index)
        if services.tracing:
            services.tracing.enter(run, call)
        while True:
            review = None if call.result is not None else await review_of(services, tx.connection, call)
            expected = await pending.of_read(tx.connection, call)
            kind = _kind_of(services, run, call)
            paused = pausing.holds(tx, call.tool)
            consent_id = await _consent_awaited(services, tx, call, kind)
            match state_of(
                call,
                kind,
                review,
                stopped=run.halted,
                out_of_time=out_of_time,
                is_pending=bool(expected),
                paused=paused,
                needs_consent=consent_id is not None,
            ):
                case CallState.ANSWERED | CallState.STOPPED:
                    return reports.of_call(tx, call)

                case CallState.NEEDS_ARGUMENTS:
                    await services.runtime_tools.owner_of_parts.begin_part(tx, call)

                case CallState.UNSERVED:
                    raise services.why_not_served(run)

                case CallState.AWAITING_REVIEW:
                    assert review
                    return await reports.waiting_for(services, tx, review.id)

                case CallState.AWAITING_CONSENT:
                    assert consent_id
                    return await reports.waiting_for(services, tx, consent_id)

                case CallState.REVIEW_LAPSED:
                    assert review
                    await stop_undecided(tx, review)

                case CallState.REJECTED:
                    assert review
                    await _answer_rejected(services, tx, call, review)

                case CallState.RETIRED:
                    refusal = gate.retired(services, call)
                    await tool_results.fail(tx, call, refusal.kind, refusal.message)

                case CallState.BANNED:
                    message = "It has killed or blocked workers, and is not called again."
                    await tool_results.fail(tx, call, "unavailable", message)

                case CallState.OUT_OF_TIME:
                    await tool_results.fail(tx, call, "budget", "The run's budget for seconds has run out.")

                case CallState.PAUSED:
                    return await reports.waiting_for(services, tx, await pausing.hold(tx, call.tool))

                case CallState.FOR_RUNTIME_TOOL:
                    return await _use_runtime_tool(services, lock, Use(tx, call, review, seconds_left=ref.seconds_left))

                case CallState.READY_TO_READ:
                    if await reads.claim_attempt(services, tx, call):
                        await lock.commit()
                        with services.quick_reads.timed(run.agent, call.tool, began):
                            report = await reads.attempt(services, run, call, review)
                        return report or await _advance(services, ref)

                case CallState.PENDING_READ:
                    assert expected
                    if expected.state != "closed":
                        return await reports.pending(services, tx, call, expected.id)
                    await lock.commit()
                    return await pending.finish_read(services, run, call, review, expected.answer)

                case CallState.READY_TO_WRITE:
                    await lock.commit()
                    return await writes.begin(services, run, call, review)

                case CallState.IN_LEDGER:
                    await lock.commit()
                    return await writes.resume(services, run, call, review)


def _kind_of(services: Services, run: RunRow, call: Call) -> ToolKind:
    if not services.serves(run):
        return ToolKind.UNSERVED
    deployed = services.deployed(run)
    if services.runtime_tools.find(deployed.agent, call):
        return ToolKind.RUNTIME
    bound = deployed.find(call.tool, call.version)
    if bound is None:
        return ToolKind.RETIRED
    if call.tool in run.progress.hazards.dangerous_tools:
        return ToolKind.BANNED
    return ToolKind.WRITE if bound.writes else ToolKind.READ


async def _consent_awaited(services: Services, tx: RunTx, call: Call, kind: ToolKind) -> str | None:
    was_tried = call.attempts or call.effect_id
    if call.result is not None or not was_tried or kind not in (ToolKind.READ, ToolKind.WRITE):
        return None
    return await personal_tools.consent_awaited(services, tx, services.deployed(tx.run).server_of(call.tool))


async def _answer_rejected(services: Services, tx: RunTx, call: Call, review: Review) -> None:
    assert review.decision
    message = f"A reviewer rejected this {review.kind}."
    twins = await effects.of_conversation(tx.connection, tx.run, call.fingerprint) if call.fingerprint else []
    if repeats.have_succeeded(twins):
        await repeats.reject(tx, call, message)
    else:
        await tool_results.fail(tx, call, "rejected", message)
    if tool := services.runtime_tools.of_call(call):
        await tool.after_refusal(tx, call)


async def _use_runtime_tool(services: Services, lock: RunLock, use: Use) -> CallReport:
    tool = services.runtime_tools.of_call(use.call)
    assert tool
    if tool.prepares:
        await lock.commit()
        prepared = await tool.prepare(use.tx.run, use.call)
        tx = await lock.acquire()
        call = await calls.get(tx.connection, use.call.run_id, use.call.step, use.call.index)
        if call.result is not None or tx.run.halted:
            return reports.of_call(tx, call)
        pausing.require_unpaused(tx, call.tool)
        use = Use(tx, call, use.review, prepared, use.seconds_left)
    return await tool.perform(use) or reports.of_call(use.tx, use.call)
