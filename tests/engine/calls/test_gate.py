"""What the gate knows beyond one call: its twins, its defaults and who asked for it."""

from decimal import Decimal

import pytest
from pydantic import BaseModel
from temporalio.workflow import wait_condition

from stead import Budget, Context, Partial, SteadError, tool
from stead.testing import Call, Reply
from stead.tools.bound_tool import BoundTool
from tests.harness import eventually, make_agent
from tests.outside import SEND, Outside


def pay(ctx: Context, amount: Decimal, notify: bool = False) -> str:
    return "Paid."


@pytest.mark.parametrize(
    ("other", "same"),
    [
        ({"amount": "20.00"}, True),
        ({"amount": 20.0, "notify": False}, True),
        ({"amount": 2}, False),
        ({"amount": -20}, False),
    ],
)
def test_calls_are_identical_by_meaning_not_by_spelling(other, same):
    bound = BoundTool(tool(effect="write")(pay))

    assert (bound.examine({"amount": 20}).fingerprint == bound.examine(other).fingerprint) == same


async def test_doubtful_write_keeps_its_key_in_another_spelling_and_another_sub_agent(stead):
    keys = []

    @tool(effect="write", idempotent=True, trusted=True)
    def pay(ctx: Context, amount: Decimal) -> None:
        keys.append(ctx.idempotency_key)
        if len(keys) <= 3:
            raise ConnectionResetError

    parent = make_agent(agents=[make_agent(pay, name="payer", review_timeout=0.1)])
    stead.model.script([*(Reply(Call("delegate", agent="payer", goal=f"Pay {n}")) for n in (1, 2)), "Done."])
    stead.model.script([Reply(Call("pay", amount=20))], match="Pay 1")
    stead.model.script([Reply(Call("pay", amount="20.00")), "Paid."], match="Pay 2")
    await stead.serve(parent)
    first = await stead.ended(await stead.submit(parent))

    await stead.ended(await stead.post(f"runs/{first['id']}/messages", text="Try again."))

    assert (first["reason"], len(keys), len(set(keys))) == ("outcome_unknown", 4, 1)


async def test_next_run_cannot_repeat_an_unknown_write_unasked(stead):
    outside = Outside()
    agent = make_agent(outside.send(["commit", ConnectionResetError()], approval="never"))
    first = await stead.start(agent, [SEND, SEND, "Done."])
    await stead.review(first)
    await stead.post(f"runs/{first['id']}/cancel")
    await stead.ended(first)

    review = await stead.review(await stead.post(f"runs/{first['id']}/messages", text="Any news?"))

    assert (review["kind"], outside.sent) == ("call", ["ann"])
    assert review["warnings"] == [f"The identical call may already have happened in {first['id']}, at step 1."]


async def test_reviewer_sees_defaults_and_a_changed_one_asks_again(stead):
    def declare(default):
        @tool(effect="irreversible")
        def wire(to: str, amount: int = default) -> None:
            pytest.fail("It was not approved with this amount.")

        return wire

    agent = make_agent(declare(10))
    run = await stead.start(agent, [Reply(Call("wire", to="x")), "Done."])
    first = await stead.review(run)
    await stead.stop_workers()
    await stead.serve(make_agent(declare(1000), name=agent.name))
    await stead.decide(first)

    assert (first["defaults"], first["summary"]) == ({"amount": 10}, "wire(to=x, amount=10)")
    assert (await stead.review(run))["defaults"] == {"amount": 1000}


@pytest.mark.parametrize("planned", [False, True])
async def test_changed_default_inside_an_argument_asks_again(stead, planned):
    shipped = []

    def declare(default):
        class Address(BaseModel):
            street: str
            country: str = default

        @tool(effect="irreversible", summary="Ship to {to}")
        def ship(to: Address) -> None:
            shipped.append(to.country)

        return ship

    arguments = {"to": {"street": "1 Main"}}
    call = (
        Call("propose_plan", steps=[{"tool": "ship", "arguments": arguments}]) if planned else Call("ship", arguments)
    )
    agent = make_agent(declare("US"), strategy="plan")
    run = await stead.start(agent, [Reply(call), "Done."])
    first = await stead.review(run)
    await stead.stop_workers()
    await stead.serve(make_agent(declare("DE"), name=agent.name, strategy="plan"))
    await stead.decide(first)
    second = await stead.review(run)

    assert first["summary"].endswith("Ship to street: 1 Main, country: US")
    assert (second["summary"], shipped) == ("Ship to street: 1 Main, country: DE", [])
    await stead.decide(second)
    assert await eventually(lambda: shipped) == ["DE"]


