"""What Temporal Cloud would bill, by the `action` counter of Temporal's own server."""

import asyncio

from benchmarks.speed.arena import arena
from benchmarks.speed.report import table
from benchmarks.speed.work import Job

_DAY = 86_400


async def measure(idle_seconds: int = 1200, model_seconds: float = 20) -> None:
    async with arena() as place:
        stead = place.stead()
        await stead.finish(Job(1))

        async def billed() -> float:
            await asyncio.sleep(2)  # The server publishes its counters each second.
            return (await place.counters({"actions": r"action\{"}))["actions"]

        costs = []
        for steps in (1, 3):
            before = await billed()
            await stead.finish(Job(steps, model_seconds))
            costs.append(await billed() - before)
        before = await billed()
        await asyncio.sleep(idle_seconds)
        idle = await billed() - before

    step = (costs[1] - costs[0]) / 2
    rows = [
        [f"A step with a model call of {model_seconds:g} s, and a read", f"{step:g}"],
        ["A run, beside those steps: its start, its timer, its answer and its status", f"{costs[0] - step:g}"],
        [f"An idle queue, for a day, from {idle_seconds:,} s", f"{idle * _DAY / idle_seconds:,.0f}"],
    ]
    table(["", "Actions"], rows)
