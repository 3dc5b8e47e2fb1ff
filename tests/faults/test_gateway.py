"""The official MCP client sends a gated write again while the API and the worker are killed."""

import asyncio

import pytest

from chaos.cluster import start
from tests.harness import eventually
from tests.mcp_client import connected, texts

AGENTS = "tests.faults.agents_behind_a_gateway"


async def test_call_that_is_sent_again_through_kills_has_one_review_and_one_effect(site):
    api = site.cluster.api

    async def send(mode):
        async with connected(site.url, site.key, site.agent, mode=mode) as client:
            return await client.call_tool("gated_unkeyed", {"token": "refund"})

    async def runs():
        return (await site.get("runs", agent=site.agent))["items"]

    worker = await site.worker(AGENTS)
    first = asyncio.create_task(send("auto"))
    (run,) = await eventually(runs)
    review = await site.review(run)

    api.kill()
    worker.kill()
    with pytest.raises(ExceptionGroup):
        await first
    await asyncio.to_thread(start, api)
    second = asyncio.create_task(send("legacy"))
    await site.decide(review)
    await site.worker(AGENTS)
    await second  # On a busy machine, it may be told that the call is pending.
    await site.ended(run)

    assert texts(await send("auto")) == ["receipt for refund"]
    assert [each["id"] for each in await runs()] == [run["id"]]
    assert len(await site.events(run, "review_opened")) == 1
    assert [visit.token for visit in site.target.visits] == ["refund"]
