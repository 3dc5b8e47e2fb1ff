"""Stead and the floor alone, with 50 runs at once at both lengths, and what each asks of Temporal."""

import asyncio
from collections import Counter

from benchmarks.speed import race
from benchmarks.speed.arena import Arena, arena
from benchmarks.speed.report import table
from benchmarks.speed.work import Job

FLOORS = {"floor": "The floor", "floor_tuned": "The floor, tuned"}
RUNS = 50

_COUNTED = {
    "Worker requests": r'service_requests\{.*operation="(?:Poll|Respond|RecordActivity).*service_name="frontend"',
    "Writes of a workflow's state": r'persistence_requests\{.*operation="(?:Create|Update)WorkflowExecution"',
    "Timers fired": r'task_requests\{.*operation="TimerActiveTask',
}
_LONGEST_TIMER = 12


async def measure(rounds: int = 3, shrink: int = 1) -> None:
    """`shrink` divides the steps and the runs."""
    for steps in race.RUNS_AT_ONCE:
        async with arena() as place:
            field = [place.stead(), *[await place.peer(name, module) for module, name in FLOORS.items()]]
            await race.compare(place, field, steps, RUNS, rounds, shrink)

    async with arena() as place:
        rows, job = [], Job(120 // shrink)
        for contestant in (place.stead(), await place.peer(FLOORS["floor"], "floor")):
            before = await _counts(place)
            await contestant.finish(job)
            made = await _counts(place) - before
            rows.append([contestant.name, *(f"{made[name] / job.steps:.1f}" for name in _COUNTED)])
    print(f"Temporal's own counters, for each step of a run of {job.steps}\n")
    table(["", *_COUNTED], rows)


async def _counts(place: Arena) -> Counter[str]:
    """Unlike CPU time, these do not drift with the machine."""
    await asyncio.sleep(_LONGEST_TIMER)
    return await place.counters(_COUNTED)
