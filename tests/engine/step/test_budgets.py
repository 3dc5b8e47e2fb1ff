"""A run's five caps, the closing account, and budget reviews."""

import asyncio
import threading
from decimal import Decimal

import pytest

from stead import Budget, Price, tool
from stead.testing import Call, Fault, Reply
from tests.harness import eventually, make_agent
from tests.scripts import ACCOUNT, ending, endless, look, tokens

EXHAUSTED = ("escalated", "budget_exhausted")


@pytest.mark.parametrize(("cap", "limit"), [("steps", 3), ("tool_calls", 2), ("tokens", 8000), ("usd", "0.03")])
async def test_each_cap_holds_and_leaves_room_for_a_closing_account(stead, cap, limit):
    run = await stead.play(make_agent(look, budget=Budget(**{cap: limit})), endless(output_tokens=200))

    used = tokens(run["usage"]) if cap == "tokens" else Decimal(run["usage"][cap])
    assert ending(run) == EXHAUSTED
    assert cap in run["detail"]
    assert Decimal(limit) / 2 < used <= Decimal(limit)
    assert run["handoff"]["account"] == ACCOUNT
    assert run["usage"]["steps"] == len(stead.model.requests)
    assert stead.model.requests[-1].body["tool_choice"] == {"type": "none"}


@pytest.mark.parametrize("budget", [{"usd": "0.02"}, {"tokens": 6000}, {"steps": 3}, {"tool_calls": 1}])
async def test_small_budget_is_enough_for_a_small_job(stead, budget):
    run = await stead.play(make_agent(look), endless(steps=1), budget=budget)

    assert run["output"] == "Done."


async def test_one_step_and_no_tool_calls_are_enough_for_an_answer(stead):
    run = await stead.play(make_agent(look, budget=Budget(steps=1, tool_calls=0)), ["Hello."])

    assert run["output"] == "Hello."


async def test_budget_too_small_for_any_call_says_what_a_step_needs(stead):
    agent = make_agent(look)
    run = await stead.play(agent, ["Hello."], budget={"tokens": 100})

    assert ending(run) == EXHAUSTED
    assert (stead.model.requests, run["handoff"]["account"]) == ([], None)
    needed = int(run["detail"].split()[-2].replace(",", ""))
    assert (await stead.ended(await stead.submit(agent, budget={"tokens": needed})))["output"] == "Hello."


async def test_large_result_does_not_crowd_out_the_closing_account(stead):
    run = await stead.play(make_agent(look, budget=Budget(tokens=9000)), endless(size=15_000, thinking="Hm."))

    assert run["handoff"]["account"] == ACCOUNT
    assert tokens(run["usage"]) <= 9000


async def test_reply_is_clamped_to_what_is_left(stead):
    run = await stead.play(make_agent(look, budget=Budget(usd="0.05")), endless(output_tokens=100_000))

    assert stead.model.requests[0].body["max_tokens"] < 5000
    assert ending(run) == EXHAUSTED
    assert run["usage"]["tool_calls"] == 0
    assert Decimal(run["usage"]["usd"]) <= Decimal("0.05")


async def test_write_past_the_cap_never_runs(stead):
    sent = []

    @tool(effect="write", trusted=True)
    async def send(n: int) -> None:
        sent.append(n)

    script = [Reply(*(Call("send", n=n) for n in range(3))), ACCOUNT]
    run = await stead.play(make_agent(send, budget=Budget(tool_calls=2)), script)

    assert sent == [0, 1]
    assert ending(run) == EXHAUSTED
    assert run["handoff"]["changed"] == ["send(n=0)", "send(n=1)"]


async def test_time_runs_out_in_the_middle_of_a_model_call(stead):
    run = await stead.play(make_agent(budget=Budget(seconds=1)), [Reply("Too late.", delay=200)])

    assert ending(run) == EXHAUSTED
    assert "seconds" in run["detail"]
    assert await stead.sql("SELECT * FROM reservations WHERE run_id = $1", run["id"]) == []


async def test_attempt_that_broke_off_is_charged_its_reservation_and_a_refused_one_nothing(stead):
    script = [Fault(529, retry_after=0.01), Fault.drop(), "Done."]
    run = await stead.play(make_agent(max_tokens=1000), script)

    (charged,) = [event["charged"] for event in await stead.events(run, "model_interrupted")]
    assert charged["output_tokens"] == 1000
    assert run["usage"]["output_tokens"] == 1000 + stead.model.requests[-1].usage["output_tokens"]


async def test_price_can_be_overridden_with_any_number_of_digits(stead):
    run = await stead.play(make_agent(model="in-house", price=Price(input=0, output=1 / 3)), ["Twelve bytes"])

    assert Decimal(run["usage"]["usd"]) == Decimal("0.000001")


@pytest.mark.parametrize(("cap", "limit"), [("steps", 1), ("tool_calls", 1), ("tokens", 100), ("usd", "0.001")])
async def test_budget_review_lets_a_person_raise_the_cap(stead, cap, limit):
    agent = make_agent(look, budget=Budget(**{cap: limit}), on_budget="ask")
    run = await stead.start(agent, endless(steps=2))

    while (run := await stead.run(run, wait=60))["status"] == "waiting":
        (review,) = run["reviews"]
        assert (review["kind"], list(review["arguments"])) == ("budget", [cap])
        await stead.decide(review)

    assert run["output"] == "Done."
    assert Decimal(run["budget"][cap]) > Decimal(limit)
    assert len(await stead.events(run, "review_opened")) <= 2


async def test_raised_time_budget_is_not_asked_for_again_when_the_model_is_retried(stead):
    go = threading.Event()

    def slow(request):
        go.wait(60)
        return Reply(Call("look", n=1))

    agent = make_agent(look, budget=Budget(seconds=0.2), on_budget="ask")
    run = await stead.start(agent, [slow, Fault(529, retry_after=0.01), "Done."])

    async def timer_fired():
        history = await stead.workflow(run).fetch_history()
        return any(event.HasField("timer_fired_event_attributes") for event in history.events)

    await eventually(timer_fired)
    go.set()
    review = await stead.review(run)
    await stead.decide(review, arguments={"seconds": 600})
    run = await stead.run(run, wait=60)

    assert review["arguments"] == {"seconds": 0.4}
    assert (run["output"], run["budget"]["seconds"]) == ("Done.", 600)


async def test_budget_review_that_is_rejected_or_left_ends_the_run(stead):
    options = {"budget": Budget(steps=1), "on_budget": "ask"}
    patient, hasty = make_agent(look, **options), make_agent(look, review_timeout=0.3, **options)
    stead.model.script(endless())
    await stead.serve(patient, hasty)
    rejected, left = await asyncio.gather(stead.submit(patient), stead.submit(hasty))

    review = await stead.review(rejected)
    await stead.decide(review, arguments={"steps": -1}, expect=422)
    assert "must be more than" in (await stead.decide(review, arguments={"steps": 1}, expect=422))["detail"]
    await stead.decide(review, "reject")

    assert ending(await stead.ended(rejected)) == EXHAUSTED
    assert ending(await stead.ended(left)) == ("abandoned", "review_expired")
