"""What a reviewer is shown, and what their decision does."""

import asyncio
from decimal import Decimal

import pytest

from stead import ToolError, tool
from stead.testing import Call, Reply
from tests.harness import eventually, make_agent

REFUND = [Reply("The kettle was broken.", Call("refund", amount=100)), "Done."]


async def test_gated_call_waits_with_all_that_a_reviewer_needs(stead, till):
    refund = till.refund(risk="The money is gone.")
    refund.preview(lambda ctx, arguments: f"Balance after: {500 - arguments['amount']}")
    run = await stead.start(make_agent(refund), REFUND)

    review = await stead.review(run)
    assert (await stead.run(run))["status"] == "waiting"
    assert till.paid == []
    shown = {
        name: review[name] for name in ("kind", "summary", "tool", "arguments", "preview", "reasoning", "risk", "why")
    }
    assert shown == {
        "kind": "call",
        "summary": "Refund $100",
        "tool": "refund",
        "arguments": {"amount": 100},
        "preview": "Balance after: 400",
        "reasoning": "The kettle was broken.",
        "risk": "The money is gone.",
        "why": "The tool is irreversible.",
    }

    decided = await stead.decide(review, by="on-call")
    run = await stead.ended(run)
    assert till.paid == [100]
    assert [decided["decision"][name] for name in ("verdict", "by", "via", "key_id")] == [
        "approve",
        "on-call",
        "api",
        "operator",
    ]
    assert till.approvals[0].by == "on-call"
    assert [(e["outcome"], e["review_id"]) for e in run["effects"]] == [("done", review["id"])]


async def test_reasoning_comes_from_thinking_when_the_model_says_nothing(stead, till):
    run = await stead.start(
        make_agent(till.refund()), [Reply(Call("refund", amount=1), thinking="It was late."), "Done."]
    )

    assert (await stead.review(run))["reasoning"] == "It was late."


async def test_rejected_write_and_its_neighbouring_read_both_reach_the_model(stead, till):
    @tool(effect="read", trusted=True)
    def balance() -> int:
        return 500

    run = await stead.start(
        make_agent(balance, till.refund()), [Reply(Call("balance"), Call("refund", amount=100)), "No."]
    )
    await stead.decide(await stead.review(run), "reject", text="Too much.")
    run = await stead.ended(run)

    read, rejected = stead.results()
    assert (read.text, read.is_error, rejected.is_error) == ("500", False, True)
    assert "Too much." not in rejected.text
    assert stead.model.requests[-1].messages[-1]["content"][-1]["text"] == "Too much."
    assert (run["status"], run["effects"], till.paid) == ("resolved", [], [])


async def test_edit_is_what_runs_and_the_original_needs_a_new_approval(stead, till):
    run = await stead.start(make_agent(till.refund()), [REFUND[0], REFUND[0], "Done."])
    first = await stead.review(run)

    refused = await stead.decide(first, arguments={"amount": 50, "extra": 1}, expect=422)
    await stead.decide(first, arguments={"amount": 50})
    second = await stead.review(run)

    assert "extra" in refused["detail"]
    assert '{"amount":50}' in stead.results()[0].text
    assert (second["id"] != first["id"], second["arguments"], till.paid) == (True, {"amount": 100}, [50])
    assert (await stead.run(run))["effects"][0]["arguments"] == {"amount": 50}


async def test_edit_that_only_the_tools_own_validation_refuses_does_not_run(stead, till):
    run = await stead.start(make_agent(till.refund()), REFUND)
    await stead.decide(await stead.review(run), arguments={"amount": "13"})
    again = await stead.review(run)
    assert (till.paid, again["why"].partition(":")[0]) == ([], "The reviewer's edit was not valid")
    assert again["warnings"] == ["The whole edit was dropped. These are the arguments from before it."]

    await stead.decide(again, arguments={"amount": "2"})
    await stead.ended(run)

    assert till.paid == [2]


async def test_reviews_of_a_step_open_together_and_calls_keep_their_order(stead, till):
    run = await stead.start(make_agent(till.refund()), [Reply(*(Call("refund", amount=n) for n in (1, 2, 3))), "Done."])
    first, second, third = await stead.reviews(run, 3)

    await stead.decide(third)
    await stead.decide(second, "reject")
    assert till.paid == []
    await stead.decide(first)
    await stead.ended(run)

    assert till.paid == [1, 3]