async def test_edit_survives_when_the_call_asks_again(stead):
    outside, state = Outside(), ["before"]
    send = outside.send(effect="irreversible")
    send.preview(lambda ctx, arguments: f"{state[0]} {arguments['to']}")
    run = await stead.start(make_agent(send), [SEND, "Done."])
    first = await stead.review(run)

    state[0] = "after"
    await stead.decide(first, arguments={"to": "bo"})
    second = await stead.review(run)
    await stead.decide(second)
    await stead.ended(run)

    assert (second["arguments"], second["preview"], outside.sent) == ({"to": "bo"}, "after bo", ["bo"])
    assert 'ran with {"to":"bo"}' in stead.results()[0].text


async def test_four_eyes_exclude_every_key_that_spoke_to_the_conversation(stead):
    submitter, answerer, relay, second = [await stead.key_for() for _ in range(4)]
    agent = make_agent(Outside().send(effect="irreversible", four_eyes=True))
    stead.model.script([Reply(Call("ask_user", question="To whom?")), "Shall I?", SEND, "Done."])
    await stead.serve(agent)
    run = await submitter.submit(agent)
    await answerer.decide(await stead.review(run), "answer", text="To me.")
    await stead.ended(run)

    review = await stead.review(await relay.post(f"runs/{run['id']}/messages", text="Yes."))

    for involved in (submitter, answerer, relay):
        await involved.decide(review, expect=403)
    assert (await second.decide(review))["status"] == "decided"


@pytest.mark.parametrize("timer_late_by", [0, 600])
async def test_no_write_or_step_begins_once_time_is_up_even_if_more_can_be_asked_for(stead, monkeypatch, timer_late_by):
    def late(condition, *, timeout=None, **options):
        return wait_condition(condition, timeout=timeout and timeout + timer_late_by, **options)

    monkeypatch.setattr("temporalio.workflow.wait_condition", late)
    outside = Outside()
    agent = make_agent(outside.send(), budget=Budget(seconds=0.2), on_budget="ask")

    review = await stead.review(await stead.start(agent, [Reply(Call("send", to="ann"), delay=0.5)]))

    assert (review["kind"], outside.sent, len(stead.model.requests)) == ("budget", [], 1)
    await stead.decide(review, arguments={"seconds": 60, "usd": None}, expect=422)
    stead.model.script([SEND, SEND, "Sent."])
    await stead.decide(review, arguments={"seconds": 600})
    assert ((await stead.ended(review["run_id"]))["status"], len(outside.sent)) == ("resolved", 1)


async def test_cancel_withdraws_a_sub_agents_review_at_once(stead):
    child = make_agent(Outside().send(effect="irreversible"))
    stead.model.script([Reply(Call("delegate", agent=child.name, goal="Send it"))])
    stead.model.script([SEND], match="Send it")
    await stead.serve(parent := make_agent(agents=[child]))
    run = await stead.submit(parent)
    review = await stead.review(run)
    await stead.stop_workers()

    assert (await stead.post(f"runs/{run['id']}/cancel"))["reviews"] == []
    await stead.decide(review, expect=409)


async def test_plan_stops_at_a_half_done_step_and_a_check_can_fail_by_returning(stead):
    outside = Outside()

    @tool(effect="write", trusted=True)
    def copy() -> Partial:
        return Partial("1 copied", "9 not copied")

    @tool(effect="read", trusted=True)
    def count() -> int:
        return 41

    count.check(lambda ctx, arguments, result: result == 42)
    steps = [{"tool": "copy", "arguments": {}}, {"tool": "send", "arguments": {"to": "ann"}}]
    agent = make_agent(copy, count, outside.send(), strategy="plan", verify=lambda ctx, answer: [])
    run = await stead.play(agent, [Reply(Call("count"), Call("propose_plan", steps=steps)), "Sorry."])

    assert ([result.is_error for result in stead.results()], outside.sent) == ([True, True], [])
    assert run["status"] == "resolved"


async def streaming(to: str):
    yield to


@pytest.mark.parametrize(
    ("mistake", "named"),
    [
        (lambda: tool(effect="write")(streaming), "generator"),
        (lambda: tool(effect="write", approval=lambda arguments: "never")(pay), "(ctx, arguments)"),
        (lambda: make_agent(on_goal=lambda goal: None), "(ctx, goal)"),
    ],
)
def test_code_that_could_never_run_is_refused_when_it_is_declared(mistake, named):
    with pytest.raises(SteadError) as raised:
        mistake()

    assert named in str(raised.value)
