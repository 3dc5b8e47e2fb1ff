"""Caps for a tenant's day and a user's, under concurrency and crashes."""

import asyncio
import threading
from decimal import Decimal

from stead.testing import Reply
from tests.harness import eventually, make_agent, unique
from tests.scripts import ending, endless, look


async def capped(stead, **limits):
    tenant = unique("tenant")
    await set_limits(stead, tenant, **limits)
    return tenant, await stead.key_for(tenant)


async def set_limits(stead, tenant, **limits):
    assert (await stead.http.put(f"/v1/tenants/{tenant}/limits", json=limits)).status_code == 200


async def spent(stead, tenant):
    return (await stead.sql("SELECT sum(usd) FROM spend WHERE tenant = $1 AND \"user\" = ''", tenant))[0][0]


async def reservations(stead, tenant):
    return await stead.sql("SELECT * FROM reservations WHERE tenant = $1", tenant)


async def test_racing_runs_never_pass_the_cap_and_the_next_submission_gets_429(stead):
    tenant, api = await capped(stead, usd_per_day="0.10")
    agent = make_agent(look, max_tokens=1000)
    await stead.serve(agent)
    await stead.stop_workers()
    runs = await asyncio.gather(*(api.submit(agent, "Look it up. " * 40) for _ in range(12)))
    stead.model.script(endless(output_tokens=900))
    await stead.serve(agent)
    runs = await asyncio.gather(*map(api.ended, runs))

    assert {ending(run) for run in runs} == {("escalated", "budget_exhausted")}
    assert all("daily cap" in run["detail"] for run in runs)
    assert Decimal("0.08") < sum(Decimal(run["usage"]["usd"]) for run in runs) == await spent(stead, tenant)
    assert await spent(stead, tenant) <= Decimal("0.10")
    assert await reservations(stead, tenant) == []
    refused = await api.http.post("/v1/runs", json={"agent": agent.name, "goal": "More."})
    assert refused.status_code == 429
    assert "T00:00:00Z" in refused.json()["detail"]
    assert 0 < int(refused.headers["retry-after"]) <= 86_400


async def test_users_cap_turns_away_that_user_alone_until_it_is_raised(stead):
    tenant, api = await capped(stead, usd_per_user_per_day="0.03")
    agent = make_agent(look)
    stead.model.script(["Hello."])
    stead.model.script(endless(output_tokens=200), match="Go on")
    await stead.serve(agent)

    run = await api.ended(await api.submit(agent, "Go on for ever.", user="u1"))

    assert "user's daily cap" in run["detail"]
    await api.submit(agent, user="u1", expect=429)
    await api.post(f"runs/{run['id']}/messages", text="More.", expect=429)
    assert (await api.ended(await api.submit(agent, user="u2")))["output"] == "Hello."
    await set_limits(stead, tenant, usd_per_user_per_day="1")
    assert (await api.ended(await api.submit(agent, user="u1")))["output"] == "Hello."


async def test_run_blocked_only_by_a_reservation_waits(stead):
    _, api = await capped(stead, usd_per_day="0.10")
    agent, go = make_agent(), threading.Event()
    stead.model.script(lambda request: go.wait(60) and "Done.")
    await stead.serve(agent)
    first = await api.submit(agent)
    await eventually(lambda: stead.model.requests)
    second = await api.submit(agent)

    async def put_off():
        pending = (await stead.workflow(second).describe()).raw_description.pending_activities
        return any("reservations" in activity.last_failure.message for activity in pending)

    await eventually(put_off)
    assert len(stead.model.requests) == 1
    go.set()

    assert [(await api.ended(run))["output"] for run in (first, second)] == ["Done.", "Done."]


async def test_reservations_of_a_dead_worker_do_not_block_each_other(stead):
    tenant, api = await capped(stead, usd_per_day="0.20")
    agent = make_agent()
    stead.model.script([Reply("Never heard.", delay=200)])
    await stead.serve(agent)
    runs = [await api.submit(agent) for _ in range(2)]
    await eventually(lambda: len(stead.model.requests) == 2)
    await stead.stop_workers()
    held = sum(row["usd"] for row in await reservations(stead, tenant))

    stead.model.script(["Done."])
    await stead.serve(agent)

    assert [(await api.ended(run, 30))["output"] for run in runs] == ["Done.", "Done."]
    assert Decimal("0.16") < held < await spent(stead, tenant) <= Decimal("0.20")
    assert await reservations(stead, tenant) == []


async def test_key_past_its_request_rate_gets_429_and_another_key_does_not(stead):
    tenant, api = await capped(stead, requests_per_minute=2)

    *allowed, refused = [await api.http.get("/v1/runs") for _ in range(3)]

    assert [response.status_code for response in (*allowed, refused)] == [200, 200, 429]
    assert 0 < int(refused.headers["retry-after"]) <= 60
    assert (await (await stead.key_for(tenant)).get("runs"))["items"] == []
