"""Three workers and two API replicas share one load. Each run is submitted to one replica and awaited at the other."""

import asyncio

from benchmarks.speed.arena import arena
from benchmarks.speed.work import Job
from chaos.cluster import start


async def measure(runs: int = 60) -> None:
    job = Job(12, model_seconds=0.5)
    async with arena() as place:
        for _ in range(3):
            place.stead()
        place.others.append(second := place.cluster.replica("api-2"))
        start(second)

        async def play(number: int) -> dict:
            here, there = [place.cluster.api.url, second.url][:: 1 if number % 2 else -1]
            return await place.settled(await place.submit(job, api=here), api=there)

        ended = await asyncio.gather(*map(play, range(runs)))
        shares = await place.sql("SELECT count(*), max(attempts) FROM calls GROUP BY worker ORDER BY 1 DESC")
    print(f"{sum(run['output'] == job.answer for run in ended)} of {runs} runs gave the right answer.", end=" ")
    print(f"Tool calls by worker: {', '.join(str(count) for count, _ in shares)}.", end=" ")
    print(f"Most attempts at one call: {max(attempts for _, attempts in shares)}.\n")
