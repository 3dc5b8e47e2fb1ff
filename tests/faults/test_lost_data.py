"""A server comes back without its latest data."""

import asyncio
import contextlib
import json
import subprocess
import time
from datetime import datetime

import pytest
from temporalio.client import Client
from temporalio.service import RPCError

from chaos.cluster import Cluster, start
from stead.local.service import stop_together
from stead.testing import Call, Reply
from tests.harness import eventually
from tests.outside import ending, outcomes


@pytest.fixture
def cluster(tmp_path):
    with Cluster(tmp_path / "cluster", STEAD_JANITOR_SECONDS="0.5") as running:
        yield running


async def started_with(site, run):
    """The state that the run's workflow was started with, once Temporal has it."""
    client = await Client.connect(site.cluster.temporal.address)

    async def look():
        with contextlib.suppress(RPCError):
            history = await client.get_workflow_handle(run["id"]).fetch_history()
            return json.loads(history.events[0].workflow_execution_started_event_attributes.input.payloads[0].data)

    return await eventually(look)


@pytest.mark.slow
async def test_runs_resume_with_the_time_that_was_left_when_temporal_comes_back_empty(site):
    await site.worker()
    gated = await site.call("gated_unkeyed", "gated")
    review = await site.review(gated)
    working = await site.hold("unkeyed", "letter")
    began = time.monotonic()

    await asyncio.to_thread(site.cluster.temporal.kill)
    for stored in site.cluster.temporal.directory.glob("temporal.db*"):
        stored.unlink()
    await asyncio.to_thread(start, site.cluster.temporal)
    away = time.monotonic() - began

    working_state, gated_state = await started_with(site, working), await started_with(site, gated)
    assert working_state["seconds_used"] >= away
    assert (
        gated_state["seconds_used"]
        < (datetime.fromisoformat(review["created_at"]) - datetime.fromisoformat(gated["created_at"])).total_seconds()
        + 1
    )
    site.release.set()
    await site.decide(review)
    assert [outcomes(await site.ended(run)) for run in (working, gated)] == [["done"], ["done"]]
    assert sorted(visit.token for visit in site.target.visits) == ["gated", "letter"]


def postgres_tool(site, name, *arguments):
    postgres = site.cluster.postgres
    subprocess.run([postgres.binaries / name, "--dbname", postgres.url, *arguments], check=True)


@pytest.mark.slow
async def test_restore_as_the_manual_says_escalates_each_run_that_went_further(site, tmp_path):
    def gated_twice(token):
        calls = [Reply(Call("gated_unkeyed", token=f"{token}.{n}")) for n in (1, 2)]
        site.model.script([*calls, "Done."], match=f"({token})")
        return site.submit(site.agent, f"({token})")

    worker = await site.worker()
    paid, untouched = await site.call("gated_unkeyed", "paid"), await site.call("gated_unkeyed", "untouched")
    waits_again = await gated_twice("again")
    reviews = [await site.review(run) for run in (paid, waits_again, untouched)]
    await asyncio.to_thread(postgres_tool, site, "pg_dump", "--format=custom", "--file", tmp_path / "backup")
    await site.decide(reviews[0])
    await site.decide(reviews[1])
    await site.ended(paid)
    await eventually(lambda: site.target.commits("again.1"))
    await site.review(waits_again)
    later = await site.ended(await site.call("unkeyed", "later"))

    await asyncio.to_thread(stop_together, [worker, site.cluster.api])
    await asyncio.to_thread(postgres_tool, site, "pg_restore", "--clean", "--single-transaction", tmp_path / "backup")
    await asyncio.to_thread(start, worker)
    await asyncio.to_thread(start, site.cluster.api)

    async def recorded():
        return (await site.http.get(f"/v1/runs/{later['id']}")).is_success

    await eventually(recorded)
    for run, expected in ((paid, ["unknown"]), (waits_again, ["unknown"]), (later, [])):
        run = await site.ended(run)
        assert (ending(run), outcomes(run)) == (("escalated", "outcome_unknown"), expected)
        assert "Temporal is ahead of the database" in run["detail"]
    await site.decide(reviews[2])
    assert ending(await site.ended(untouched)) == ("resolved", None)
    assert sorted(visit.token for visit in site.target.visits) == ["again.1", "later", "paid", "untouched"]
