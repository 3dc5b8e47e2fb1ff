"""Loops and failing tools, in real runs."""

import itertools

from stead import Loops, ToolError, tool
from stead.testing import Call, Reply
from tests.harness import make_agent
from tests.scripts import ending, look


@tool(effect="read", trusted=True)
async def broken(n: int) -> str:
    raise ToolError("The warehouse is down.")


async def test_model_is_told_at_the_second_call_and_stopped_when_it_persists(stead):
    run = await stead.play(make_agent(look), lambda request: Reply(Call("look", n=1)))

    assert ["repeated a call" in request.text for request in stead.model.requests] == [False, False, True, True, True]
    assert ending(run) == ("escalated", "loop_detected")
    assert run["handoff"]["tried"] == ["look (5 times)"]


async def test_short_cycle_of_untrusted_results_is_a_loop(stead):
    @tool(effect="read")
    async def page(n: int) -> str:
        return "The same."

    run = await stead.play(make_agent(page), lambda request: Reply(Call("page", n=request.turn % 2)))

    assert (run["reason"], run["usage"]["tool_calls"]) == ("loop_detected", 6)


async def test_polling_whose_result_changes_is_no_loop(stead):
    percent = itertools.count()

    @tool(effect="read", trusted=True)
    async def poll() -> int:
        return next(percent)

    run = await stead.play(make_agent(poll, loops=Loops(stop=2)), [*[Reply(Call("poll"))] * 4, "Done."])

    assert run["output"] == "Done."
    assert await stead.events(run, "loop_warning") == []


async def test_tool_that_keeps_failing_ends_the_run(stead):
    agent = make_agent(broken, loops=Loops(failures=2))
    run = await stead.play(agent, lambda request: Reply(Call("broken", n=request.turn)))

    assert ending(run) == ("escalated", "tool_unavailable")
    assert run["handoff"]["failed"] == [f"broken(n={n}): The warehouse is down." for n in range(2)]


async def test_tool_that_keeps_failing_can_ask_a_person_instead(stead):
    agent = make_agent(broken, loops=Loops(failures=2, on_failures="ask"))
    run = await stead.start(agent, [*(Reply(Call("broken", n=n)) for n in range(3)), "Done."])

    review = await stead.review(run)
    await stead.decide(review, "answer", text="Try once more.")

    assert (review["kind"], "broken" in review["summary"]) == ("question", True)
    assert (await stead.ended(run))["output"] == "Done."
    assert "Try once more." in stead.model.requests[2].text
