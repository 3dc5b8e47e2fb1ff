"""New code under runs in flight."""

import pytest

from stead import tool
from stead.testing import Call, Reply
from tests.harness import eventually, make_agent
from tests.outside import SEND, Outside, error_of, outcomes, serve_spare, waiting


@tool(effect="read", trusted=True)
def added() -> str:
    """A tool of the new release."""
    return "new"


async def left_waiting(stead, agent, script=(SEND, "Done.")):
    run = await stead.start(agent, list(script))
    review = await waiting(stead, run)
    await stead.stop_workers()
    return run, review


async def test_waiting_run_survives_another_prompt_and_tool_list(stead):
    outside = Outside()
    old = make_agent(outside.send(effect="irreversible"))
    run, review = await left_waiting(stead, old)
    await stead.serve(make_agent(added, *old.tools, name=old.name, instructions="Be brief."))

    await stead.decide(review)

    assert ((await stead.ended(run))["status"], outside.sent) == ("resolved", ["ann"])
    before, after = stead.model.requests
    assert (after.system, after.tools) == (before.system, before.tools)
    events = (await stead.workflow(run).fetch_history()).events
    assert "NON_DETERMINISTIC" not in str([e.workflow_task_failed_event_attributes for e in events])


@pytest.mark.parametrize("kept", [True, False])
async def test_call_runs_on_the_version_that_it_was_recorded_under_or_not_at_all(stead, kept):
    first, second = Outside(), Outside()
    old = make_agent(first.send(effect="irreversible", version=1))
    run, review = await left_waiting(stead, old)
    await stead.serve(make_agent(*old.tools[:kept], second.send(effect="irreversible", version=2), name=old.name))

    await stead.decide(review)
    run = await stead.ended(run)

    assert [event["version"] for event in await stead.events(run, "tool_call")] == ["1"]
    assert (first.sent, second.sent, outcomes(run)) == ((["ann"], [], ["done"]) if kept else ([], [], []))
    if not kept:
        assert error_of(stead.results()[0]) == "retired"


async def test_call_asked_again_after_its_version_retired_needs_a_new_approval(stead):
    second = Outside()
    old = make_agent(Outside().send(effect="irreversible"))
    run, review = await left_waiting(stead, old, [SEND, Reply(Call("send", to="ann")), "Done."])
    await stead.serve(make_agent(second.send(effect="irreversible", version=2), name=old.name))
    await stead.decide(review)

    again = await stead.review(run)
    assert second.sent == []
    await stead.decide(again)

    assert (outcomes(await stead.ended(run)), second.sent) == (["done"], ["ann"])


async def test_worker_without_the_agent_leaves_the_run_to_one_that_has_it(stead):
    outside = Outside()
    agent = make_agent(outside.send(effect="irreversible"))
    run, review = await left_waiting(stead, agent)
    await stead.serve(make_agent())
    await stead.decide(review)

    async def put_off():
        pending = (await stead.workflow(run).describe()).raw_description.pending_activities
        return any("does not serve" in activity.last_failure.message for activity in pending)

    await eventually(put_off)
    await serve_spare(stead, agent)

    assert (outcomes(await stead.ended(run)), outside.sent) == (["done"], ["ann"])


async def test_write_that_outlasts_the_drain_is_unknown_and_not_repeated(stead):
    outside = Outside()
    agent = make_agent(outside.send(["commit", "hold"]))
    run = await stead.start(agent, [SEND])
    await outside.begun()
    await stead.stop_workers()

    await stead.serve(agent)

    assert ((await stead.review(run))["kind"], len(outside.keys)) == ("outcome", 1)
    outside.release.set()
