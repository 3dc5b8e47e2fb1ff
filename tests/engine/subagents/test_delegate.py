"""Sub-agents."""

import threading
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stead import Budget, SteadError, tool
from stead.core.budget import Usage, carve
from stead.testing import Call, Reply
from tests.harness import eventually, make_agent
from tests.outside import SEND, Outside, ending, outcomes


@tool(effect="read")
def browse(page: int = 0) -> str:
    return f"Page {page}. " + "Words. " * 200


async def start(stead, child, child_script, *goals, tools=(), first=(), then=("Done.",), **options):
    parent = make_agent(*tools, agents=[child], **options)
    stead.model.script([*first, Reply(*(Call("delegate", agent=child.name, goal=goal) for goal in goals)), *then])
    stead.model.script(child_script, match="Child")
    await stead.serve(parent)
    return await stead.submit(parent, "A secret of the parent.")


async def test_children_run_in_parallel_with_their_own_context_and_tools(stead):
    everyone = threading.Barrier(3, timeout=30)

    @tool(effect="read", trusted=True)
    def meet() -> None:
        everyone.wait()

    child = make_agent(meet)
    script = [Reply(Call("meet")), lambda request: f"Answer to {request.goal}"]
    run = await stead.ended(await start(stead, child, script, "Child 1", "Child 2", "Child 3", tools=[browse]))

    assert [result.text for result in stead.results()] == [f"Answer to Child {n}" for n in (1, 2, 3)]
    for request in stead.model.requests[1:-1]:
        assert (b"secret" in request.raw, "browse" in request.tools) == (False, False)
    for child_id in run["children"]:
        assert (
            (await stead.run(child_id))["parent_id"]
            == (await stead.workflow(child_id).describe()).parent_id
            == run["id"]
        )
    assert (len(run["children"]), run["usage"]["steps"], run["taint"]) == (3, 8, None)
    await stead.submit(child, expect=422)


async def test_narrowing_the_parents_tools_leaves_a_child_its_writes(stead):
    send = Outside().send(approval="never")
    child = make_agent(send)
    parent = make_agent(send, browse, agents=[child])
    stead.model.script([Reply(Call("delegate", agent=child.name, goal="Child")), "Done."])
    stead.model.script([Reply(Call("send", to="ann")), "Sent."], match="Child")
    await stead.serve(parent)

    run = await stead.ended(await stead.submit(parent, tools=["browse", "delegate"]))

    assert "send" not in stead.model.requests[0].tools
    assert [(effect["run_id"], effect["outcome"]) for effect in run["effects"]] == [(run["children"][0], "done")]


@pytest.mark.parametrize("budget", [Budget(usd="0.25"), Budget(steps=14), Budget(tool_calls=12), Budget(tokens=60_000)])
async def test_three_greedy_children_add_up_and_stay_under_the_parents_cap(stead, budget):
    def greedy(request):
        return Reply(Call("browse", page=request.turn), output_tokens=250)

    run = await start(stead, make_agent(browse), greedy, "Child 1", "Child 2", "Child 3", budget=budget)
    run = await stead.ended(run)

    children = [await stead.run(child) for child in run["children"]]
    own = [Usage(**event["usage"], steps=1) for event in await stead.events(run, "model_reply")]
    total = sum((Usage(**child["usage"]) for child in children), sum(own, Usage(tool_calls=3)))
    assert Usage(**run["usage"]) == total
    assert [(child["reason"], child["usage"]["steps"] > 1) for child in children] == [("budget_exhausted", True)] * 3
    assert total.steps == len(stead.model.requests)
    assert all(getattr(total, cap) <= getattr(budget, cap) for cap in ("usd", "steps", "tool_calls", "tokens"))


@given(st.integers(1, 500), st.integers(0, 500), st.integers(1, 10), st.integers(0, 10**6))
def test_shares_never_add_up_to_more_than_is_left(steps, used, children, micro):
    parent, spent = Budget(steps=steps, usd=Decimal(micro) / 10**6), Usage(steps=min(used, steps))
    promised = []
    for unstarted in range(children, 0, -1):
        promised += filter(None, [carve(parent, spent, promised, unstarted, Budget(usd=None))])

    assert sum(budget.steps for budget in promised) < max(steps - spent.steps, 1)
    assert sum(budget.usd for budget in promised) <= parent.usd