async def test_reject_with_stop_ends_the_run_and_withdraws_the_rest(stead, till):
    run = await stead.start(
        make_agent(till.refund()), [Reply(Call("refund", amount=1), Call("refund", amount=2)), "Done."]
    )
    first, second = await stead.reviews(run, 2)

    await stead.decide(second, "reject", stop=True)
    await stead.decide(first, expect=409)
    run = await stead.ended(run)

    assert (run["status"], run["reason"], till.paid) == ("abandoned", "approval_refused", [])
    assert (await stead.get(f"reviews/{first['id']}"))["status"] == "withdrawn"


async def test_of_racing_decisions_exactly_one_holds(stead, till):
    run = await stead.start(make_agent(till.refund()), REFUND)
    review = await stead.review(run)

    verdicts = ["approve", "reject"] * 4
    answers = await asyncio.gather(*(stead.decide(review, verdict, expect=(200, 409)) for verdict in verdicts))
    await stead.ended(run)

    (winner,) = [answer["decision"]["verdict"] for answer in answers if answer["status"] == "decided"]
    assert till.paid == ([100] if winner == "approve" else [])


def up_to_fifty(ctx, arguments):
    total = sum(Decimal(effect.arguments["amount"]) for effect in ctx.effects) + arguments["amount"]
    return "never" if total <= 50 else "always"


@pytest.mark.parametrize("in_one_step", [True, False])
async def test_one_rule_lets_fifty_dollars_a_run_through(stead, till, in_one_step):
    calls = [Call("refund", amount=30), Call("refund", amount=20), Call("refund", amount=1)]
    script = [Reply(*calls)] if in_one_step else [Reply(call) for call in calls]
    run = await stead.start(make_agent(till.refund(approval=up_to_fifty)), [*script, "Done."])

    review = await stead.review(run)
    await eventually(lambda: till.paid == [30, 20])

    assert review["arguments"] == {"amount": 1}
    assert len(await stead.events(run, "approval_waived")) == 2


@pytest.mark.parametrize(
    "rule", [lambda ctx, arguments: 1 / 0, lambda ctx, arguments: False, lambda ctx, arguments: None]
)
async def test_rule_that_fails_asks(stead, till, rule):
    run = await stead.start(make_agent(till.refund(effect="write", approval=rule)), REFUND)

    assert "approval rule" in (await stead.review(run))["why"]
    assert till.paid == []


async def test_changed_preview_asks_again(stead, till):
    refund, balance = till.refund(), [500]
    refund.preview(lambda ctx, arguments: f"Balance: {balance[0]}")
    run = await stead.start(make_agent(refund), REFUND)
    first = await stead.review(run)

    balance[0] = 20
    await stead.decide(first)
    second = await stead.review(run)
    assert (second["preview"], till.paid) == ("Balance: 20", [])
    await stead.decide(second)

    assert (await stead.ended(run))["effects"][0]["review_id"] == second["id"]


async def test_preview_can_refuse_a_call_without_troubling_anyone(stead, till):
    refund = till.refund()

    @refund.preview
    async def check(ctx, arguments):
        raise ToolError("Already refunded.")

    run = await stead.play(make_agent(refund), REFUND)

    assert "Already refunded." in stead.results()[0].text
    assert (await stead.get("reviews", run_id=run["id"]))["items"] == []


async def test_only_the_named_group_decides(stead, till):
    run = await stead.start(make_agent(till.refund(reviewers="finance")), REFUND)
    review = await stead.review(run)

    for outsider in (
        stead,
        await stead.key_for(groups=["support"]),
        await stead.key_for(roles=["submit"], groups=["finance"]),
    ):
        await outsider.decide(review, expect=403)
    await (await stead.key_for(groups=["finance"])).decide(review)
    await stead.ended(run)

    assert till.paid == [100]


async def test_four_eyes_keeps_the_submitter_from_deciding(stead, till):
    run = await stead.start(make_agent(till.refund(four_eyes=True)), REFUND, user="requester")
    review, other = await stead.review(run), await stead.key_for(name="second")

    await stead.decide(review, expect=403)
    await other.decide(review, by="Requester", expect=403)
    decided = await other.decide(review)
    await stead.ended(run)

    assert (decided["decision"]["by"], till.paid) == ("second", [100])


async def test_time_budget_stands_still_while_a_person_is_asked(stead, till):
    run = await stead.start(make_agent(till.refund()), REFUND)
    await stead.review(run)

    async def timers():
        events = (await stead.workflow(run).fetch_history()).events
        started = {
            e.event_id: e.user_metadata.summary.data for e in events if e.HasField("timer_started_event_attributes")
        }
        for event in events:
            started.pop(event.timer_canceled_event_attributes.started_event_id, None)
        return list(started.values()) if not any(b"time budget" in name for name in started.values()) else None

    (running,) = await eventually(timers)
    assert b"call review expires" in running
