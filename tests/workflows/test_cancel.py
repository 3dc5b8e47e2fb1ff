"""Cancelling, from the API and from Temporal."""

import pytest
from temporalio.client import WorkflowExecutionStatus

from stead.testing import Call, Reply
from tests.harness import eventually, make_agent
from tests.outside import SEND, Outside, ending, error_of, outcomes

CANCELLED = ("abandoned", "cancelled")


@pytest.fixture(params=["api", "temporal"])
def cancel(request, stead):
    """Returns once the record says that the run stops."""

    async def ask(run):
        await (stead.post(f"runs/{run['id']}/cancel") if request.param == "api" else stead.workflow(run).cancel())
        halted = "SELECT 1 FROM runs WHERE id = $1 AND (stopping IS NOT NULL OR ended_at IS NOT NULL)"
        await eventually(lambda: stead.sql(halted, run["id"]))

    return ask


async def test_cancel_hangs_up_on_the_model(stead, cancel):
    run = await stead.start(make_agent(), [Reply("Too late.", delay=600)])
    await eventually(lambda: stead.model.requests)

    await cancel(run)

    assert ending(await stead.ended(run)) == CANCELLED
    await eventually(lambda: stead.model.requests[0].disconnected)

    async def shown_as_cancelled():
        return (await stead.workflow(run).describe()).status == WorkflowExecutionStatus.CANCELED

    await eventually(shown_as_cancelled)


async def test_cancel_lets_the_write_in_flight_finish_and_starts_no_other(stead, cancel):
    outside = Outside()
    step = Reply(Call("send", to="ann"), Call("send", to="bo"))
    run = await stead.start(make_agent(outside.send(["hold", "commit"])), [step])
    await outside.begun()

    await cancel(run)
    assert (await stead.run(run))["status"] == "running"
    outside.release.set()
    run = await stead.ended(run)

    assert (ending(run), outcomes(run), outside.sent) == (CANCELLED, ["done"], ["ann"])
    assert run["handoff"]["changed"] == ["send(to=ann)"]


async def test_cancel_withdraws_an_open_approval(stead, cancel):
    outside = Outside()
    run = await stead.start(make_agent(outside.send(effect="irreversible")), [SEND])
    review = await stead.review(run)

    await cancel(run)

    assert "withdrawn" in (await stead.decide(review, expect=409))["detail"]
    assert (ending(await stead.ended(run)), outside.keys) == (CANCELLED, [])


async def test_cancelled_run_with_a_write_in_doubt_escalates(stead, cancel):
    run = await stead.start(make_agent(Outside().send([ConnectionResetError()])), [SEND])
    review = await stead.review(run)

    await cancel(run)
    run = await stead.ended(run)

    assert (ending(run), run["reviews"]) == (("escalated", "outcome_unknown"), [review])


async def test_cancel_does_not_wait_for_a_read(stead, cancel):
    outside = Outside()
    run = await stead.start(make_agent(outside.send(["hold"], effect="read", timeout=600)), [SEND])
    await outside.begun()

    await cancel(run)

    assert ending(await stead.ended(run)) == CANCELLED
    outside.release.set()


async def test_cancel_before_any_worker_has_begun(stead):
    agent = make_agent()
    await stead.serve(agent)
    await stead.stop_workers()
    runs = [await stead.submit(agent), await stead.submit(agent)]
    await stead.post(f"runs/{runs[0]['id']}/cancel")
    await stead.workflow(runs[1]).cancel()

    stead.model.script([Reply("Too late.", delay=600)])
    await stead.serve(agent)

    assert [ending(await stead.ended(run)) for run in runs] == [CANCELLED] * 2


async def test_cancel_may_be_repeated_but_cannot_change_another_ending(stead):
    agent = make_agent(Outside().send(effect="irreversible"))
    done = await stead.play(agent, ["Done."])
    assert "already ended" in (await stead.post(f"runs/{done['id']}/cancel", expect=409))["detail"]

    stead.model.script([SEND])
    run = await stead.submit(agent)
    await stead.post(f"runs/{run['id']}/cancel")
    await stead.ended(run)

    assert ending(await stead.post(f"runs/{run['id']}/cancel", expect=202)) == CANCELLED


@pytest.mark.parametrize("finished", [0, 1, 2])
async def test_conversation_goes_on_after_a_cancel_in_the_middle_of_a_step(stead, finished):
    outside = Outside()
    step = Reply(*(Call("send", to=name) for name in "abc"))
    run = await stead.start(make_agent(outside.send(effect="irreversible")), [step, "Done."])
    for review in (await stead.reviews(run, 3))[:finished]:
        await stead.decide(review)
    await eventually(lambda: len(outside.sent) == finished)
    await stead.post(f"runs/{run['id']}/cancel")
    await stead.ended(run)

    await stead.ended(await stead.post(f"runs/{run['id']}/messages", text="Go on."))

    told = [error_of(result) if result.is_error else "ran" for result in stead.results()]
    assert told == ["ran"] * finished + ["stopped"] * (3 - finished)
