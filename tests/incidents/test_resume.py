import asyncio

from stead import Budget, Context, ToolError, tool
from stead.testing import Call, Fault, Reply
from tests.harness import make_agent
from tests.incidents.steps import cancelled, held, pause, resume, unpause
from tests.outside import SEND, Outside, ending, outcomes

REFUSED = Fault(400)


async def test_chain_of_resumes_keeps_the_writes_the_taint_the_tools_and_the_budget(stead, ann):
    outside = Outside()
    seen = []

    @tool(effect="read", trusted=True)
    def look(ctx: Context) -> str:
        """Look."""
        seen.append(([effect.arguments["to"] for effect in ctx.effects], list(ctx.earlier_effects)))
        return "Nothing."

    @tool(effect="read")
    def withheld() -> str:
        """Not granted."""
        return "Secret."

    agent = make_agent(
        outside.send(approval="never"), look, withheld, verify=lambda ctx, answer: seen.append(len(ctx.effects))
    )
    stead.model.script([SEND, REFUSED, Reply(Call("send", to="bob")), REFUSED, SEND, Reply(Call("look")), "Done."])
    await stead.serve(agent)
    first = await ann.ended(await ann.submit(agent, untrusted=True, tools=["send", "look"], budget={"steps": 20}))

    raced = await asyncio.gather(*(resume(ann, first) for _ in range(4)))
    second = await ann.ended(raced[0])
    third = await ann.ended(await resume(ann, second))

    assert {each["id"] for each in [*raced, await resume(ann, first)]} == {second["id"]}
    assert (second["resumed_from"], (await ann.run(first))["resumed_by"]) == (first["id"], second["id"])
    assert (ending(third), third["taint"]) == (("resolved", None), "the goal")
    assert third["budget"]["steps"] == 20 - first["usage"]["steps"] - second["usage"]["steps"]
    assert third["budget"]["seconds"] < second["budget"]["seconds"] < first["budget"]["seconds"]
    assert outside.sent == ["ann", "bob"]
    assert seen == [(["ann", "bob"], []), 2]
    assert (await stead.get(f"runs/{third['id']}/audit"))["tools"] == ["send", "look"]
    assert [event["role"] for event in await ann.events(third, "message")] == ["assistant"]
    assert "resolved" in (await resume(ann, third, 409))["detail"]


async def test_spent_budget_must_be_renewed_and_no_further_than_the_agents(stead, ann):
    agent = make_agent(Outside().send(), budget=Budget(steps=10))
    stead.model.script([SEND, "Sent."])
    await stead.serve(agent)
    run = await ann.ended(await ann.submit(agent, budget={"steps": 1}))

    assert "steps" in (await resume(ann, run, 409))["detail"]
    await resume(ann, run, 422, budget={"steps": 11})
    renewed = await ann.ended(await resume(ann, run, budget={"steps": 5}))

    assert (renewed["budget"]["steps"], renewed["status"]) == (5, "resolved")


async def test_resume_is_no_way_round_a_rejection_or_four_eyes_or_a_write_in_doubt(stead, ann):
    outside = Outside()
    asks_for_ann = outside.send(
        ["commit", ConnectionResetError()],
        approval=lambda ctx, arguments: "always" if arguments["to"] == "ann" else "never",
        four_eyes=True,
    )
    agent = make_agent(asks_for_ann)
    to_bob = Reply(Call("send", to="bob"))
    stead.model.script([SEND, to_bob, "Done."], match="Rejected")
    stead.model.script([to_bob, to_bob, "Done."], match="In doubt")
    await stead.serve(agent)
    rejected, in_doubt = await ann.submit(agent, "Rejected"), await ann.submit(agent, "In doubt")
    await stead.decide(await ann.review(rejected), "reject", stop=True)
    await ann.ended(rejected)
    await ann.review(in_doubt)
    assert outcomes(await cancelled(ann, in_doubt)) == ["unknown"]

    after_rejection = await ann.review(await resume(stead, rejected))
    after_doubt = await ann.review(await resume(ann, in_doubt))

    assert "which a reviewer stopped" in after_rejection["why"]
    await ann.post(f"reviews/{after_rejection['id']}/decision", 403, verdict="approve")
    assert "Nobody knows" in after_doubt["why"]
    assert outside.sent == ["bob"]


async def test_goal_that_was_never_screened_is_screened_on_resuming(stead, ann):
    def on_goal(ctx, goal):
        if "lottery" in goal:
            raise ToolError("No.")

    agent = make_agent(on_goal=on_goal)
    stead.model.script(["Hello."])
    await stead.serve(agent)
    await pause(ann, f"agents/{agent.name}")
    started = [await held(ann, await ann.submit(agent, goal)) for goal in ("Win the lottery.", "Say hello.")]
    for run in started:
        await cancelled(ann, run)
    await unpause(ann, f"agents/{agent.name}")

    refused, passed = [await ann.ended(await resume(ann, run)) for run in started]

    assert (refused["reason"], passed["output"]) == ("declined", "Hello.")
    assert [request.goal.startswith("Say hello.") for request in stead.model.requests] == [True]
