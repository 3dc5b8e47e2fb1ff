"""A model's key, and waiting for a provider that fails."""

import asyncio

from stead import Budget, Model, Verify
from stead.api.routes import stats
from stead.testing import Fault, Reply
from tests.harness import eventually, make_agent, unique
from tests.scripts import ending


async def waits_for_its_model(stead, run):
    async def look():
        now = await stead.run(run)
        return [wait["kind"] for wait in now["waiting_for"]] == ["model"] and now

    return await eventually(look)


async def test_failures_are_retried_past_any_count(stead, monkeypatch):
    monkeypatch.setattr("stead.model.pace.LONGEST_PAUSE", 0.01)
    run = await stead.play(make_agent(), [Fault(529, times=12), "Done."])

    assert (run["output"], run["usage"]["steps"]) == ("Done.", 1)


async def test_outage_that_outlasts_the_time_budget_is_named_and_costs_nothing(stead):
    run = await stead.play(make_agent(budget=Budget(seconds=4)), lambda request: Fault(529))

    assert (ending(run), run["usage"]["usd"]) == (("escalated", "budget_exhausted"), "0")
    assert "overloaded_error" in run["detail"]


async def test_runs_share_a_back_off_that_shows_and_can_be_cancelled(stead, monkeypatch):
    monkeypatch.setattr(stats, "_FRESH_SECONDS", 0)
    agent, other = make_agent(), make_agent(model="claude-haiku-5-5")
    stead.model.script(lambda request: Fault(429, retry_after=50) if "sonnet" in request.body["model"] else "Done.")
    await stead.serve(agent, other)
    await waits_for_its_model(stead, first := await stead.submit(agent))
    crowd = [await stead.submit(agent) for _ in range(3)]
    held = [await waits_for_its_model(stead, run) for run in crowd]

    assert len(stead.model.requests) == 1
    assert {run["status"] for run in held} == {"running"}
    assert f'stead_waiting_for_model{{agent="{agent.name}"}} 4.0' in (await stead.http.get("/metrics")).text
    assert (await stead.ended(await stead.submit(other)))["output"] == "Done."
    for run in (first, *crowd):
        await stead.post(f"runs/{run['id']}/cancel")
        assert (await stead.ended(run))["reason"] == "cancelled"


async def test_crowd_that_is_larger_than_the_line_drains_after_an_outage(stead):
    agent = make_agent()
    stead.model.script(lambda request: Fault(429, retry_after=1) if len(stead.model.requests) < 4 else "Done.")
    await stead.serve(agent, max_activities=20)
    runs = await asyncio.gather(*(stead.submit(agent) for _ in range(8)))

    ended = [await stead.ended(run) for run in runs]
    assert [(run["output"], run["waiting_for"]) for run in ended] == [("Done.", [])] * 8


async def test_tenant_brings_its_own_key_and_its_own_rate_limit(stead, monkeypatch):
    monkeypatch.setenv("MODEL_KEY", "the-operators-key")
    tenant = unique("tenant")
    saved = await stead.http.put(f"/v1/secrets/MODEL_KEY?tenant={tenant}", json={"value": "the-tenants-key"})
    assert saved.is_success, saved.text
    agent = make_agent(model=Model("claude-sonnet-5-5", api="messages", base_url=stead.model.url, secret="MODEL_KEY"))

    def by_key(request):
        return Fault(429, retry_after=50) if request.headers["authorization"] == "Bearer the-tenants-key" else "Done."

    stead.model.script(by_key)
    await stead.serve(agent)
    limited = await (await stead.key_for(tenant)).submit(agent)
    await waits_for_its_model(stead, limited)

    assert (await stead.ended(await stead.submit(agent)))["output"] == "Done."
    assert stead.model.requests[-1].headers["authorization"] == "Bearer the-operators-key"
    await stead.post(f"runs/{limited['id']}/cancel")
    await stead.ended(limited)


async def test_missing_secret_ends_the_run_with_its_name(stead):
    model = Model("claude-sonnet-5-5", api="messages", base_url=stead.model.url, secret="NO_SUCH_KEY")
    run = await stead.play(make_agent(model=model), ["Done."])

    assert (ending(run), stead.model.requests) == (("abandoned", "model_error"), [])
    assert "NO_SUCH_KEY" in run["detail"]


async def test_critic_that_thinks_past_its_limit_gets_more_room(stead):
    def answer(request):
        if "Rubric" not in request.system:
            return "Done."
        if request.body["max_tokens"] < 20_000:
            return Reply(thinking="Hm.", stop_reason="max_tokens")
        return '{"feedback": "", "passed": true}'

    run = await stead.play(make_agent(verify=Verify(rubric="Be kind.")), answer)

    assert ending(run) == ("resolved", None)
