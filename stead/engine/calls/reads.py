"""Runs a `read` or `local` tool. It is safe to run again, so it gets up to three attempts and no ledger entry."""

import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import timedelta

from stead.core.calls import Call
from stead.core.errors import RetryLater, ToolError
from stead.core.ledger import FRESH_CLAIM_SECONDS, MAX_ATTEMPTS
from stead.core.protocol import CallReport
from stead.core.records import Review
from stead.engine import returned_files, tool_context, tool_results, user_code
from stead.engine.calls import checks, clearance, gate, pending, reports
from stead.engine.ledger import attempts
from stead.engine.returned_files import Origin
from stead.engine.services import Services
from stead.engine.workspaces import working_copy
from stead.runs import callbacks, pausing
from stead.store import calls, runs
from stead.store.calls import CALLS
from stead.store.database import retry_while_database_down
from stead.store.runs import RunRow, RunTx
from stead.tools.bound_tool import BoundTool, Parsed
from stead.tools.results import Pending, Rendered
from stead.tools.runner import Attempt

log = logging.getLogger(__name__)


@dataclass
class _Outcome:
    attempt: Attempt
    complaint: str | None = None
    """What the tool's `check` hook found wrong with the result."""
    result: Rendered | None = None
    save_workspace: working_copy.Save | None = None

    @property
    def is_transient(self) -> bool:
        lost_connection = isinstance(self.attempt.error, ConnectionError | TimeoutError)
        return lost_connection or self.attempt.kind in ("transient", "timeout")


async def claim_attempt(services: Services, tx: RunTx, call: Call) -> bool:
    """Take an attempt for this worker, or give the call an error if none is left.

    Only the tool's failure or a lost worker uses an attempt up.
    """
    holder = call.worker if call.attempts else None
    if holder == services.lease.worker:
        return True  # An outage came between this worker's claim and its call.
    if holder:
        if call.deadline and tx.now < call.deadline and await services.lease.is_alive(tx.connection, holder):
            raise RetryLater(f"An earlier attempt at {call.tool} may still be running.", 0.5, "tool")
        await user_code.note_lost_worker(tx, call.tool, holder)
    if call.attempts >= MAX_ATTEMPTS or call.tool in tx.run.progress.hazards.dangerous_tools:
        await tool_results.fail(tx, call, "unavailable", f"The call was interrupted {call.attempts} times.")
        return False
    bound = _tool_of(services, tx.run, call)
    await tool_context.take_turn(services, tx.connection, bound)
    call.attempts += 1
    call.began_at = call.began_at or tx.now
    call.worker = services.lease.worker
    call.deadline = tx.now + timedelta(seconds=bound.tool.timeout)
    await CALLS.update(tx.connection, call)
    return True


async def attempt(services: Services, run: RunRow, call: Call, approval: Review | None) -> CallReport | None:
    """Make the attempt that this worker has claimed. Raises `RetryLater` when another is to follow.

    None when the tool has returned `Pending`.
    """
    bound = _tool_of(services, run, call)
    try:
        parsed = None
        if approval or not gate.runs_unasked(bound, call.taint):
            cleared = await clearance.clear(services, run, bound, call, approval)
            if isinstance(cleared, CallReport):
                return cleared
            parsed = cleared
        outcome = await _run(services, run, bound, call, approval, parsed)
    except RetryLater:
        await retry_while_database_down(lambda: calls.release(services.db, call, begun=False))
        raise

    try_again = outcome.is_transient and call.attempts < MAX_ATTEMPTS and not outcome.attempt.blocks_loop
    if bound.tool.effect == "local":
        await _capture_workspace(services, run, outcome)
    if try_again:
        await retry_while_database_down(lambda: calls.release(services.db, call))
        raise user_code.attempt_failed(call.tool, call.attempts)
    if outcome.attempt.kind == "exception":
        log.warning("%s raised in run %s", call.tool, call.run_id, exc_info=outcome.attempt.error)
    if isinstance(outcome.attempt.value, Pending):
        await retry_while_database_down(lambda: _accept(services, bound, call, outcome))
        return None
    if outcome.attempt.kind == "returned":
        outcome.result = await user_code.rendered(outcome.attempt.value)
    if outcome.result and not outcome.complaint:
        origin = Origin(call.run_id, call.step, call.tool, call.index)
        outcome.result = await returned_files.keep(services.db, outcome.result, origin)
    return await retry_while_database_down(lambda: _store(services, bound, call, approval, outcome))


