"""Runs a `write` or `irreversible` tool: clears it, hands it to the ledger, and gives the call the ledger's outcome."""

from stead.core.callbacks import id_of_write
from stead.core.calls import Call
from stead.core.errors import RetryLater
from stead.core.ledger import Entry
from stead.core.protocol import CallReport
from stead.core.records import Review
from stead.engine import tool_results
from stead.engine.calls import checks, clearance, pending, reports
from stead.engine.ledger import driver, entries
from stead.engine.services import Services
from stead.store import calls, runs
from stead.store.runs import RunRow, RunTx
from stead.tools.bound_tool import Parsed


async def begin(services: Services, run: RunRow, call: Call, approval: Review | None) -> CallReport:
    """Record a write's intent if the gate allows it now, and see it through."""
    bound = services.deployed(run).find(call.tool, call.version)
    if bound is None:
        raise RetryLater(f"The tool server has just changed {call.tool}.", 0.1)
    intended: list[Entry] = []

    async def intend(tx: RunTx, cleared: Call, parsed: Parsed) -> None:
        intended.append(await entries.intend(services, tx, cleared, bound, parsed))

    cleared = await clearance.clear(services, run, bound, call, approval, intend)
    if isinstance(cleared, CallReport):
        return cleared
    return await _see_through(services, run, call, approval, intended[0])


async def resume(services: Services, run: RunRow, call: Call, approval: Review | None) -> CallReport:
    """See through a write whose intent is already in the ledger."""
    assert call.effect_id
    async with services.db.connection() as connection:
        entry = await entries.get(connection, call.effect_id)
    return await _see_through(services, run, call, approval, entry)


async def _see_through(
    services: Services, run: RunRow, call: Call, approval: Review | None, entry: Entry
) -> CallReport:
    if entry.outcome == "pending":
        entry = await driver.drive(services, entry, await entries.prepare(services, run, entry))
    entry = await pending.mask_write(services, run, entry)
    bound = services.deployed(run).find(call.tool, call.version)
    complaint = await checks.of_write(services, run, bound, entry) if bound else None

    async with runs.locked(services.db, call.run_id) as tx:
        call = await calls.get(tx.connection, call.run_id, call.step, call.index)
        settled = await entries.get(tx.connection, entry.id)
        if (settled.outcome, settled.result) != (entry.outcome, entry.result):
            raise RetryLater("A late result has arrived, and has yet to be checked.", 0.05)
        if call.result is None and settled.outcome == "accepted" and not tx.run.halted:
            return await reports.pending(services, tx, call, id_of_write(entry.id))
        if call.result is None and settled.outcome not in ("unknown", "accepted"):
            tool = bound.tool if bound else None
            await tool_results.from_ledger(tx, call, settled, tool=tool, approval=approval, complaint=complaint)
        elif call.result is None and not tx.run.halted:
            assert settled.outcome_review_id
            return await reports.waiting_for(services, tx, settled.outcome_review_id)
        return reports.of_call(tx, call)
