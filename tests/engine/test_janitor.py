"""The janitor, and what an operator can do to a workflow in Temporal's UI."""

import asyncio
import uuid

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import EventType
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest

from stead.engine import janitor
from stead.engine.janitor import sweep
from stead.temporal import TemporalAway
from tests.harness import eventually, make_agent
from tests.outside import SEND, Outside, ending, outcomes, serve_spare, until, waiting


@pytest.fixture
async def swept(stead):
    """Serves an agent with the janitor's real schedule."""
    yield lambda agent: serve_spare(stead, agent, janitor_seconds=0.2)
    await stead.temporal.client.get_schedule_handle(f"stead-janitor-{stead.queue}").delete()


async def lost(*_):
    """A request to Temporal that the API did not live to send."""


async def test_janitor_starts_a_run_that_never_reached_temporal(stead, swept, monkeypatch):
    agent = make_agent()
    stead.model.script(["Done."])
    await swept(agent)
    await swept(agent)  # A second worker finds the schedule there.
    with monkeypatch.context() as patch:
        patch.setattr(stead.temporal, "start_run", lost)
        run = await stead.submit(agent)

    assert (await stead.ended(run))["output"] == "Done."


@pytest.mark.parametrize(
    ("request_name", "ends"), [("signal", ("resolved", None)), ("cancel", ("abandoned", "cancelled"))]
)
async def test_janitor_repeats_a_lost_request(stead, swept, monkeypatch, request_name, ends):
    agent = make_agent(Outside().send(effect="irreversible"))
    run = await stead.start(agent, [SEND, "Done."])
    review = await waiting(stead, run)
    with monkeypatch.context() as patch:
        patch.setattr(stead.temporal, request_name, lost)
        await (stead.decide(review) if request_name == "signal" else stead.post(f"runs/{run['id']}/cancel"))

    await swept(agent)

    assert ending(await stead.ended(run)) == ends


async def test_janitor_starts_an_undo_that_was_asked_for_while_temporal_was_away(stead, swept, monkeypatch):
    async def away(*_):
        raise TemporalAway("no answer")

    send = Outside().send()
    send.undo(lambda ctx, arguments, result: None)
    agent = make_agent(send)
    run = await stead.play(agent, [SEND, "Done."])
    with monkeypatch.context() as patch:
        patch.setattr(stead.temporal, "start_undo", away)
        await stead.post(f"runs/{run['id']}/undo", expect=202)

    await swept(agent)

    assert outcomes(await stead.run(run, wait=60)) == ["undone"]


async def test_janitor_closes_a_terminated_run_and_withdraws_its_review(stead, swept):
    agent = make_agent(Outside().send(effect="irreversible"))
    stead.model.script([SEND])
    await swept(agent)
    run = await stead.submit(agent)
    review = await stead.review(run)

    await stead.workflow(run).terminate()

    assert ending(await stead.ended(run)) == ("abandoned", "terminated")
    await stead.decide(review, expect=409)


async def test_slow_write_of_a_terminated_run_is_listed_and_holds_up_no_sweep(stead):
    outside = Outside()
    agent = make_agent(outside.send(["hold", "commit"]))
    stead.model.script([SEND])
    services = await stead.serve(agent)
    run = await stead.submit(agent)
    await outside.begun()
    await stead.workflow(run).terminate()

    async def noticed():
        await asyncio.wait_for(sweep(services, stead.queue), 40)
        return await stead.sql("SELECT 1 FROM runs WHERE id = $1 AND stopping IS NOT NULL", run["id"])

    await eventually(noticed)
    outside.release.set()
    await eventually(lambda: sweep(services, stead.queue))

    run = await stead.ended(run)
    assert (ending(run), outcomes(run)) == (("abandoned", "terminated"), ["done"])


@pytest.mark.parametrize("ended", [False, True], ids=["live", "ended"])
async def test_reset_to_any_point_repeats_no_effect_and_reopens_no_decision(stead, ended):
    outside = Outside()
    run = await stead.start(make_agent(outside.send(effect="irreversible")), [SEND, SEND, "Done."])
    await stead.decide(await stead.review(run))
    second = await waiting(stead, run)
    if ended:
        await stead.decide(second, "reject")
        await stead.workflow(run).result()
    history = await stead.workflow(run).fetch_history()
    first_run = history.events[0].workflow_execution_started_event_attributes.original_execution_run_id
    points = [e.event_id for e in history.events if e.event_type == EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED]

    for point in points:
        await stead.temporal.client.workflow_service.reset_workflow_execution(
            ResetWorkflowExecutionRequest(
                namespace=stead.temporal.client.namespace,
                workflow_execution=WorkflowExecution(workflow_id=run["id"], run_id=first_run),
                workflow_task_finish_event_id=point,
                request_id=str(uuid.uuid4()),
            )
        )
        if ended:
            assert (await stead.workflow(run).result())["status"] == "resolved"
        else:
            assert await waiting(stead, run) == second
    if not ended:
        await stead.decide(second, "reject")
    run = await until(stead, run, lambda now: now["ended_at"])

    assert len(points) > 3
    assert (run["status"], outside.sent, len(stead.model.requests)) == ("resolved", ["ann"], 3)
    assert len(await stead.events(run, "review_opened")) == 2


async def test_bad_row_and_broken_job_keep_the_janitor_from_nothing_else(stead, monkeypatch):
    async def broken(*_):
        raise ZeroDivisionError

    agent = make_agent(Outside().send(effect="irreversible"))
    stead.model.script([SEND])
    services = await stead.serve(agent)
    bad, good = await stead.submit(agent), await stead.submit(agent)
    for run in (bad, good):
        await waiting(stead, run)
        await stead.workflow(run).terminate()
    ((progress,),) = await stead.sql("SELECT progress FROM runs WHERE id = $1", bad["id"])
    await stead.sql("UPDATE runs SET progress = $2 WHERE id = $1", bad["id"], {"step": "not a number"})
    monkeypatch.setattr(janitor, "_JOBS", (broken, *janitor._JOBS))

    try:
        await eventually(lambda: sweep(services, stead.queue))
    finally:
        await stead.sql("UPDATE runs SET progress = $2 WHERE id = $1", bad["id"], progress)

    assert ending(await stead.run(good)) == ("abandoned", "terminated")
