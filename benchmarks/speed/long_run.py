"""Whether a step costs more late in a long run."""

import asyncio
import time

from temporalio.client import Client

from benchmarks.speed.arena import arena, megabytes
from benchmarks.speed.report import table
from benchmarks.speed.work import Job

_WINDOW = 100
"""Long enough to hold its share of summaries and of new histories."""


async def measure(steps: int = 2000, window: int = _WINDOW) -> None:
    async with arena() as place:
        stead = place.stead()
        await stead.finish(Job(5))
        run, rows = await place.submit(Job(steps + 10), "long_reader"), []

        async def reach(step: int) -> tuple[int, float, float]:
            while (done := (now := await place.run(run))["usage"]["tool_calls"]) < step:
                if now["status"] != "running":
                    raise SystemExit(f"The run ended at step {done}: {now['detail']}")
                await asyncio.sleep(0.25)
            return done, time.monotonic(), sum(place.cpu(stead).values())

        for start in (20, steps // 2, steps - window):
            first, last = await reach(start), await reach(start + window)
            done, seconds, cpu = (after - before for before, after in zip(first, last, strict=True))
            costs = [f"{each * 1000 / max(done, 1):.0f}" for each in (seconds, cpu)]
            rows.append([f"{start} to {start + window}", *costs, f"{megabytes(stead.processes[0]):.0f}"])
        run = await place.settled(run)
        table(["Steps", "ms a step", "CPU ms a step", "Worker's MB"], rows)

        client, sizes, execution = await Client.connect(place.cluster.temporal.address), [], None
        while execution != "":
            events = (await client.get_workflow_handle(run["id"], run_id=execution).fetch_history()).events
            sizes.append((len(events), sum(event.ByteSize() for event in events)))
            execution = events[0].workflow_execution_started_event_attributes.continued_execution_run_id
        print(f"{run['status']} after {run['usage']['steps']:,} model calls, in {len(sizes)} histories.", end=" ")
        print(f"The largest has {max(sizes)[0]:,} events and {max(sizes)[1] / 1e6:.2f} MB.\n")
