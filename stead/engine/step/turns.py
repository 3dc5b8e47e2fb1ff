"""Tells the workflow what a step has come to: the calls to run, what to wait for, or the run's end."""

from stead.core.calls import Call, needed_indexes
from stead.core.protocol import READS_AT_ONCE, PlannedCall, Turn, Wait
from stead.core.redact import preview, redact_json
from stead.core.text import signature
from stead.engine import ending
from stead.engine.calls import step_gate
from stead.engine.services import Services
from stead.engine.waits import waking
from stead.runs import queueing
from stead.store import calls
from stead.store.runs import RunRow


async def report_recorded_step(services: Services, run: RunRow) -> Turn:
    """Report the latest step on record, with those of its calls that have no result yet."""
    async with services.db.connection() as connection:
        step = await calls.of_step(connection, run.id, run.progress.step)
    return await report(services, run, step)


async def report(services: Services, run: RunRow, step: list[Call], held_by: str | None = None) -> Turn:
    """Report a step with these calls. Any that have not met the gate do so now, which opens their reviews."""
    if not run.halted and not all(call.gated for call in step):
        run, step = await step_gate.gate_step(services, run, step)
    turn = Turn(run.progress.step, usd=f"{run.usage.usd:.4f}", seconds=run.budget.seconds, stopped=run.halted)
    if run.ended_at:
        turn.end = ending.end_of(run)
        await queueing.pass_on(services.db, services.temporal, run)
    if run.halted:
        return turn

    held_by = held_by or run.progress.review_id
    waits = await _pending_waits(services, [held_by, *(call.review_id for call in step)])
    turn.wait = waits.get(held_by)
    if step:
        turn.said = preview(step[0].reasoning or "")
    turn.calls = [
        PlannedCall(call.index, _summary(call), call.read, waits.get(call.review_id), needed_indexes(call, step))
        for call in services.runtime_tools.in_order(step)
        if call.result is None
    ]
    _mark_quick_reads(services, run, turn.calls, step)
    return turn


def _mark_quick_reads(services: Services, run: RunRow, planned: list[PlannedCall], step: list[Call]) -> None:
    """Only the reads that open the step, and so run together. One after another, they would hold up signals."""
    tools = {call.index: call.tool for call in step}
    for call in planned[:READS_AT_ONCE]:
        if not call.read or call.needs:
            return
        call.quick = services.quick_reads.is_quick(run.agent, tools[call.index])


async def _pending_waits(services: Services, wait_ids: list[str | None]) -> dict[str | None, Wait | None]:
    wanted = {wait_id for wait_id in wait_ids if wait_id}
    if not wanted:
        return {}
    async with services.db.connection() as connection:
        return {wait_id: await waking.pending(services, connection, wait_id) for wait_id in wanted}


def _summary(call: Call) -> str:
    """The call as Temporal's web UI shows it."""
    return preview(signature(call.tool, redact_json(call.arguments), 1000), 180).replace("`", "'")
