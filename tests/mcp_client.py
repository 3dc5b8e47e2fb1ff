"""The official MCP client, pointed at a gateway."""

import json
from contextlib import asynccontextmanager

import httpx2
import mcp
from mcp.client.streamable_http import streamable_http_client


@asynccontextmanager
async def connected(api_url, key, gateway, *, query="", **options):
    async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {key}"}, timeout=90, trust_env=False) as http:
        transport = streamable_http_client(f"{api_url}/mcp/{gateway}{query}", http_client=http)
        async with mcp.Client(transport, **options) as client:
            yield client


def texts(result):
    return [block.text for block in result.content if block.type == "text"]


def run_id(result):
    return result.meta["stead/runId"]


def standing(result):
    """What a call with no outcome yet has answered."""
    assert not result.is_error
    assert json.loads(texts(result)[0]) == result.structured_content
    return result.structured_content
