"""Both clients against the real API."""

from datetime import datetime, timedelta
from decimal import Decimal

import pytest

from stead import APIError, Budget, Client, SteadError, ToolError, tool
from stead.client import Event, operations
from stead.testing import Call, Reply
from tests.bank import PAY, Bank, pending
from tests.harness import make_agent, unique


@pytest.fixture
async def agent(stead):
    @tool(effect="irreversible", trusted=True)
    def refund(amount: Decimal) -> str:
        """Send money back."""
        return f"Paid {amount}."

    @refund.undo
    def take_back(ctx, arguments, result):
        raise ToolError("The money is spent.")

    agent = make_agent(refund)
    stead.model.script(
        [Reply(Call("refund", amount=100)), lambda request: request.results[0].text.split("\n")[0], "Welcome."]
    )
    await stead.serve(agent)
    return agent.name


async def test_run_is_submitted_decided_continued_forked_and_undone(stead, agent, connect, tmp_path, monkeypatch):
    client = connect(stead.url, stead.key)
    (tmp_path / "note.txt").write_text("Paid twice?")
    run = await client.submit(agent, "Refund it.", budget=Budget(steps=9), attachments=[tmp_path / "note.txt"])

    with pytest.raises(TimeoutError, match=run.id):
        await client.wait(run, timeout=timedelta(seconds=0.2))
    waiting = await client.wait(run, for_review=True)
    assert (waiting.status, waiting.budget.steps, waiting.taint) == ("waiting", 9, "the attachment note.txt")
    assert await client.reviews(run) == waiting.reviews
    decided = await client.decide(waiting.reviews[0], "approve", arguments={"amount": Decimal("40.50")}, by="ann")
    assert (await client.review(decided.id)).decision.by == "ann"
    assert (await client.wait(run)).output == "Paid 40.50."

    following = await client.wait(await client.message(run, "Thanks."))
    assert (following.conversation_id, following.output) == (run.id, "Welcome.")
    forked = await client.wait(await client.fork(run, 0), for_review=True)
    assert (await client.wait(await client.cancel(forked))).reason == "cancelled"
    assert [left.tool for left in (await client.wait(await client.undo(run))).undo.not_undone] == ["refund"]

    monkeypatch.setattr(operations, "_PAGE", 2)
    assert [each.id for each in await client.runs(agent=agent)] == [forked.id, following.id, run.id]
    assert len(await client.runs(agent=agent, limit=1)) == 1
    events = await client.events(run)
    assert [event.seq for event in events] == list(range(1, len(events) + 1))
    assert await client.streamed(run, after=2) == events[2:]
    said = await client.streamed(run.id, view="messages")
    assert [(type(event), event.text) for event in said] == [(Event, "Refund it."), (Event, "Paid 40.50.")]


async def test_lost_answers_repeat_nothing(stead, agent, connect, site, lossy):
    client, direct = connect(site.url, stead.key), connect(stead.url, stead.key)
    lossy("runs")
    run = await client.submit(agent, "Refund it.")
    review = await stead.review(run.id)

    lossy(f"reviews/{review['id']}/decision")
    assert (await client.decide(review["id"], "approve")).decision.verdict == "approve"
    await direct.wait(run)
    with Client(stead.url, stead.key) as other:
        lossy(f"runs/{run.id}/undo", meanwhile=lambda: other.wait(run))
        assert (await client.undo(run)).undo.round == 1
    lossy(f"runs/{run.id}/messages")
    following = await client.message(run, "Thanks.")
    lossy(f"runs/{run.id}/fork")
    forked = await client.fork(run, 0)
    lossy(f"runs/{forked.id}/cancel")
    await client.cancel(forked)

    assert len(site.requests) == 12
    assert [each.id for each in await direct.runs(agent=agent)] == [forked.id, following.id, run.id]


async def test_race_lost_during_a_retry_is_lost_even_to_the_same_words_under_the_same_key(
    stead, agent, connect, site, lossy
):
    review = await stead.review(await stead.submit(agent))
    with Client(stead.url, stead.key) as rival:
        lossy(
            f"reviews/{review['id']}/decision", delivered=False, meanwhile=lambda: rival.decide(review["id"], "approve")
        )
        with pytest.raises(APIError, match="Already decided: approve") as raised:
            await connect(site.url, stead.key).decide(review["id"], "approve")

    assert (raised.value.status, len(site.requests)) == (409, 2)


async def test_callers_own_key_finds_the_run_again_and_refusals_carry_their_status(stead, agent, connect):
    client, key = connect(stead.url, stead.key), unique("ticket")
    run = await client.submit(agent, "Refund it.", idempotency_key=key)
    assert (await client.submit(agent, "Refund it.", idempotency_key=key)).id == run.id

    for status, attempt in [
        (409, lambda: client.submit(agent, "Something else.", idempotency_key=key)),
        (422, lambda: client.submit(agent, "\ud800")),
        (404, lambda: client.get("run_?x=\ud800")),
        (404, lambda: client.get(f"{run.id}/audit")),
        (404, lambda: client.request("DELETE", "memories", "..")),
        (404, lambda: client.streamed("run_absent")),
        (401, lambda: connect(stead.url, "wrong").runs()),
    ]:
        with pytest.raises(APIError) as raised:
            await attempt()
        assert raised.value.status == status


async def test_lists_are_filtered_by_tenant_and_time(stead, agent, connect):
    tenant = unique("tenant")
    api = await stead.key_for(tenant)
    await stead.review(await stead.submit(agent))
    client = connect(stead.url, stead.key)
    run = await client.wait((await api.submit(agent))["id"], for_review=True)
    (review,) = run.reviews

    assert [each.id for each in await client.runs(tenant=tenant, since=run.created_at)] == [run.id]
    assert await client.runs(tenant=tenant, until=run.created_at) == []
    assert await client.reviews(tenant=tenant, since=review.created_at) == [review]
    assert await client.reviews(tenant=tenant, until=review.created_at.isoformat()) == []
    assert (await client.events(run, since=review.created_at))[0].seq > 1
    assert len(await client.items("keys", query={"tenant": tenant, "until": run.created_at})) == 1
    with pytest.raises(SteadError, match="has no time zone"):
        await client.runs(since=datetime.fromisoformat("2027-01-31"))


async def test_wait_for_a_review_goes_past_a_pending_call_and_a_callback_settles_it(stead, connect):
    bank = Bank()
    script = [PAY, Reply(Call("ask_user", question="More?"))]
    run = await pending(stead, await stead.start(make_agent(bank.pay), script))
    client = connect(stead.url, stead.key)
    with pytest.raises(TimeoutError, match="still waiting"):
        await client.wait(run["id"], for_review=True, timeout=0.1)

    await client.callback(bank.key())

    asking = await client.wait(run["id"], for_review=True)
    assert (asking.reviews[0].kind, asking.effects[0].outcome) == ("question", "done")
    with pytest.raises(APIError, match="already been settled"):
        await client.callback(bank.key(), error="Returned.")
