"""Schedules, deliveries and concurrency keys, through both clients."""

import pytest

from stead import APIError, Inbound, Schedule
from tests.harness import eventually, make_agent


async def test_schedules_deliveries_and_keys(stead, connect, monkeypatch):
    monkeypatch.setenv("ALERTS_SECRET", stead.key)
    schedule = Schedule("0 0 29 2 *", name="report", goal="Report.")
    agent = make_agent(
        triggers=[schedule, Inbound("alerts", lambda event: 1 / 0, verify="bearer", secret="ALERTS_SECRET")]
    )
    await stead.serve(agent)
    client = connect(stead.url, stead.key)
    await stead.http.post(f"/hooks/{agent.name}/alerts", content="Disk full.")
    (failed,) = await eventually(lambda: client.deliveries(agent=agent.name, status="failed"))
    await stead.stop_workers()

    (listed,) = await client.schedules(agent=agent.name)
    run = await client.trigger_schedule(agent.name, listed.name)
    joined = await client.submit(agent.name, "Too.", concurrency_key=run.concurrency_key, on_conflict="join")

    assert [(time.month, time.day) for time in listed.next_times] == [(2, 29)] * 5
    assert (joined.id, joined.goal) == (run.id, "Report.")
    assert (await client.delivery(failed)).body == "Disk full."
    assert (await client.retry_delivery(failed)).status == "pending"
    await client.erase_delivery(failed)
    with pytest.raises(APIError, match="erased"):
        await client.retry_delivery(failed)
