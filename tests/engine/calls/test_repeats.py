"""A write that the model asks for again."""

import itertools

import pytest

from stead import Context, ToolError, tool
from stead.testing import Call, Reply
from tests.harness import eventually, make_agent
from tests.outside import SEND, Outside, ending, error_of, outcomes
from tests.scripts import look

OTHER = Reply(Call("send", to="bob"))


@tool(effect="local", trusted=True)
def edit(works: bool = True) -> str:
    """Change a file."""
    if not works:
        raise ToolError("No such file.")
    return "edited"


@tool(effect="write", trusted=True)
def refuse() -> None:
    """A write that never works."""
    raise ToolError("No.")


def refunding(paid, **options):
    @tool(**{"effect": "irreversible", "idempotent": True, "trusted": True, **options})
    def refund(ctx: Context, amount: float, note: str = "none") -> dict:
        """Pay back."""
        paid.append(amount)
        return {"key": ctx.idempotency_key}

    return refund


def last_words(stead):
    """The end of the last request, which must be one result and no other text."""
    (result,) = stead.model.requests[-1].body["messages"][-1]["content"]
    return result["content"][-1]["text"]


async def test_repeat_gets_the_first_result_and_does_not_run(stead):
    paid = []
    script = [Reply(Call("refund", amount=20)), Reply(Call("refund", amount=20.0, note="none")), "Done."]

    run = await stead.play(make_agent(refunding(paid, approval="never")), script)

    assert (paid, outcomes(run)) == ([20], ["done"])
    told = stead.results()[0]
    assert not told.is_error
    assert run["effects"][0]["idempotency_key"] in told.text
    assert "not run again" in told.text
    assert last_words(stead).endswith("what did you do?")
    (held,) = await stead.events(run, "repeat_held")
    assert (held["step"], held["effect_id"]) == (2, run["effects"][0]["id"])


@pytest.mark.parametrize(("verdict", "sent"), [("approve", ["ann", "ann"]), ("reject", ["ann"])])
async def test_repeat_that_is_asked_for_once_more_opens_a_review(stead, verdict, sent):
    outside = Outside()
    run = await stead.start(make_agent(outside.send()), [SEND, SEND, SEND, "Done."])

    review = await stead.review(run)
    assert review["warnings"] == ["The identical call already succeeded in this run, at step 1."]
    assert outside.sent == ["ann"]
    await stead.decide(review, verdict)

    assert (ending(await stead.ended(run)), outside.sent) == (("resolved", None), sent)


async def test_gated_repeat_asks_with_its_warning_and_a_rejection_says_that_it_is_done(stead):
    outside = Outside()
    run = await stead.start(make_agent(outside.send(effect="irreversible")), [SEND, SEND, "Done."])
    await stead.decide(await stead.review(run))

    review = await stead.review(run)
    await stead.decide(review, "reject")
    await stead.ended(run)

    assert "already succeeded" in review["warnings"][0]
    assert error_of(stead.results()[0]) == "rejected"
    assert "succeeded earlier" in stead.results()[0].text
    assert last_words(stead).endswith("what did you do?")


@pytest.mark.parametrize(
    ("between", "times"),
    [
        ([Reply(Call("look", n=1))], 1),
        ([Reply(Call("update_notes", text="Sent."))], 1),
        ([Reply(Call("refuse"))], 1),
        ([Reply(Call("edit", works=False))], 1),
        ([Reply(Call("edit"))], 2),
        ([OTHER], 2),
    ],
    ids=["read", "notes", "failed write", "failed change", "local change", "other write"],
)
async def test_only_a_change_between_makes_the_write_new(stead, between, times):
    outside = Outside()

    await stead.play(make_agent(outside.send(), look, edit, refuse), [SEND, *between, SEND, "Done."])

    assert outside.sent.count("ann") == times


async def test_change_earlier_in_the_same_step_makes_the_write_new(stead):
    outside = Outside()

    await stead.play(make_agent(outside.send(), edit), [SEND, Reply(Call("edit"), Call("send", to="ann")), "Done."])

    assert outside.sent == ["ann", "ann"]


async def test_two_at_once_are_meant_and_two_more_are_both_held(stead):
    outside = Outside()
    twice = Reply(Call("send", to="ann"), Call("send", to="ann"))

    run = await stead.play(make_agent(outside.send()), [twice, twice, "Done."])

    assert (outside.sent, len(await stead.events(run, "repeat_held"))) == (["ann", "ann"], 2)


def sends(*names):
    return Reply(*(Call("look", n=1) if name == "look" else Call("send", to=name) for name in names))


async def test_batch_that_is_asked_for_again_is_held_whole_and_then_opens_a_review(stead):
    outside = Outside()
    again = sends("ann", "look", "bob", "cy")
    run = await stead.start(make_agent(outside.send(), look), [sends("ann", "bob", "cy"), again, again, "Done."])

    review = await stead.review(run)

    assert (outside.sent, review["arguments"]) == (["ann", "bob", "cy"], {"to": "ann"})
    assert [held["step"] for held in await stead.events(run, "repeat_held")] == [2, 2, 2]


