"""Postgres or Temporal is away: runs are delayed, and none fails."""

import asyncio
import time

import pytest

from chaos.cluster import start
from tests.faults.test_workers import health
from tests.harness import eventually


@pytest.mark.parametrize(("server", "seconds"), [("Temporal", 20), ("Postgres", 7)])
@pytest.mark.slow
async def test_outage_during_a_healthy_write_only_delays_it(site, server, seconds):
    worker = await site.worker()
    waiting = await site.call("gated_unkeyed", "gated")
    review = await site.review(waiting)
    run = await site.hold("unkeyed", "letter")
    away = getattr(site.cluster, server.lower())
    site.model.script(["Done."], match="Later")

    def submit():
        body = {"agent": site.agent, "goal": "Later."}
        return site.http.post("/v1/runs", json=body, headers={"Idempotency-Key": site.agent})

    async def reports(status):
        return await health(worker, "/readyz") == status

    await asyncio.to_thread(away.kill)
    back_at = time.monotonic() + seconds
    for response in await asyncio.gather(submit(), site.http.get("/readyz")):
        assert (response.status_code, response.headers["Retry-After"]) == (503, "2")
        assert server in response.json()["detail"]
    await eventually(lambda: reports((503, f"{server} is away")))
    assert await health(worker, "/healthz") == (200, "ok")
    if server == "Temporal":
        await site.decide(review)  # Postgres decides, and the janitor delivers.
    else:
        site.release.set()  # The outcome has nowhere to go yet.
    await asyncio.sleep(back_at - time.monotonic())  # The length of the outage is the point.
    await asyncio.to_thread(start, away)

    async def accepted():
        response = await submit()
        return response.status_code == 202 and response.json()

    later = await eventually(accepted)
    site.release.set()
    if server == "Postgres":
        await eventually(lambda: reports((200, "ok")))
        await site.decide(review)

    assert [(await site.ended(each))["status"] for each in (run, waiting, later)] == ["resolved"] * 3
    assert (await site.ever(run), len(await site.events(run, "attempt"))) == (["done"], 1)
    assert [visit.token for visit in site.target.visits] == ["letter", "gated"]
    assert len((await site.get("runs", agent=site.agent))["items"]) == 3
