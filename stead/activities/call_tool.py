"""Takes one call as far as it can go: to its result, or to a review."""

import logging
from dataclasses import dataclass
from datetime import timedelta

from stead.activities import answers, checks, gate, grants, ledger, repeats, user_code, workspaces, writes
from stead.activities.controls import Use, children, plans
from stead.activities.gate import Allow
from stead.activities.services import Services
from stead.core.errors import Later, ToolError
from stead.core.ledger import MAX_ATTEMPTS, Entry
from stead.core.protocol import CallRef, CallReport
from stead.core.records import Ending, Review
from stead.core.redact import preview
from stead.core.text import digest
from stead.store import calls, effects, reviews, runs
from stead.store.calls import CALLS, Call
from stead.store.database import persistently
from stead.store.runs import RunRow, RunTx
from stead.tools.callee import Callee, Parsed
from stead.tools.runner import Attempt

log = logging.getLogger(__name__)

_TRANSIENT = (ConnectionError, TimeoutError)


@dataclass
class _Open:
    """A call that has no result yet, and waits for nobody."""

    run: RunRow
    call: Call
    approval: Review | None
    entry: Entry | None = None
    parsed: Parsed | None = None


async def call_tool(services: Services, ref: CallRef) -> CallReport:
    key = (ref.run_id, ref.step, ref.index)
    return await services.flights.join(key, lambda: persistently(lambda: _advance(services, ref)))


async def _advance(services: Services, ref: CallRef) -> CallReport:
    async with runs.locked(services.db, ref.run_id) as tx:
        found = await _look(services, tx, await calls.get(tx.connection, ref.run_id, ref.step, ref.index), ref)
    if isinstance(found, CallReport):
        return found
    if control := services.served(found.run).control(found.call.tool):
        assert control.prepare
        prepared = await control.prepare(services, found.run, found.call)
        async with runs.locked(services.db, ref.run_id) as tx:
            call = await calls.get(tx.connection, ref.run_id, ref.step, ref.index)
            if call.result is None and not tx.run.halted:
                await control.perform(Use(services, tx, call, prepared=prepared))
            return _report(tx, call)
    callee = services.served(found.run).find(found.call.tool, found.call.version)
    if found.entry is None:
        assert callee
        try:
            if report := await _clear(services, found, callee):
                return report
            if found.entry is None:
                return await _read(services, found, callee)
        except Later:
            # A read that was put off has used no attempt. One that failed has given up its claim already.
            await persistently(lambda: calls.release(services.db, found.call, begun=False))
            raise
    return await _write(services, found, found.entry, callee)


async def _look(services: Services, tx: RunTx, call: Call, ref: CallRef) -> _Open | CallReport:
    """Everything that the record alone settles."""
    if call.plan_step and not (call.begun or call.result or tx.run.halted):
        await plans.begin_step(tx, call)
    if call.result is not None or tx.run.halted:
        return _report(tx, call)
    served = services.served(tx.run)
    if review := await reviews.of_call(tx.connection, call):
        if review.status == "open":
            return CallReport(wait=gate.wait_for(services, await reviews.get(tx.connection, review.id)))
        if review.decision is None:
            await reviews.stop_undecided(tx, review)
            return _report(tx, call)
        if review.decision.verdict == "reject":
            await _answer_rejected(tx, call, review)
            if review.kind == "plan":
                await plans.count_failure(tx)
            return _report(tx, call)
    if services.tracing:
        services.tracing.enter(tx.run, call)
    if call.effect_id:
        return _Open(tx.run, call, review, await ledger.get_entry(tx.connection, call.effect_id))
    callee = served.find(call.tool, call.version)
    if call.child_id:  # Whatever has been deployed since, a sub-agent that has begun is seen through.
        if waiting := await children.see_through(tx, call):
            return waiting
    elif control := served.control(call.tool):
        if control.prepare:
            return _Open(tx.run, call, review)
        if waiting := await control.perform(Use(services, tx, call, review, seconds_left=ref.seconds_left)):
            return waiting
    elif callee is None:
        await gate.apply(tx, served, call, gate.retired(call))
    elif call.tool in tx.run.progress.dangerous_tools:
        await answers.fail(tx, call, "unavailable", "It has killed or blocked workers, and is not called again.")
    elif callee.writes and ref.seconds_left is not None and ref.seconds_left <= 0:
        await answers.fail(tx, call, "budget", "The run's budget for seconds has run out.")
    elif not (callee.writes or await _claim(services, tx, call, callee)):
        await answers.fail(tx, call, "unavailable", f"The call was interrupted {call.attempts} times.")
    else:
        return _Open(tx.run, call, review)
    return _report(tx, call)


