"""What the workflow is told of a call."""

from stead.core.calls import Call
from stead.core.protocol import CallReport
from stead.core.redact import preview
from stead.engine.services import Services
from stead.engine.waits import waking
from stead.store.runs import RunTx


def of_call(tx: RunTx, call: Call) -> CallReport:
    """Report a call that has its result, or whose run has stopped."""
    summary = call.gist or ""
    if call.gist is not None and call.error:
        summary = f"{call.error}: {summary}"
    return CallReport(preview(summary, 160), stopped=tx.run.halted, events=tx.run.event_seq)


async def waiting_for(services: Services, tx: RunTx, wait_id: str) -> CallReport:
    """Report a call that cannot go on until an open wait is settled."""
    wait = await waking.pending(services, tx.connection, wait_id)
    assert wait
    return CallReport(wait=wait)


async def pending(services: Services, tx: RunTx, call: Call, callback_id: str) -> CallReport:
    """Report a call that waits for its callback. A plan's next step waits too, since this one may yet fail."""
    report = await waiting_for(services, tx, callback_id)
    report.in_background = not call.is_part
    return report