@pytest.mark.parametrize(
    ("then", "sent"),
    [
        (["ann"], ["ann"]),
        (["bob", "ann"], ["ann"]),
        (["ann", "cy", "bob"], ["ann", "cy", "bob"]),
        (["ann", "bob", "cy"], ["cy"]),
    ],
)
async def test_batch_is_held_only_as_far_as_it_is_repeated_in_order(stead, then, sent):
    outside = Outside()

    await stead.play(make_agent(outside.send()), [sends("ann", "bob"), sends(*then), "Done."])

    assert outside.sent == ["ann", "bob", *sent]


async def test_repeatable_write_runs_each_time(stead):
    outside = Outside()

    await stead.play(make_agent(outside.send(repeatable=True)), [SEND, SEND, SEND, "Done."])

    assert outside.sent == ["ann"] * 3


async def test_answer_from_a_person_makes_the_write_new(stead):
    outside = Outside()
    run = await stead.start(
        make_agent(outside.send()), [SEND, Reply(Call("ask_user", question="Again?")), SEND, "Done."]
    )

    await stead.decide(await stead.review(run), "answer", text="Yes.")
    await stead.ended(run)

    assert outside.sent == ["ann", "ann"]


async def test_message_from_a_person_makes_the_write_new_in_this_run_and_the_next(stead):
    outside = Outside()
    run = await stead.start(make_agent(outside.send(["hold", "commit"])), [SEND, SEND, "Done.", SEND, "Done."])
    await outside.begun()

    await stead.post(f"runs/{run['id']}/messages", text="Send it twice.")
    outside.release.set()
    await stead.ended(run)
    await stead.ended(await stead.post(f"runs/{run['id']}/messages", text="Once more."))

    assert outside.sent == ["ann"] * 3


async def test_repeat_is_held_by_another_worker_after_a_restart(stead):
    outside = Outside()
    agent = make_agent(outside.send(), Outside().send(name="other", effect="irreversible"))
    run = await stead.start(agent, [SEND, Reply(Call("other", to="x")), SEND, "Done."])
    review = await stead.review(run)
    await stead.stop_workers()
    await stead.serve(agent)

    await stead.decide(review, "reject")
    await stead.ended(run)

    assert outside.sent == ["ann"]


async def test_plan_goes_on_with_the_first_result(stead):
    paid, outside = [], Outside()
    steps = [
        {"tool": "refund", "arguments": {"amount": 20}},
        {"tool": "send", "arguments": {"to": {"$step": 1, "path": "key"}}},
    ]
    agent = make_agent(refunding(paid, approval="never"), outside.send(), strategy="plan")

    run = await stead.play(agent, [Reply(Call("refund", amount=20)), Reply(Call("propose_plan", steps=steps)), "Done."])

    assert (paid, outside.sent) == ([20], [run["effects"][0]["idempotency_key"]])


async def test_write_is_not_repeated_by_delegating_it_again(stead):
    outside = Outside()
    child = make_agent(outside.send())
    delegate = Reply(Call("delegate", agent=child.name, goal="Write to Ann."))

    run = await stead.play(
        make_agent(outside.send(), agents=[child]),
        [delegate, delegate, SEND, "Done."],
        others={"Write to Ann.": [SEND, "Sent."]},
    )

    assert (len(run["children"]), outside.sent) == (2, ["ann"])


async def test_loop_detector_counts_approved_repeats_whose_results_differ(stead):
    paid = []
    run = await stead.start(make_agent(refunding(paid)), lambda request: Reply(Call("refund", amount=20)))

    async def approve_all():
        now = await stead.run(run, wait=2)
        for review in now["reviews"]:
            await stead.decide(review)
        return now["ended_at"] and now

    assert ending(await eventually(approve_all)) == ("escalated", "loop_detected")
    assert len(paid) == 5


async def test_rule_can_limit_a_whole_conversation(stead):
    paid, seen = [], []

    def rule(ctx, arguments):
        seen.append((ctx.conversation_id, [effect.outcome for effect in ctx.earlier_effects], len(ctx.effects)))
        refunded = [e.arguments["amount"] for e in (*ctx.earlier_effects, *ctx.effects) if e.outcome == "done"]
        return "never" if sum(refunded) + arguments["amount"] <= 500 else "always"

    refund = refunding(paid, approval=rule)
    refund.undo(lambda ctx, arguments, result: None)
    first = await stead.play(
        make_agent(refund), list(itertools.chain(*[[Reply(Call("refund", amount=499)), "Done."]] * 3))
    )

    second = await stead.post(f"runs/{first['id']}/messages", text="Again.")
    await stead.decide(await stead.review(second), "reject")
    await stead.ended(second)
    assert (paid, seen[0], seen[-1]) == ([499], (first["id"], [], 0), (first["id"], ["done"], 0))

    await stead.post(f"runs/{first['id']}/undo")
    await stead.run(first, wait=60)
    await stead.ended(await stead.post(f"runs/{first['id']}/messages", text="And now?"))
    assert (paid, seen[-1]) == ([499, 499], (first["id"], ["undone"], 0))


async def test_sub_agent_is_told_its_roots_conversation(stead):
    seen = []

    @tool(effect="read", trusted=True)
    def where(ctx: Context) -> None:
        seen.append(ctx.conversation_id)

    child = make_agent(where)
    script = [Reply(Call("delegate", agent=child.name, goal="Find out.")), "Ok."]

    run = await stead.play(make_agent(agents=[child]), script, others={"Find out.": [Reply(Call("where")), "Here."]})

    assert seen == [run["conversation_id"]]
