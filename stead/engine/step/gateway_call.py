"""The one step of a gateway's run. Its call was recorded with the run, and the call's result ends the run."""

from stead.core import events, gateway
from stead.core.calls import Call, error_message
from stead.core.errors import RecordBehind, RetryLater
from stead.core.protocol import CallRef, StepRef, Turn
from stead.core.records import Ending, Reason
from stead.core.text import clip
from stead.engine import ending
from stead.engine.calls import gate
from stead.engine.calls.call_tool import call_tool
from stead.engine.services import Services
from stead.engine.step import turns
from stead.engine.tool_results import INLINE_CHARACTERS
from stead.gateway.declaration import GatewayAgent
from stead.store import calls, runs
from stead.store.calls import CALLS
from stead.store.runs import RunLock, RunTx
from stead.threads import off_loop
from stead.tools.results import Rendered

_REASONS: dict[str, Reason] = {
    "rejected": "approval_refused",
    "invalid_arguments": "declined",
    "tool_error": "declined",
    "check_failed": "verification_failed",
    "done_but_wrong": "verification_failed",
    "budget": "budget_exhausted",
}
"""Why a run ends whose call has this error. With any other, the tool was unavailable."""


async def advance(services: Services, lock: RunLock, ref: StepRef) -> Turn:
    """End the run if its call has a result, and otherwise tell the workflow to see the call through."""
    tx = await lock.acquire()
    call = await calls.get(tx.connection, ref.run_id, gateway.STEP, 0)
    if call.result is None and ref.step > gateway.STEP:
        raise RecordBehind("it lacks the result of its call")
    if not tx.run.progress.opening.frozen:
        await _open(services, tx, call)
    if call.result is None and _is_plain_read(services, call):
        # The caller is waiting, and this saves two activities. If the read has to wait, the workflow takes it up.
        await lock.commit()
        await call_tool(services, CallRef(ref.run_id, call.step, call.index, ref.seconds_left))
        tx = await lock.acquire()
        call = await calls.get(tx.connection, ref.run_id, call.step, call.index)
    if call.result is not None and not tx.run.halted:
        await _end(services, tx, call)
    await lock.commit()
    return await turns.report(services, tx.run, [call])


async def _open(services: Services, tx: RunTx, call: Call) -> None:
    """Bind the call to what this worker serves. The API went by a card, which a deploy may have outdated."""
    run = tx.run
    deployed = services.deployed(run)
    if not isinstance(deployed.agent, GatewayAgent):
        raise RetryLater(f"The worker that was asked does not serve the gateway {run.agent}.", 1, "worker")
    if services.tracing:
        await services.tracing.begin(tx.connection, run)
    tx.emit(events.RunStarted(agent=run.agent, version=run.version or "", model=""))
    if not deployed.agent.trusted:
        run.untrusted = True
        tx.taint(gateway.TAINT)
    call.taint = run.taint
    if bound := deployed.find(call.tool, call.version) or deployed.tools.get(call.tool):
        call.version = bound.tool.version
        call.read = bound.tool.effect == "read"
        call.gated = gate.runs_unasked(bound, call.taint)
        run.usage.tool_calls += 1
    await CALLS.update(tx.connection, call)
    tx.emit(
        events.ToolCalled(
            step=call.step, index=call.index, tool=call.tool, version=call.version, arguments=call.arguments
        )
    )
    run.progress.opening.frozen = True
    run.progress.opening.screened = True


def _is_plain_read(services: Services, call: Call) -> bool:
    return call.read and call.gated and call.review_id is None and not services.runtime_tools.of_call(call)


async def _end(services: Services, tx: RunTx, call: Call) -> None:
    run = tx.run
    run.progress.observed = call.step  # No model will read the result.
    if call.child_id:
        child = await runs.get(tx.connection, call.child_id)
        run.output = child.output
        why = Ending(reason=child.reason, detail=child.detail)
    elif call.error:
        why = Ending(reason=_REASONS.get(call.error, "tool_unavailable"), detail=clip(error_message(call), 2000))
    else:
        run.output = await _output(call)
        why = Ending()
    await ending.finish(services, tx, why)


async def _output(call: Call) -> object:
    """The result, or the start of a long one, since runs are listed with their outputs."""
    assert call.value
    if len(call.value) > INLINE_CHARACTERS:
        return clip((await off_loop(Rendered.load, call.value)).text, INLINE_CHARACTERS)
    return Rendered.load(call.value).value
