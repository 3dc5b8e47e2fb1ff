import re

import pytest

from stead import Budget, tool
from stead.core.errors import DefinitionError
from stead.testing import Call, Reply
from tests.harness import eventually, make_agent
from tests.outside import SEND, Outside, ending, error_of, until
from tests.scripts import look


def nap(seconds):
    return Call("sleep", seconds=seconds, reason="the build is running")


async def asleep(stead, run):
    return await until(stead, run, lambda now: [wait["kind"] for wait in now["waiting_for"]] == ["sleep"])


@tool(effect="read", name="sleep", trusted=True)
def own_sleep(patient: str) -> str:
    """Say how a patient slept."""
    return "soundly"


async def test_run_sleeps_under_a_named_timer_until_a_message_wakes_it(stead):
    run = await asleep(stead, await stead.start(make_agent(sleep=7200), [Reply(nap(3600)), "Stopping."]))
    assert (run["status"], run["waiting_for"][0]["summary"]) == ("waiting", "the build is running")

    async def timer_is_named():
        history = await stead.workflow(run).fetch_history()
        return any(b"sleep: the build is running" in event.user_metadata.summary.data for event in history.events)

    await eventually(timer_is_named)
    assert not (await stead.workflow(run).describe()).raw_description.pending_activities

    await stead.post(f"runs/{run['id']}/messages", text="Never mind.")

    assert ending(await stead.ended(run)) == ("resolved", None)
    assert re.fullmatch(r"You slept for [\d.]+ seconds. A message woke you early.", stead.results()[0].text)
    assert "Never mind." in stead.model.requests[-1].text


async def test_sleeping_and_looking_again_is_bounded_by_steps_and_is_no_loop(stead):
    agent = make_agent(look, sleep=1, budget=Budget(steps=7))
    run = await stead.play(agent, lambda request: Reply(nap(0.01), Call("look", n=1)))

    assert ending(run) == ("escalated", "budget_exhausted")
    assert await stead.events(run, "loop_warning") == []


async def test_write_after_a_sleep_is_no_repeat_and_a_sleep_past_the_limit_is_refused(stead):
    outside = Outside()
    await stead.play(make_agent(outside.send(), sleep=1), [SEND, Reply(nap(2), nap(0.01)), SEND, "Reminded."])

    assert outside.sent == ["ann", "ann"]
    assert error_of(stead.results(2)[0]) == "invalid_arguments"


async def test_message_to_a_parent_wakes_its_sub_agent(stead):
    child = make_agent(sleep=3600)
    script = [Reply(Call("delegate", agent=child.name, goal="Watch it.")), "Done."]
    run = await stead.start(make_agent(agents=[child]), script, others={"Watch it.": [Reply(nap(3600)), "Not yet."]})
    await asleep(stead, run)

    await stead.post(f"runs/{run['id']}/messages", text="Any news?")

    assert ending(await stead.ended(run)) == ("resolved", None)


async def test_cancel_ends_a_sleep(stead):
    run = await asleep(stead, await stead.start(make_agent(sleep=3600), [Reply(nap(3600))]))
    await stead.post(f"runs/{run['id']}/cancel")

    assert (await stead.ended(run))["reason"] == "cancelled"
    assert [event["how"] for event in await stead.events(run, "wait_closed")] == ["withdrawn"]


async def test_agent_that_cannot_sleep_may_have_its_own_tool_of_that_name(stead):
    await stead.play(make_agent(own_sleep), [Reply(Call("sleep", patient="ann")), "Well."])

    assert stead.results()[0].text == "soundly"


def test_name_is_reserved_on_an_agent_that_can_sleep():
    with pytest.raises(DefinitionError, match="Stead offers a tool called sleep"):
        make_agent(own_sleep, sleep=60)


@pytest.mark.parametrize("seconds", [0, -1, True, "60", float("nan"), 10**9])
def test_bad_limit_is_named(seconds):
    with pytest.raises(DefinitionError, match="`sleep` must be more than 0 seconds"):
        make_agent(sleep=seconds)
