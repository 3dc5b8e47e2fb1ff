"""One run of 2,000 tool steps on real processes, and what it leaves in Temporal.

Usage: python -m benchmarks.long_run [STEPS]
"""

import asyncio
import itertools
import sys
import tempfile
import time
from pathlib import Path

import httpx2
from temporalio.client import Client

from chaos.cluster import Cluster, start
from stead import Agent, Budget, tool
from stead.model.compaction import ASK
from stead.testing import Call, FakeModel, Reply, Request


@tool(effect="read", trusted=True)
async def page(number: int) -> str:
    """Read one page."""
    return f"Page {number}. " + "Some words. " * 20


agent = Agent(
    name="reader",
    model="claude-sonnet-5-5",
    instructions="Read every page.",
    tools=[page],
    context_tokens=8000,
    budget=Budget(steps=10**6, tool_calls=10**6, tokens=10**10, usd=None, seconds=86_400),
)


async def measure(cluster: Cluster) -> None:
    headers = {"Authorization": f"Bearer {cluster.key}"}
    async with httpx2.AsyncClient(base_url=cluster.api.url, headers=headers, timeout=90) as http:
        began = time.monotonic()
        run = (await http.post("/v1/runs", json={"agent": agent.name, "goal": "Read."})).raise_for_status().json()
        while run["status"] == "running":
            run = (await http.get(f"/v1/runs/{run['id']}", params={"wait": 60})).raise_for_status().json()
    usage, seconds = run["usage"], time.monotonic() - began
    print(f"{run['status']}: {usage['tool_calls']} tool calls and {usage['steps']} model calls in {seconds:.0f} s")

    client, sizes, execution = await Client.connect(cluster.temporal.address), [], None
    while execution != "":
        events = (await client.get_workflow_handle(run["id"], run_id=execution).fetch_history()).events
        sizes.append((len(events), sum(event.ByteSize() for event in events)))
        execution = events[0].workflow_execution_started_event_attributes.continued_execution_run_id
    print(f"{len(sizes)} histories, the largest with {max(sizes)[0]:,} events and {max(sizes)[1] / 1e6:.2f} MB")
    if run["status"] != "resolved":
        sys.exit(f"{run['reason']}: {run['detail']}")


def main(steps: int) -> None:
    pages = itertools.count(1)

    def reply(request: Request) -> Reply:
        if ASK in request.text:
            return Reply("I have been reading pages in order.")
        return Reply(Call("page", number=number)) if (number := next(pages)) <= steps else Reply("Done.")

    with tempfile.TemporaryDirectory() as home, FakeModel(record=False) as model, Cluster(Path(home)) as cluster:
        model.script(reply)
        start(cluster.worker("benchmarks.long_run", model.url))
        asyncio.run(measure(cluster))


if __name__ == "__main__":
    if len(sys.argv) > 2 or not all(argument.isdecimal() for argument in sys.argv[1:]):
        sys.exit(__doc__)
    main(int(sys.argv[1]) if sys.argv[1:] else 2000)
