"""Judges a call once more when its turn has come, as things stand then."""

from collections.abc import Awaitable, Callable

from stead.core import events
from stead.core.calls import Call
from stead.core.errors import RetryLater
from stead.core.protocol import CallReport
from stead.core.records import Ending, Review
from stead.engine.calls import gate, reports, review_warnings, step_gate, vouching
from stead.engine.judgements import Allow, NeedsReview
from stead.engine.services import Services
from stead.runs import pausing
from stead.runs.stopping import stop_run
from stead.store import calls, gateway_calls, runs
from stead.store.runs import RunRow, RunTx
from stead.tools.bound_tool import BoundTool, Parsed

Go = Callable[[RunTx, Call, Parsed], Awaitable[None]]


async def clear(
    services: Services, run: RunRow, bound: BoundTool, call: Call, approval: Review | None, go: Go | None = None
) -> Parsed | CallReport:
    """The arguments that the call may run with, or the report of why it does not run now.

    `go` is called in the transaction that clears the call, so that a write's intent is recorded with it.
    """
    if approval:
        judgement = await gate.recheck(services, run, bound, call, approval)
    else:
        judgement = await gate.judge(services, run, bound, call)
    if isinstance(judgement, NeedsReview):
        await review_warnings.add_to(services, run, [(call, judgement)])

    async with runs.locked(services.db, run.id) as tx:
        now = await calls.get(tx.connection, call.run_id, call.step, call.index)
        if now.result is not None or tx.run.halted:
            return reports.of_call(tx, now)
        if (now.review_id, now.effect_id) != (call.review_id, call.effect_id):
            raise RetryLater("Another worker has moved this call on.", 0.1)
        if not isinstance(judgement, Allow):
            await step_gate.apply(tx, services.deployed(run), now, judgement)
            if now.result is None and now.review_id:
                return await reports.waiting_for(services, tx, now.review_id)
            return reports.of_call(tx, now)
        pausing.require_unpaused(tx, call.tool)
        if bound.writes and run.ancestors and not await _family_allows(services, tx, judgement):
            return reports.of_call(tx, now)
        if bound.writes and run.gateway_caller:
            await _take_callers_turn(tx, judgement)
        if judgement.waived:
            tx.emit(events.ApprovalWaived(step=call.step, index=call.index, tool=call.tool, why=judgement.waived))
        if judgement.vouched:
            vouching.announce(tx, call, judgement.vouched)
        if approval:
            await vouching.remember_approval(tx, bound, approval, judgement.parsed)
        if go:
            await go(tx, now, judgement.parsed)
    return judgement.parsed


async def _take_callers_turn(tx: RunTx, judgement: Allow) -> None:
    """A caller's calls run side by side, and a rule must not pass two writes that each saw only the other's absence."""
    assert tx.run.gateway_caller
    await gateway_calls.lock(tx.connection, tx.run.gateway_caller)
    if judgement.effects_seen is None:
        return
    if len(await gateway_calls.other_writes(tx.connection, tx.run)) != judgement.earlier_effects_seen:
        raise RetryLater("The caller has made another write since this one was judged.", 0.05)


async def _family_allows(services: Services, tx: RunTx, judgement: Allow) -> bool:
    """Lock a sub-agent's ancestors before its write, and stop it if one of them has stopped."""
    ancestors = [await runs.lock(tx.connection, ancestor) for ancestor in tx.run.ancestors]
    if any(ancestor.run.halted for ancestor in ancestors):
        await stop_run(tx, Ending(reason="cancelled", detail="Its parent stopped."))
        return False
    # Sub-agents run side by side, and a rule must not pass two writes that each saw only the other's absence.
    if judgement.effects_seen is not None:
        history = await services.histories.read(tx.connection, tx.run.root_id)
        if len(history.effects) != judgement.effects_seen:
            raise RetryLater("Another sub-agent has made a write since this one was judged.", 0.05)
    return True
