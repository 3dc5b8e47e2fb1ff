"""What follows when a model call gives no reply."""

import random

from stead.core import events
from stead.core.budget import Usage
from stead.core.errors import RetryLater
from stead.core.records import Ending
from stead.engine import ending
from stead.engine.services import Services
from stead.engine.step import request_planning, summaries
from stead.engine.step.request_planning import PlannedRequest
from stead.model import size
from stead.model.protocol import ModelFailure
from stead.runs import spending
from stead.store import runs
from stead.store.runs import RunTx

MAX_FAILURES = 10


async def record(
    services: Services, run_id: str, planned: PlannedRequest, reservation: str, failure: ModelFailure
) -> RetryLater | None:
    """Charge a failed call, and mend its cause or end the run. Returns the wait, if the next try needs one."""
    async with runs.locked(services.db, run_id) as tx:
        if not spending.is_open(tx, reservation):
            return RetryLater("Another worker has taken this step over.")
        if failure.billed:
            await spending.charge_in_full(tx)
        else:
            await spending.charge(tx, Usage())
        tx.emit(
            events.ModelFailed(
                step=planned.step,
                requested=planned.prompt.model,
                seconds=planned.seconds_taken,
                kind=failure.kind,
                error=str(failure),
            )
        )
        tx.run.progress.setbacks.failures += 1
        return await _act_on(services, tx, planned, failure)


async def _act_on(services: Services, tx: RunTx, planned: PlannedRequest, failure: ModelFailure) -> RetryLater | None:
    marks = tx.run.progress.transcript
    failures = tx.run.progress.setbacks.failures
    match failure.kind:
        case _ if planned.purpose == "closing":
            await ending.finish(services, tx, request_planning.budget_exhausted(tx.run))
        case "overflow" if planned.purpose != "critic":
            await summaries.note_overflow(services, tx, str(failure))
        case "signature" if marks.thinking_from < marks.next_message:
            marks.drop_earlier_thinking()
        case "invalid" if size.media_bytes(planned.segment):
            # Otherwise one corrupt image would end this run and every later one of its conversation.
            marks.drop_earlier_files()
        case "deadline" if failures < MAX_FAILURES:
            pass  # Try again. If the time budget set the deadline, the next plan sees that it is spent.
        case "transient" if failures < MAX_FAILURES:
            backoff = min(0.5 * 2 ** (failures - 1), 60) * random.uniform(1, 1.25)
            # The API's own words may quote the prompt, so Temporal gets only the kind of failure.
            return RetryLater(str(failure).partition(":")[0], failure.retry_after or backoff, "model")
        case _:
            await ending.finish(services, tx, Ending(reason="model_error", detail=str(failure)))
    return None
