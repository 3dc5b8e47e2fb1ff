"""Many runs at once, with a model and a tool that take their time."""

import asyncio
import time

from benchmarks.speed.arena import Contestant, arena
from benchmarks.speed.report import table
from benchmarks.speed.work import Job

JOB = Job(6, model_seconds=4, tool_seconds=2)
_STEP = JOB.model_seconds + JOB.tool_seconds


async def _calls_a_second(contestant: Contestant, runs: int) -> float:
    """Each run's own rate, added up. Starts are spread over one step, and count against it, as endings do."""

    async def rate(number: int) -> float:
        await asyncio.sleep(_STEP * number / runs)
        began = time.monotonic()
        await contestant.finish(JOB)
        return JOB.steps / (time.monotonic() - began - JOB.model_seconds)

    return sum(await asyncio.gather(*map(rate, range(runs))))


async def measure() -> None:
    rows = []
    async with arena() as place:
        stead, floor = place.stead(), await place.peer("The floor", "floor")
        for contestant, runs in ((stead, 100), (floor, 200), (stead, 200)):
            await asyncio.gather(*(contestant.finish(Job(2)) for _ in range(10)))
            before = place.cpu(contestant)
            reached = await _calls_a_second(contestant, runs)
            cpu = {name: (now - before[name]) * 1000 / runs / JOB.steps for name, now in place.cpu(contestant).items()}
            parts = " + ".join(f"{ms:.1f}" for ms in cpu.values())
            rows.append([contestant.name, runs, f"{reached:.1f}", f"{reached / runs * _STEP:.0%}", parts])
    table(["", "Runs", "Model calls a second", "Of the ideal", f"CPU ms a step: {' + '.join(cpu)}"], rows)
