"""What local activities would cost: how a run hears a signal or a cancel in mid-call, and what the web UI can show."""

import asyncio
import time

from temporalio.client import Client

from benchmarks.speed.arena import Arena, arena
from benchmarks.speed.race import LOCAL
from benchmarks.speed.report import spread, table
from benchmarks.speed.work import Job

_MODEL, _TOOL = Job(1, model_seconds=12), Job(1, tool_seconds=12)


async def _interrupt(place: Arena, client: Client, agent: str, job: Job, after: float) -> tuple[float, float, int]:
    """Seconds until a signal is answered, seconds until a cancel has closed the workflow, and the calls on show."""
    run = await place.submit(job, agent)
    handle = client.get_workflow_handle(run["id"])
    await asyncio.sleep(after)
    shown = len((await handle.describe()).raw_description.pending_activities)
    began = time.monotonic()
    await handle.signal("decide", {"review_id": "none", "verdict": "approve"})
    while not await place.sql("SELECT FROM events WHERE run_id = $1 AND type = 'signal_refused'", run["id"]):
        await asyncio.sleep(0.05)
    heard = time.monotonic()
    await place.call("POST", f"/v1/runs/{run['id']}/cancel")
    await place.ended(run)
    return heard - began, time.monotonic() - heard, shown


async def measure() -> None:
    rows = []
    async with arena() as place:
        client = await Client.connect(place.cluster.temporal.address)
        for local, name in {"": "Stead", **LOCAL}.items():
            stead = place.stead(name, local)
            await stead.finish(Job(1))
            for during, job in (("model", _MODEL), ("tool", _TOOL)):
                found = [await _interrupt(place, client, stead.agent, job, after) for after in (0.5, 2)]
                signals, cancels, shown = zip(*found, strict=True)
                rows.append([name, during, spread(signals, 2), spread(cancels, 2), "yes" if all(shown) else "no"])
    table(["", "During a 12 s call of the", "Signal heard, s", "Cancelled, s", "Call shown while it runs"], rows)
