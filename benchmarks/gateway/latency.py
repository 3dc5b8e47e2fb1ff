"""What a gateway adds to an ungated read, with the API, the worker and the other server each in its own process."""

import asyncio
import statistics
import time
from contextlib import AsyncExitStack

import httpx2
import mcp
from mcp.client.streamable_http import streamable_http_client

from chaos.cluster import Cluster, Process, start

WARM_UP = 20


def measure(cluster: Cluster, calls: int) -> None:
    upstream = Process("upstream", cluster.home, [], {}, module="benchmarks.gateway.upstream")
    try:
        start(upstream)
        start(cluster.worker("benchmarks.gateway.latency_gateways", "", UPSTREAM=f"{upstream.url}/mcp"))
        urls = {
            "direct": f"{upstream.url}/mcp",
            "a Python tool": f"{cluster.api.url}/mcp/own",
            "the same server, behind the gateway": f"{cluster.api.url}/mcp/proxy",
        }
        times = asyncio.run(_take_turns(urls, _caller_key(cluster), calls))
    finally:
        upstream.kill()
    direct = statistics.quantiles(times["direct"], n=100)
    for name, taken in times.items():
        cuts = statistics.quantiles(taken, n=100)
        print(f"{name}: median {cuts[49]:.0f} ms, p95 {cuts[94]:.0f} ms, adds {cuts[94] - direct[94]:.0f} ms at p95")


def _caller_key(cluster: Cluster) -> str:
    """Unlike the operator's, it is looked up in Postgres for each request."""
    wanted = {"tenant": "default", "name": "caller", "roles": ["submit"]}
    headers = {"Authorization": f"Bearer {cluster.key}"}
    return str(httpx2.post(f"{cluster.api.url}/v1/keys", json=wanted, headers=headers, trust_env=False).json()["key"])


async def _take_turns(urls: dict[str, str], key: str, calls: int) -> dict[str, list[float]]:
    """One call at a time, with no pause, to each in turn. Returns milliseconds."""
    times: dict[str, list[float]] = {name: [] for name in urls}
    async with AsyncExitStack() as stack:
        http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {key}"}, timeout=60, trust_env=False)
        await stack.enter_async_context(http)
        clients = {
            name: await stack.enter_async_context(mcp.Client(streamable_http_client(url, http_client=http)))
            for name, url in urls.items()
        }
        for number in range(WARM_UP + calls):
            for name, client in clients.items():
                began = time.perf_counter()
                result = await client.call_tool("look_up", {"order": f"A-{number}"})
                times[name].append((time.perf_counter() - began) * 1000)
                if f"A-{number}: shipped" not in str(result.content):
                    raise SystemExit(f"{name} answered {result}")
    return {name: taken[WARM_UP:] for name, taken in times.items()}
