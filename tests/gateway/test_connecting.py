"""The lines that `stead up` prints."""

import asyncio
import json

from stead import Client
from stead.cli import gateways
from stead.core.records import AgentCard
from tests.harness import Api
from tests.mcp_client import connected, run_id
from tests.outside import Outside


async def test_printed_key_calls_the_gateway_cannot_approve_and_is_kept(stead, serve, tmp_path, capsys):
    door = await serve(Outside().send())
    card = AgentCard.model_validate(await stead.get(f"agents/{door.name}"))

    def printed():
        with Client(stead.url, stead.key) as client:
            gateways.show(client, card, tmp_path)
        (line,) = [line for line in capsys.readouterr().out.splitlines() if "mcpServers" in line]
        return json.loads(line)["mcpServers"][door.name]

    config = await asyncio.to_thread(printed)
    key = config["headers"]["Authorization"].removeprefix("Bearer ")
    async with connected(stead.url, key, door.name) as client:
        review = await stead.review(run_id(await client.call_tool("send", {"to": "ann"})))
    caller = Api(stead.url, key)
    async with caller.http:
        await caller.decide(review, expect=403)

    assert config["url"] == f"{stead.url}/mcp/{door.name}"
    assert await asyncio.to_thread(printed) == config
    await stead.sql("UPDATE keys SET revoked_at = now() WHERE name = $1", f"{door.name} gateway")
    assert await asyncio.to_thread(printed) != config
