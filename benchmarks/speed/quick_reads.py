"""How soon a run hears a signal or a cancel when a read that was known to be quick turns slow."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from temporalio.client import Client

from benchmarks.speed.arena import Arena, Contestant, arena
from benchmarks.speed.report import spread, table
from benchmarks.speed.work import Job

_QUICK, _SLOW = Job(25), Job(1, tool_seconds=5)


async def _interrupt(place: Arena, stead: Contestant, send: Callable[[dict], Awaitable[None]]) -> float:
    """The seconds that `send` takes, when it begins as soon as the read has."""
    await stead.finish(_QUICK)
    run = await place.submit(_SLOW)
    while not await place.sql("SELECT FROM calls WHERE run_id = $1 AND attempts > 0", run["id"]):
        await asyncio.sleep(0.01)
    began = time.monotonic()
    await send(run)
    seconds = time.monotonic() - began
    while await place.sql("SELECT FROM calls WHERE run_id = $1 AND result IS NULL", run["id"]):
        await asyncio.sleep(0.1)
    return seconds


async def measure(rounds: int = 5) -> None:
    async with arena() as place:
        client = await Client.connect(place.cluster.temporal.address)
        stead = place.stead()

        async def signal(run: dict) -> None:
            await client.get_workflow_handle(run["id"]).signal("decide", {"review_id": "none", "verdict": "approve"})
            while not await place.sql("SELECT FROM events WHERE run_id = $1 AND type = 'signal_refused'", run["id"]):
                await asyncio.sleep(0.02)

        async def cancel(run: dict) -> None:
            await place.call("POST", f"/v1/runs/{run['id']}/cancel")
            await place.ended(run)

        rows = [
            [name, spread([await _interrupt(place, stead, send) for _ in range(rounds)], 2)]
            for name, send in (("A signal is answered", signal), ("A cancel has ended the run", cancel))
        ]
    table(["", "Seconds"], rows)