async def _answer_rejected(tx: RunTx, call: Call, review: Review) -> None:
    assert review.decision
    message = f"A reviewer rejected this {review.kind}."
    if review.decision.text:
        message += f" Their comment: {review.decision.text}"
    twins = await effects.of_conversation(tx.connection, tx.run, call.fingerprint) if call.fingerprint else []
    if repeats.have_succeeded(twins):
        await answers.fail(tx, call, "rejected", message, advice=repeats.REJECTED, write=call.fingerprint)
    else:
        await answers.fail(tx, call, "rejected", message)


async def _claim(services: Services, tx: RunTx, call: Call, callee: Callee) -> bool:
    """Take an attempt at a read, if one is left. Only the tool's failure or a lost worker uses one up."""
    holder = call.worker if call.attempts else None
    if holder == services.lease.worker:
        return True  # An outage came between this worker's claim and its call.
    if holder and call.deadline and tx.now < call.deadline and await services.lease.is_alive(tx.connection, holder):
        raise Later(f"An earlier attempt at {call.tool} may still be running.", 0.5, "tool")
    if holder:
        await user_code.note_lost_worker(tx, call.tool, holder)
    if call.attempts >= MAX_ATTEMPTS or call.tool in tx.run.progress.dangerous_tools:
        return False
    await grants.take_turn(services, tx.connection, callee)
    before = CALLS.dump(call)
    call.attempts, call.began_at = call.attempts + 1, call.began_at or tx.now
    call.worker, call.deadline = services.lease.worker, tx.now + timedelta(seconds=callee.tool.timeout)
    await CALLS.update(tx.connection, call, before)
    return True


async def _clear(services: Services, found: _Open, callee: Callee) -> CallReport | None:
    """Judge the call once more, as things stand now. A write that passes gets its ledger entry."""
    run, call, served = found.run, found.call, services.served(found.run)
    if found.approval:
        judgement = await gate.recheck(services, run, callee, call, found.approval)
    elif gate.runs_unasked(callee, call.taint):
        return None
    else:
        judgement = await gate.judge(services, run, callee, call)
    if isinstance(judgement, gate.Ask):
        await gate.add_cautions(services, run, [(call, judgement)])

    async with runs.locked(services.db, run.id) as tx:
        now = await calls.get(tx.connection, call.run_id, call.step, call.index)
        if now.result is not None or tx.run.halted:
            return _report(tx, now)
        if (now.review_id, now.effect_id) != (call.review_id, call.effect_id):
            raise Later("Another worker has moved this call on.", 0.1)
        if not isinstance(judgement, Allow):
            opened = await gate.apply(tx, served, now, judgement)
            return CallReport(wait=gate.wait_for(services, opened)) if opened else _report(tx, now)
        if run.ancestors and callee.writes:
            if any([(await runs.lock(tx.connection, ancestor)).run.halted for ancestor in run.ancestors]):
                await reviews.stop_run(tx, Ending(reason="cancelled", detail="Its parent stopped."))
                return _report(tx, now)
            # Sub-agents run side by side, and a rule must not pass two writes that each saw only the other's absence.
            seen = judgement.effects_seen
            if seen is not None and len((await services.histories.read(tx.connection, run.root_id)).effects) != seen:
                raise Later("Another sub-agent has made a write since this one was judged.", 0.05)
        if judgement.waived:
            tx.emit("approval_waived", step=call.step, index=call.index, tool=call.tool, why=judgement.waived)
        found.parsed = judgement.parsed
        if callee.writes:
            found.entry = await writes.intend(tx, now, callee, judgement.parsed)
    return None


