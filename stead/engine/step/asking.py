"""Makes a model call that has been reserved, charges it, and records what came of it."""

import dataclasses

from stead.core.calls import Call
from stead.core.errors import RetryLater
from stead.core.protocol import Turn
from stead.engine.live_text import Preview
from stead.engine.services import Services
from stead.engine.step import endpoints, failures, replies, turns, verify
from stead.engine.step.request_planning import PlannedRequest
from stead.model.protocol import ModelFailure, Reply
from stead.runs import spending
from stead.store import runs
from stead.store.database import retry_while_database_down
from stead.store.runs import RunRow


async def ask(
    services: Services, run: RunRow, planned: PlannedRequest, reservation: str, seconds: float
) -> Turn | None:
    """Ask the model, and return the recorded step.

    A call that fails raises `RetryLater`, or returns None if the caller should choose the next action again at once.
    """
    try:
        reply = await _call(services, run, planned, reservation, seconds)
    except ModelFailure as error:
        failure = error
        retry = await retry_while_database_down(
            lambda: failures.record(services, run.id, planned, reservation, failure)
        )
        if retry:
            raise retry from None
        return None

    # A reply that has been paid for is recorded even when the activity is cancelled meanwhile.
    run, asked = await services.single_flight.join(
        reservation, lambda: retry_while_database_down(lambda: _record(services, run, planned, reservation, reply))
    )
    if asked is not None:
        return await turns.report(services, run, asked)
    if not run.halted and run.progress.step < planned.step:
        raise RetryLater("Another worker has taken this step over.")
    return await turns.report_recorded_step(services, run)


async def _call(services: Services, run: RunRow, planned: PlannedRequest, reservation: str, seconds: float) -> Reply:
    """Call the model, and pass a step's text to the run's streams as it is written."""
    live = Preview(run.id, reservation, planned.step, public=not verify.screens_answers(services.deployed(run)))
    on_delta = live.on_delta if planned.purpose == "step" else None
    with services.previews.showing(live):
        return await endpoints.call(services, dataclasses.replace(planned.request, seconds=seconds, on_delta=on_delta))


async def _record(
    services: Services, run: RunRow, planned: PlannedRequest, reservation: str, reply: Reply
) -> tuple[RunRow, list[Call] | None]:
    """Charge a reply and act on it. Returns the run and the reply's calls.

    The calls are None, and the reply is dropped, if its reservation has been charged in full meanwhile: by the run's
    end, or by a worker that took the step over.
    """
    validated = await replies.validate(services, run, planned, reply)
    async with runs.locked(services.db, run.id) as tx:
        if not spending.is_open(tx, reservation):
            return tx.run, None
        await spending.charge(tx, planned.cost(reply))
        asked = await replies.act_on(services, tx, planned, reply, validated)
    services.transcripts.extend(tx)
    return tx.run, asked
