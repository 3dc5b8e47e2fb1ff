"""Many runs that wait for a callback or sleep, half of them each: what they cost, and how soon a callback moves one."""

import asyncio
import random
from datetime import UTC, datetime

from benchmarks.speed.arena import Arena, arena, megabytes
from benchmarks.speed.report import p95, table
from benchmarks.speed.waiting import share_of_a_core
from benchmarks.speed.work import Job

_CALLBACKS = 100
_AT_ONCE = 20


async def measure(count: int = 10_000, idle_seconds: int = 20) -> None:
    async with arena() as place:
        worker, _ = place.stead().processes
        numbers = iter(range(count))
        pending: list[dict] = []

        async def park() -> None:
            for number in numbers:
                run = await place.settled(await place.submit(Job(1), "sleeper" if number % 2 else "payer"))
                if run["effects"]:
                    pending.append(run)

        await asyncio.gather(*(park() for _ in range(_AT_ONCE)))
        kinds = dict(await place.sql("SELECT kind, count(*) FROM waits WHERE status = 'open' GROUP BY 1"))
        if sum(kinds.values()) != count:
            raise SystemExit(f"Only these of {count:,} runs are waiting: {kinds}")
        await place.quiet()
        idle = await share_of_a_core(idle_seconds, worker, place.cluster.temporal, place.cluster.postgres)
        rows = [
            ["Runs pending, and asleep", f"{kinds.get('callback', 0):,}, {kinds.get('sleep', 0):,}"],
            ["Worker's memory", f"{megabytes(worker):.0f} MB"],
            ["Idle CPU of the worker, Temporal and Postgres", idle],
        ]
        random.Random(1).shuffle(pending)
        delays = [await _call_back(place, run) for run in pending[:_CALLBACKS]]
        rows.append([f"From sending a callback to the call's result, p95 of {len(delays)}", f"{p95(delays):.3f} s"])
    table(["", ""], rows)


async def _call_back(place: Arena, run: dict) -> float:
    """The seconds until a worker had given the call its result. The API settles only the ledger's entry."""
    began = datetime.now(UTC)
    await place.call("POST", f"/v1/callbacks/{run['effects'][0]['idempotency_key']}", json={"result": "Page 1: paid"})
    await place.ended(run)
    events = (await place.call("GET", f"/v1/runs/{run['id']}/events"))["items"]
    at = next(event["at"] for event in events if event["type"] == "tool_result")
    return (datetime.fromisoformat(at) - began).total_seconds()