async def test_childs_review_shows_on_the_parent_and_its_effect_rolls_up_and_is_undone(stead):
    outside = Outside()
    send = outside.send(effect="irreversible")
    send.undo(lambda ctx, arguments, result: outside.sent.clear())
    run = await start(stead, make_agent(send), [SEND, "Sent."], "Child")

    review = await stead.review(run)
    waiting = await stead.run(run)
    assert (waiting["status"], [review["run_id"]]) == ("waiting", waiting["children"])
    assert (await stead.get("reviews", run_id=run["id"]))["items"] == [review]
    await stead.decide(review)
    run = await stead.ended(run)
    assert ([(e["run_id"], e["outcome"]) for e in run["effects"]], outside.sent) == (
        [(review["run_id"], "done")],
        ["ann"],
    )
    assert "send(to=ann): done" in stead.results()[0].text

    await stead.post(f"runs/{review['run_id']}/undo", expect=409)
    await stead.post(f"runs/{run['id']}/undo")
    assert (outcomes(await stead.run(run, wait=60)), outside.sent) == (["undone"], [])


async def test_message_to_the_parent_answers_a_childs_question(stead):
    script = [Reply(Call("ask_user", question="Which?")), lambda request: request.text.splitlines()[-1]]
    run = await start(stead, make_agent(), script, "Child")
    await stead.review(run)

    got = await stead.post(f"runs/{run['id']}/messages", text="The blue one.")
    await stead.ended(run)

    assert (got["id"], stead.results()[0].text) == (run["id"], "The blue one.")


async def test_taint_flows_down(stead):
    run = await start(
        stead, make_agent(Outside().send()), [SEND], "Child", tools=[browse], first=[Reply(Call("browse"))]
    )

    assert (await stead.review(run))["taint"] == "browse at step 1"


async def test_taint_flows_up(stead):
    child = make_agent(browse)
    run = await start(stead, child, [Reply(Call("browse")), "Send it."], "Child", tools=[Outside().send()], then=[SEND])

    assert (await stead.review(run))["taint"] == f"the sub-agent {child.name} at step 1"


async def test_limit_for_a_run_cannot_be_split_across_children(stead):
    outside, both = Outside(), threading.Barrier(2, timeout=30)

    def once_a_run(ctx, arguments):
        judged.append(ctx.run_id)
        if judged.count(ctx.run_id) == 2:  # Both have passed the gate, and are judged for the last time together.
            both.wait()
        return "always" if ctx.effects else "never"

    judged = []
    run = await start(stead, make_agent(outside.send(approval=once_a_run)), [SEND, "Sent."], "Child 1", "Child 2")

    await stead.review(run)
    assert await eventually(lambda: outside.sent) == ["ann"]


async def test_cancelling_the_parent_lets_a_childs_write_finish(stead):
    outside = Outside()
    run = await start(stead, make_agent(outside.send(["hold", "commit"])), [SEND, "Sent."], "Child")
    await outside.begun()
    (child,) = (await stead.run(run))["children"]

    await stead.workflow(run).cancel()
    await eventually(lambda: stead.sql("SELECT FROM runs WHERE id = $1 AND stopping IS NOT NULL", child))
    outside.release.set()
    run = await stead.ended(run)

    assert (ending(run), ending(await stead.run(child))) == (("abandoned", "cancelled"),) * 2
    assert (outcomes(run), run["usage"]["steps"]) == (["done"], 2)


async def test_parent_does_not_go_on_past_a_childs_unknown_write(stead):
    child = make_agent(Outside().send(["commit", ConnectionError()]), review_timeout=0.2)

    run = await stead.ended(await start(stead, child, [SEND], "Child"))

    assert (ending(run), outcomes(run), len(stead.model.requests)) == (("escalated", "outcome_unknown"), ["unknown"], 2)


async def test_child_gets_no_more_time_than_its_parent_has_left(stead):
    run = await stead.ended(await start(stead, make_agent(), ["Quick."], "Child", budget=Budget(seconds=500)))

    assert 0 < (await stead.run(run["children"][0]))["budget"]["seconds"] <= 500


async def test_fan_out_is_limited(stead):
    run = await stead.ended(await start(stead, make_agent(), ["Yes."], *(f"Child {n}" for n in range(11))))

    assert (len(run["children"]), [result.is_error for result in stead.results()]) == (10, [False] * 10 + [True])


def test_depth_is_limited():
    agent = make_agent()
    for _ in range(3):
        agent = make_agent(agents=[agent])

    with pytest.raises(SteadError, match="at most 3 deep"):
        make_agent(agents=[agent])
