"""What follows when a model call gives no reply."""

from stead.core import events
from stead.core.budget import Usage
from stead.core.errors import RetryLater
from stead.core.records import Ending
from stead.engine import ending
from stead.engine.services import Services
from stead.engine.step import fallback, refused_files, request_planning, summaries
from stead.engine.step.request_planning import PlannedRequest
from stead.model import pace
from stead.model.protocol import ModelFailure
from stead.runs import spending
from stead.store import runs
from stead.store.runs import RunTx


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
                provider=planned.prompt.endpoint.label,
                request_id=failure.request_id,
                error=str(failure),
            )
        )
        tx.run.progress.setbacks.failures += 1
        return await _act_on(services, tx, planned, failure)


async def _act_on(services: Services, tx: RunTx, planned: PlannedRequest, failure: ModelFailure) -> RetryLater | None:
    marks = tx.run.progress.transcript
    state = tx.run.progress.fallback
    other = await fallback.next_model(services, tx, planned)
    match failure.kind:
        case _ if planned.purpose == "closing":
            await ending.finish(services, tx, request_planning.budget_exhausted(tx.run))
        case "overflow" if planned.purpose != "critic":
            await summaries.note_overflow(services, tx, str(failure))
        case "signature" if marks.thinking_from < marks.next_message:
            marks.drop_earlier_thinking()
        case "invalid" if refused_files.may_be_the_cause(tx.run.progress, planned.segment):
            # Otherwise one corrupt image would end this run and every later one of its conversation.
            refused_files.try_without_others(tx.run.progress, planned.segment)
        case "transient" | "deadline":
            return _after_passing_failure(tx, planned, failure, other)
        # A key that the agent's own model refuses is a mistake to mend. A fallback's must not cost the run.
        case "spend_cap" | "access" if other and (failure.kind == "spend_cap" or state.model_index):
            state.models_ruled_out.append(state.model_index)
            fallback.move(tx, planned, other, str(failure))
        case _:
            await ending.finish(services, tx, Ending(reason="model_error", detail=failure.with_request_id))
    return None


def _after_passing_failure(
    tx: RunTx, planned: PlannedRequest, failure: ModelFailure, other: fallback.NextModel | None
) -> RetryLater | None:
    """Move to the next model, or try again. Only the run's budget ends the tries."""
    progress = tx.run.progress
    failures = progress.setbacks.failures
    on_this_model = failures - progress.fallback.failures_at_move
    if other and on_this_model >= fallback.FAILURES_BEFORE_MOVING:
        fallback.move(tx, planned, other, str(failure))
        return None
    if failure.kind == "deadline":
        return None  # If the time budget set the deadline, the next plan sees that it is spent.

    has_tried_all = failures > fallback.FAILURES_BEFORE_MOVING * (1 + len(planned.prompt.fallback))
    pause = failure.retry_after or pace.backoff(on_this_model)
    if has_tried_all and not failure.rate_limited:
        pause = max(failure.retry_after or 0, pace.backoff(failures))
    if other and not has_tried_all:
        pause = min(pause, fallback.PATIENCE_SECONDS)
    # The API's own words may quote the prompt, so Temporal gets only the kind of failure.
    return RetryLater(str(failure).partition(":")[0], pause, "model")
