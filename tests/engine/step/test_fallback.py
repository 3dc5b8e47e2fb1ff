"""A run moves to its agent's next model."""

from decimal import Decimal

import pytest

from stead import Budget, Model, Price, Verify, tool
from stead.engine.step import fallback
from stead.testing import Call, FakeModel, Fault, Reply
from tests.harness import make_agent
from tests.scripts import ending, is_summary, look

DOWN = Fault(529, retry_after=0.01)
CAPPED = Fault(429, error_code="enforced_spend_limit_reached")
DOLLAR_A_TOKEN = Price(input=10**6, output=10**6)
FORMATS = {"messages": "claude-opus-5-5", "responses": "gpt-5.4", "chat": "gpt-4o"}


@pytest.fixture
def spare():
    with FakeModel() as model:
        model.script(lambda request: "From the spare.")
        yield model
        assert model.refused == []


def on(server, api="messages", **options):
    return Model(FORMATS[api], api=api, base_url=server.url if api == "messages" else f"{server.url}/v1", **options)


def failing_from(turn, fault, *replies):
    return lambda request: replies[request.turn] if request.turn < turn else fault


async def moves(stead, run):
    return [(event["from_model"], event["to_model"]) for event in await stead.events(run, "model_fallback")]


@pytest.mark.parametrize(
    ("first", "second"),
    [("messages", "responses"), ("responses", "chat"), ("chat", "messages"), ("responses", "messages")],
)
async def test_run_moves_after_three_failures_and_its_write_is_not_repeated(stead, spare, first, second):
    sent = []

    @tool(effect="write", trusted=True)
    async def send() -> str:
        """Send it."""
        sent.append(1)
        return "Sent."

    agent = make_agent(send, model=on(stead.model, first), fallback=[on(spare, second)])
    run = await stead.play(agent, failing_from(1, DOWN, Reply("Sending.", Call("send"), thinking="Private.")))

    (request,) = spare.requests
    assert (run["output"], sent, len(stead.model.requests)) == ("From the spare.", [1], 4)
    assert await moves(stead, run) == [(FORMATS[first], FORMATS[second])]
    assert [result.text for result in request.results] == ["Sent."]
    assert b"Private." not in request.raw


@pytest.mark.parametrize("api", FORMATS)
async def test_spend_cap_moves_the_run_at_once(stead, spare, api):
    run = await stead.play(make_agent(model=on(stead.model, api), fallback=[on(spare)]), lambda request: CAPPED)

    assert (run["output"], len(stead.model.requests)) == ("From the spare.", 1)


@pytest.mark.parametrize("status", [400, 401, 404, 413])
async def test_bad_request_moves_nothing_and_keeps_its_request_id(stead, spare, status):
    run = await stead.play(make_agent(fallback=[on(spare)]), lambda request: Fault(status))

    (failure,) = await stead.events(run, "model_failed")
    assert (ending(run), spare.requests) == (("abandoned", "model_error"), [])
    assert failure["request_id"].startswith("req_")


async def test_run_ends_when_every_account_is_at_its_cap(stead, spare):
    spare.script(lambda request: CAPPED)
    run = await stead.play(make_agent(fallback=[on(spare)]), lambda request: CAPPED)

    assert (ending(run), len(stead.model.requests), len(spare.requests)) == (("abandoned", "model_error"), 1, 1)


@pytest.mark.parametrize("fault", [DOWN, CAPPED, Fault(401)])
async def test_run_goes_back_when_its_fallback_fails_too(stead, spare, fault):
    spare.script(lambda request: fault)
    run = await stead.play(make_agent(fallback=[on(spare)]), [Fault(529, retry_after=0.01, times=3), "Recovered."])

    assert run["output"] == "Recovered."
    assert [to for _, to in await moves(stead, run)] == ["claude-opus-5-5", "claude-sonnet-5-5"]


async def test_fallback_is_charged_at_its_own_price(stead, spare):
    agent = make_agent(fallback=[on(spare, price=Price(input=0, output=100))], price=Price(input=1, output=1))
    run = await stead.play(agent, lambda request: CAPPED)

    assert Decimal(run["usage"]["usd"]) == Decimal(run["usage"]["output_tokens"]) / 10_000


async def test_fallback_that_the_budget_cannot_pay_for_is_not_called(stead, spare):
    agent = make_agent(fallback=[on(spare, price=DOLLAR_A_TOKEN)], budget=Budget(usd=1))
    run = await stead.play(agent, lambda request: CAPPED)

    assert (run["reason"], run["usage"]["usd"], spare.requests) == ("budget_exhausted", "0", [])


@pytest.mark.parametrize("steps", [1, 6])
async def test_transcript_is_made_to_fit_a_smaller_window_before_it_is_sent(stead, spare, steps):
    spare.context_window = 4000
    spare.script(lambda request: "A summary." if is_summary(request) else "From the spare.")
    looks = [Reply(*(Call("look", n=step * 10 + n, size=6000) for n in range(6 // steps))) for step in range(steps)]
    agent = make_agent(look, fallback=[on(spare, context_window=4000)])
    run = await stead.play(agent, failing_from(steps, CAPPED, *looks))

    assert run["output"] == "From the spare."
    assert all(
        sum(r.usage[k] for k in r.usage if k.endswith("input_tokens")) + r.body["max_tokens"] <= 4000
        for r in spare.requests
    )


async def test_move_is_on_record_so_another_worker_goes_on_from_it(stead, spare):
    spare.script([Reply(Call("ask_user", question="Which?"), thinking="Mine."), "From the spare."])
    agent = make_agent(fallback=[on(spare)])
    run = await stead.start(agent, lambda request: CAPPED)
    question = await stead.review(run)
    await stead.stop_workers()
    await stead.serve(make_agent(name=agent.name))
    await stead.decide(question, "answer", text="That one.")

    assert (await stead.ended(run))["output"] == "From the spare."
    assert b"Mine." in spare.requests[-1].raw


async def test_conversations_next_run_starts_on_the_agents_own_model(stead, spare):
    spare.script([Reply("From the spare.", thinking="Mine.")])
    first = await stead.play(make_agent(fallback=[on(spare)]), lambda request: "Back." if request.turn else CAPPED)
    second = await stead.ended(await stead.post(f"runs/{first['id']}/messages", text="More."))

    assert second["output"] == "Back."
    assert b"Mine." not in stead.model.requests[-1].raw


async def test_critic_follows_the_run_unless_it_has_a_model_of_its_own(stead, spare):
    def answer(request):
        return '{"feedback": "", "passed": true}' if "Rubric" in request.system else "From the spare."

    spare.script(answer)
    stead.model.script(lambda request: CAPPED)
    follows = make_agent(fallback=[on(spare)], verify=Verify(rubric="Be kind."))
    stays = make_agent(fallback=[on(spare)], verify=Verify(rubric="Be kind.", model="claude-haiku-5-5"))
    await stead.serve(follows, stays)

    assert ending(await stead.ended(await stead.submit(follows))) == ("resolved", None)
    assert ending(await stead.ended(await stead.submit(stays))) == ("abandoned", "model_error")


async def test_run_does_not_wait_for_an_endpoint_that_others_have_found_closed(stead, spare, monkeypatch):
    monkeypatch.setattr(fallback, "PATIENCE_SECONDS", 0.1)
    agent = make_agent(fallback=[on(spare)])
    first = await stead.play(agent, lambda request: Fault(429, retry_after=50))
    second = await stead.ended(await stead.submit(agent))

    assert (first["output"], second["output"], len(stead.model.requests)) == ("From the spare.", "From the spare.", 1)
