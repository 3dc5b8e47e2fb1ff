"""Every contestant on the same work, by turns."""

import asyncio
import statistics
import time
from dataclasses import dataclass

from benchmarks.speed.arena import Arena, Contestant, arena
from benchmarks.speed.report import spread, table
from benchmarks.speed.work import Job

PEERS = {
    "pydantic_temporal": "pydantic-ai on Temporal",
    "floor": "The floor",
    "langgraph_postgres": "LangGraph",
    "pydantic_dbos": "pydantic-ai on DBOS",
}
RUNS_AT_ONCE = {12: 50, 120: 5}


@dataclass
class Heat:
    steps_a_second: float
    cpu_ms: dict[str, float]
    megabytes: dict[str, float]


async def heat(place: Arena, contestant: Contestant, job: Job, runs: int) -> Heat:
    stored, cpu, began = await place.stored(contestant), place.cpu(contestant), time.monotonic()
    await asyncio.gather(*(contestant.finish(job) for _ in range(runs)))
    steps, seconds = runs * job.steps, time.monotonic() - began
    await place.quiet()
    return Heat(
        steps / seconds,
        {name: (now - cpu[name]) * 1000 / steps for name, now in place.cpu(contestant).items()},
        {name: (now - stored[name]) / 1e6 / runs for name, now in (await place.stored(contestant)).items()},
    )


async def measure(rounds: int = 3, shrink: int = 1) -> None:
    """`shrink` divides the steps and the runs."""
    for steps, runs in RUNS_AT_ONCE.items():
        # Fresh servers for each length, so that neither inherits the other's data.
        async with arena() as place:
            field = [place.stead(), *[await place.peer(name, module) for module, name in PEERS.items()]]
            await compare(place, field, steps, runs, rounds, shrink)


async def compare(place: Arena, field: list[Contestant], steps: int, runs: int, rounds: int, shrink: int) -> None:
    steps = max(steps // shrink, 1)
    runs = max(runs // shrink, 1)
    for contestant in field:
        await heat(place, contestant, Job(3), 10)
    heats: dict[str, list[Heat]] = {contestant.name: [] for contestant in field}
    for number in range(rounds):
        for contestant in field[:: -1 if number % 2 else 1]:
            heats[contestant.name].append(await heat(place, contestant, Job(steps), runs))
    print(f"{runs} runs at once, of {steps} steps, in {rounds} rounds\n")
    _report(heats)


def _report(heats: dict[str, list[Heat]]) -> None:
    rows = []
    for name, own in heats.items():
        ratios = [ours.steps_a_second / theirs.steps_a_second for ours, theirs in zip(heats["Stead"], own, strict=True)]
        cpu = {part: statistics.median(each.cpu_ms[part] for each in own) for part in own[0].cpu_ms}
        stored = {part: statistics.mean(each.megabytes[part] for each in own) for part in own[0].megabytes}
        rows.append(
            [
                name,
                spread([each.steps_a_second for each in own]),
                "" if name == "Stead" else spread(ratios, 2),
                f"{sum(cpu.values()):.0f}",
                " + ".join(f"{ms:.1f}" for ms in cpu.values()),
                " + ".join(f"{max(size, 0):.2f}" for size in stored.values()),
            ]
        )
    head = [
        "",
        "Steps a second",
        "Stead's, over this",
        "CPU ms a step",
        " + ".join(cpu),
        f"MB a run: {' + '.join(stored)}",
    ]
    table(head, rows)