async def _read(services: Services, found: _Open, callee: Callee) -> CallReport:
    call, tool, approval = found.call, callee.tool, found.approval
    complaint = None
    try:
        parsed = found.parsed or await user_code.parse(services, found.run, callee, call.arguments)
    except ToolError as error:
        attempt = Attempt("tool_error", error=error)
    else:
        key = digest(call.run_id, call.step, call.index)
        ctx = await grants.context(services, found.run, callee, approval.decision if approval else None, key)
        attempt = await services.runner.run(
            callee.call,
            ctx,
            parsed.values,
            timeout=tool.timeout,
            is_async=callee.is_async,
            name=f"the tool {tool.name}",
        )
        if attempt.kind == "not_begun":
            raise user_code.loop_is_blocked(services)
        if attempt.kind == "returned":
            complaint = await checks.complaint(services, found.run, callee, ctx, parsed.values, attempt.value)
    transient = attempt.kind in ("transient", "timeout") or isinstance(attempt.error, _TRANSIENT)
    again = transient and call.attempts < MAX_ATTEMPTS and not attempt.blocks_loop
    save = None
    if tool.effect == "local":
        try:
            save = await workspaces.capture(
                services,
                found.run,
                keep=attempt.kind == "returned" and not complaint,
                finished=attempt.kind != "timeout",
            )
        except ToolError as error:  # The workspace is over its limit.
            attempt = Attempt("tool_error", error=error)
    if again:
        await persistently(lambda: calls.release(services.db, call))
        raise ledger.attempt_failed(call.tool, call.attempts)
    if attempt.kind == "exception":
        log.warning("%s raised in run %s", call.tool, call.run_id, exc_info=attempt.error)
    source = answers.source_of(call, tool.trusted)
    result = await user_code.rendered(attempt.value) if attempt.kind == "returned" else None

    async def record() -> CallReport:
        async with runs.locked(services.db, call.run_id) as tx:
            now = await calls.get(tx.connection, call.run_id, call.step, call.index)
            if now.result is not None:
                return _report(tx, now)
            if save:
                await save(tx)
            if complaint:
                await answers.fail(tx, now, "check_failed", complaint, source=source)
            elif result:
                await answers.succeed(tx, now, result, source=source, notes=answers.review_notes(call, approval))
                if tool.effect == "local":
                    tx.run.progress.moved_on_at = tx.now
            elif attempt.blocks_loop:
                user_code.ban_tool(tx, call.tool)
                await answers.fail(tx, now, "timeout", f"No result within {tool.timeout:g} s, and it blocked a worker.")
            elif attempt.kind == "timeout":
                await answers.fail(
                    tx, now, "timeout", f"No result within {tool.timeout:g} s, in {MAX_ATTEMPTS} attempts."
                )
            else:
                await answers.fail(
                    tx, now, "unavailable" if transient else attempt.kind, attempt.message, source=source
                )
        return _report(tx, now)

    return await persistently(record)


async def _write(services: Services, found: _Open, entry: Entry, callee: Callee | None) -> CallReport:
    call = found.call
    if entry.outcome == "pending":
        entry = await ledger.drive(services, entry, await writes.prepare(services, found.run, entry))
    complaint = None
    if callee and "check" in callee.hooks:
        complaint = await checks.of_write(services, found.run, callee, entry, await answers.result_of(entry))
    async with runs.locked(services.db, call.run_id) as tx:
        call = await calls.get(tx.connection, call.run_id, call.step, call.index)
        settled = await ledger.get_entry(tx.connection, entry.id)
        if settled.result != entry.result:
            raise Later("A late result has arrived, and has yet to be checked.", 0.05)
        if call.result is None and settled.outcome != "unknown":
            await answers.from_ledger(
                tx, call, settled, tool=callee.tool if callee else None, approval=found.approval, complaint=complaint
            )
        elif call.result is None and not tx.run.halted:
            assert settled.outcome_review_id
            return CallReport(wait=gate.wait_for(services, await reviews.get(tx.connection, settled.outcome_review_id)))
        return _report(tx, call)


def _report(tx: RunTx, call: Call) -> CallReport:
    gist = "" if call.gist is None else f"{call.error}: {call.gist}" if call.error else call.gist
    return CallReport(preview(gist, 160), stopped=tx.run.halted, events=tx.run.event_seq)
