"""Many runs at once, with a model and a tool that take their time."""

import asyncio
import time

from benchmarks.speed.arena import Contestant, arena
from benchmarks.speed.report import table
from benchmarks.speed.work import Job

_MODEL_SECONDS = 4
_TOOL_SECONDS = 2
_STEP = _MODEL_SECONDS + _TOOL_SECONDS


async def _calls_a_second(contestant: Contestant, job: Job, runs: int) -> float:
    """Each run's own rate, added up. Starts are spread over one step, and count against it, as endings do."""

    async def rate(number: int) -> float:
        await asyncio.sleep(_STEP * number / runs)
        began = time.monotonic()
        await contestant.finish(job)
        return job.steps / (time.monotonic() - began - job.model_seconds)

    return sum(await asyncio.gather(*map(rate, range(runs))))


async def measure(most: int = 200, steps: int = 6) -> None:
    job = Job(steps, _MODEL_SECONDS, _TOOL_SECONDS)
    rows = []
    async with arena() as place:
        stead, floor = place.stead(), await place.peer("The floor", "floor")
        for contestant, runs in ((stead, most // 2), (floor, most), (stead, most)):
            await asyncio.gather(*(contestant.finish(Job(2)) for _ in range(10)))
            before = place.cpu(contestant)
            reached = await _calls_a_second(contestant, job, runs)
            cpu = {name: (now - before[name]) * 1000 / runs / job.steps for name, now in place.cpu(contestant).items()}
            parts = " + ".join(f"{ms:.1f}" for ms in cpu.values())
            rows.append([contestant.name, runs, f"{reached:.1f}", f"{reached / runs * _STEP:.0%}", parts])
    table(["", "Runs", "Model calls a second", "Of the ideal", f"CPU ms a step: {' + '.join(cpu)}"], rows)
