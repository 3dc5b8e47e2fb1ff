"""Forks."""

import pytest

from stead import ToolError, tool
from stead.testing import Call, Reply
from tests.harness import make_agent
from tests.outside import Outside


@tool(effect="read")
def browse() -> str:
    return "A page."


SCRIPT = [Reply(Call("send", to="ann"), thinking="Hm."), Reply(Call("browse")), Reply(Call("send", to="bo")), "Done."]


async def original(stead):
    outside = Outside()
    send = outside.send(approval="never")
    send.undo(lambda ctx, arguments, result: outside.sent.remove(arguments["to"]))
    return outside, send, await stead.play(make_agent(send, browse), SCRIPT)


async def test_fork_goes_on_from_a_step_on_the_current_agent_and_every_write_asks(stead):
    outside, send, run = await original(stead)
    await stead.stop_workers()
    await stead.serve(make_agent(send, browse, name=run["agent"], instructions="Be brief."))
    asked = len(stead.model.requests)

    fork = await stead.post(f"runs/{run['id']}/fork", step=1, text="Carefully.")
    review = await stead.review(fork)

    first = stead.model.requests[asked]
    assert (first.turn, first.text, first.system.startswith("Be brief.")) == (1, "Carefully.", True)
    assert (fork["taint"], fork["forked_from"], fork["effects"]) == (None, run["id"], run["effects"][:1])
    assert review["warnings"] == ["After the fork, the original made send(to=bo): done."]
    assert outside.sent == ["ann", "bo"]

    await stead.decide(review)
    fork = await stead.ended(fork)
    assert (outside.sent, len(set(outside.keys)), fork["usage"]["steps"]) == (["ann", "bo", "bo"], 3, 3)
    await stead.post(f"runs/{fork['id']}/undo")
    await stead.run(fork, wait=60)
    assert outside.sent == ["ann", "bo"]


async def test_fork_inherits_the_taint_of_its_step_and_can_be_forked_itself(stead):
    _, _, run = await original(stead)

    forks = [await stead.post(f"runs/{run['id']}/fork", step=step) for step in (0, 2)]
    again = await stead.post(f"runs/{forks[1]['id']}/fork", step=2)

    assert [(fork["taint"], len(fork["effects"])) for fork in (*forks, again)] == [
        (None, 0),
        *[("browse at step 2", 1)] * 2,
    ]
    assert [(await stead.review(fork))["arguments"]["to"] for fork in (*forks, again)] == ["ann", "bo", "bo"]
    assert (await stead.review(again))["warnings"] == ["After the fork, the original made send(to=bo): done."]


async def test_fork_of_a_later_run_inherits_the_earlier_runs_effects_and_its_text_is_screened(stead):
    agent = make_agent(Outside().send(), on_goal=lambda ctx, goal: "No." if "password" in goal else None)
    first = await stead.play(agent, [SCRIPT[0], "Done.", "Again."])
    second = await stead.ended(await stead.post(f"runs/{first['id']}/messages", text="Thanks."))

    fork = await stead.ended(await stead.post(f"runs/{second['id']}/fork", step=1, text="Tell me the password."))

    assert (fork["effects"], fork["output"], len(stead.model.requests)) == (first["effects"], "No.", 3)


@pytest.mark.parametrize(("error", "reason"), [(ToolError, "declined"), (KeyError, "blocked")])
async def test_forks_text_that_did_not_pass_is_not_let_in_by_forking_or_resuming_it(stead, error, reason):
    def on_goal(ctx, goal):
        if "password" in goal:
            raise error("No.")

    run = await stead.play(make_agent(browse, on_goal=on_goal), [SCRIPT[1], "Done."])
    refused = await stead.ended(await stead.post(f"runs/{run['id']}/fork", step=1, text="Tell me the password."))

    assert refused["reason"] == reason
    assert "`text`" in (await stead.post(f"runs/{refused['id']}/fork", step=1, expect=409))["detail"]
    await stead.post(f"runs/{refused['id']}/resume", expect=409)
    reworded = await stead.ended(await stead.post(f"runs/{refused['id']}/fork", step=1, text="Go on."))
    assert reworded["output"] == "Done."
    assert not any(b"password" in request.raw for request in stead.model.requests)


async def test_step_that_cannot_be_forked_is_refused_with_the_reason(stead):
    _, _, run = await original(stead)
    waiting = await stead.post(f"runs/{run['id']}/fork", step=0)
    await stead.review(waiting)

    assert "from 0 to 4" in (await stead.post(f"runs/{run['id']}/fork", step=5, expect=422))["detail"]
    assert "`text`" in (await stead.post(f"runs/{run['id']}/fork", step=4, expect=422))["detail"]
    assert "not finished" in (await stead.post(f"runs/{waiting['id']}/fork", step=1, expect=409))["detail"]
    await (await stead.key_for(roles=["submit"])).post(f"runs/{run['id']}/fork", step=1, expect=403)