def _tool_of(services: Services, run: RunRow, call: Call) -> BoundTool:
    bound = services.deployed(run).find(call.tool, call.version)
    if bound is None:
        raise RetryLater(f"The tool server has just changed {call.tool}.", 0.1)
    return bound


async def _run(
    services: Services, run: RunRow, bound: BoundTool, call: Call, approval: Review | None, parsed: Parsed | None
) -> _Outcome:
    """Run the tool, and its `check` hook on the result."""
    cleared_at = time.monotonic()
    try:
        parsed = parsed or await user_code.parse(services, run, bound, call.arguments)
    except ToolError as error:
        return _Outcome(Attempt("tool_error", error=error))
    ctx = await tool_context.of_read(services, run, bound, call, approval)
    if time.monotonic() - cleared_at >= FRESH_CLAIM_SECONDS:  # A workspace can take long to restore.
        async with runs.locked(services.db, run.id) as tx:
            pausing.require_unpaused(tx, call.tool)
    ran = await services.runner.run(
        bound.call,
        ctx,
        parsed.values,
        timeout=bound.tool.timeout,
        is_async=bound.is_async,
        name=f"the tool {call.tool}",
    )
    if ran.kind == "not_begun":
        raise user_code.loop_is_blocked(services)
    if ran.kind != "returned" or isinstance(ran.value, Pending):
        return _Outcome(ran)
    if "check" in bound.hooks and isinstance(ran.value, Iterator):  # The hook would use it up.
        ran = replace(ran, value=await user_code.rendered(ran.value))
    return _Outcome(ran, await checks.complaint(services, run, bound, ctx, parsed.values, ran.value))


async def _capture_workspace(services: Services, run: RunRow, outcome: _Outcome) -> None:
    """Keep what a `local` call changed if it succeeded, and drop it otherwise."""
    succeeded = outcome.attempt.kind == "returned" and not outcome.complaint
    finished = outcome.attempt.kind != "timeout"
    try:
        outcome.save_workspace = await working_copy.capture(services, run, keep=succeeded, finished=finished)
    except ToolError as error:  # The workspace is over its limit.
        outcome.attempt = Attempt("tool_error", error=error)


async def _accept(services: Services, bound: BoundTool, claimed: Call, outcome: _Outcome) -> None:
    """Record that the read's result will come later."""
    async with runs.locked(services.db, claimed.run_id) as tx:
        call = await calls.get(tx.connection, claimed.run_id, claimed.step, claimed.index)
        if call.result is not None or tx.run.halted or await pending.of_read(tx.connection, call):
            return
        if outcome.save_workspace:
            await outcome.save_workspace(tx)
            tx.run.progress.repetition.moved_on_at = tx.now
        acceptance = attempts.acceptance_of(
            outcome.attempt.value,
            can_poll="reconcile" in bound.hooks,
            review_seconds=services.deployed(tx.run).review_seconds,
        )
        await callbacks.accept_read(tx, call, tool_context.key_of_read(call), acceptance)


async def _store(
    services: Services, bound: BoundTool, claimed: Call, approval: Review | None, outcome: _Outcome
) -> CallReport:
    ran = outcome.attempt
    source = tool_results.source_of(claimed, bound.tool.trusted)
    no_result = f"No result within {bound.tool.timeout:g} s"
    async with runs.locked(services.db, claimed.run_id) as tx:
        call = await calls.get(tx.connection, claimed.run_id, claimed.step, claimed.index)
        if call.result is not None:
            return reports.of_call(tx, call)
        if outcome.save_workspace:
            await outcome.save_workspace(tx)
        if outcome.complaint:
            await tool_results.fail(tx, call, "check_failed", outcome.complaint, source=source)
        elif outcome.result:
            notes = tool_results.review_notes(claimed, approval)
            await tool_results.succeed(tx, call, outcome.result, source=source, tool=bound.tool, notes=notes)
            if bound.tool.effect == "local":
                tx.run.progress.repetition.moved_on_at = tx.now
        elif ran.blocks_loop:
            user_code.ban_tool(tx, call.tool)
            await tool_results.fail(tx, call, "timeout", f"{no_result}, and it blocked a worker.")
        elif ran.kind == "timeout":
            await tool_results.fail(tx, call, "timeout", f"{no_result}, in {MAX_ATTEMPTS} attempts.")
        elif outcome.is_transient:
            await tool_results.fail(tx, call, "unavailable", ran.message, source=source)
        else:
            await tool_results.fail(tx, call, ran.kind, ran.message, source=source)
    return reports.of_call(tx, call)
