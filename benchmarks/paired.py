"""Compares the CPU that a step costs in this checkout and in others.

    python -m benchmarks.paired OTHER_CHECKOUT... [--rounds N] [--steps N]

Each checkout gets servers of its own, and all do the same runs at the same time, which cancels the machine's drift.
"""

import argparse
import asyncio
import random
import statistics
from contextlib import AsyncExitStack
from pathlib import Path

from benchmarks.speed.arena import Arena, Contestant, arena
from benchmarks.speed.report import spread, table
from benchmarks.speed.work import Job
from chaos.cluster import ROOT

RUNS_AT_ONCE = 3
WORKLOADS = {"A read": "reader", "A write that takes a `Context`": "writer"}
_ORDER = random.Random(1)
_STEADS_OWN = ("worker", "Postgres")

Costs = dict[str, float]


async def play(place: Arena, agent: str, job: Job) -> None:
    run = await place.settled(await place.submit(job, agent))
    if run["output"] != job.answer:
        raise SystemExit(f"A run ended as {run['reason']}: {run['detail']}")


async def heat(field: list[tuple[Arena, Contestant]], agent: str, job: Job) -> list[Costs]:
    """The milliseconds of CPU a step, by process, for each checkout."""
    before = [place.cpu(contestant) for place, contestant in field]
    # The order is drawn, so that no checkout always starts first.
    places = [place for place, _ in field] * RUNS_AT_ONCE
    _ORDER.shuffle(places)
    await asyncio.gather(*(play(place, agent, job) for place in places))
    steps = RUNS_AT_ONCE * job.steps
    return [
        {part: (seconds - earlier[part]) * 1000 / steps for part, seconds in place.cpu(contestant).items()}
        for (place, contestant), earlier in zip(field, before, strict=True)
    ]


def report(checkouts: list[Path], heats: list[list[Costs]]) -> None:
    rows = []
    for position, checkout in enumerate(checkouts):
        own = [costs[position] for costs in heats]
        medians = [f"{statistics.median(each[part] for each in own):.1f}" for part in (*_STEADS_OWN, "Temporal")]
        ratios = [_own_cost(costs[0]) / _own_cost(costs[position]) for costs in heats]
        rows.append([checkout.name, *medians, spread(ratios, 2)])
    table(["", "Worker, ms", "Postgres", "Temporal", "This checkout's worker and Postgres, over these"], rows)


def _own_cost(costs: Costs) -> float:
    return sum(costs[part] for part in _STEADS_OWN)


async def main(others: list[Path], rounds: int, steps: int) -> None:
    checkouts = [ROOT, *(path.resolve() for path in others)]
    async with AsyncExitStack() as stack:
        field = []
        for checkout in checkouts:
            # Without the safe path, `python -m stead` would import the one in the working folder.
            place = await stack.enter_async_context(arena(PYTHONPATH=str(checkout), PYTHONSAFEPATH="1"))
            field.append((place, place.stead()))
        for title, agent in WORKLOADS.items():
            await heat(field, agent, Job(10))
            heats = [await heat(field, agent, Job(steps)) for _ in range(rounds)]
            print(f"{title}: {RUNS_AT_ONCE} runs at once, of {steps} steps, in {rounds} rounds\n")
            report(checkouts, heats)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("others", type=Path, nargs="+", metavar="OTHER_CHECKOUT")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=40)
    arguments = parser.parse_args()
    asyncio.run(main(arguments.others, arguments.rounds, arguments.steps))
