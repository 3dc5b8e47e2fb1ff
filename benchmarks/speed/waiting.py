"""Many runs that wait for approval: what they cost, how soon one moves, and streams open on them."""

import asyncio
import random
import time
from datetime import UTC, datetime

from benchmarks.speed.arena import Arena, arena, cpu_seconds, megabytes
from benchmarks.speed.report import p95, table
from benchmarks.speed.work import Job
from stead.local import ports

_STREAMS = 1000


async def measure(count: int = 10_000, decisions: int = 100, idle_seconds: int = 20) -> None:
    async with arena() as place:
        worker, api = place.stead().processes
        runs: list[dict] = []

        async def park(share: int) -> None:
            for _ in range(share):
                runs.append(await place.settled(await place.submit(Job(1), "refunder")))

        await asyncio.gather(*(park(count // 20) for _ in range(20)))
        ((waiting,),) = await place.sql("SELECT count(*) FROM runs WHERE status = 'waiting'")
        await place.quiet()
        cluster = place.cluster
        idle = await share_of_a_core(idle_seconds, worker, cluster.temporal, cluster.postgres)
        rows = [
            ["Runs waiting", f"{waiting:,}"],
            ["Worker's memory", f"{megabytes(worker):.0f} MB"],
            ["Idle CPU of the worker, Temporal and Postgres", idle],
        ]
        random.Random(1).shuffle(runs)
        delays = [await _approve(place, run) for run in runs[:decisions]]
        rows.append(["From sending an approval to the write's result, p95", f"{p95(delays) * 1000:.0f} ms"])

        watched = runs[decisions : decisions + _STREAMS]
        streams = [await _open_stream(place, run) for run in watched]
        ((connections,),) = await place.sql("SELECT count(*) FROM pg_stat_activity WHERE datname = 'stead'")
        rows.append([f"With streams open on {len(streams):,} of them: all connections to Postgres", connections])
        rows.append(["Idle CPU of the API and Postgres", await share_of_a_core(idle_seconds, api, cluster.postgres)])
        delays = []
        for run, (reader, _) in zip(watched[:30], streams, strict=False):
            began = time.monotonic()
            await place.approve(run)
            await reader.readuntil(b'"review_decided"')
            delays.append(time.monotonic() - began)
        rows.append(["From sending an approval to its event in the stream, p95", f"{p95(delays) * 1000:.0f} ms"])
        for _, writer in streams:
            writer.close()
    table(["", ""], rows)


async def share_of_a_core(span: float, *services) -> str:
    before = [cpu_seconds(service) for service in services]
    await asyncio.sleep(span)
    used = [cpu_seconds(service) - then for service, then in zip(services, before, strict=True)]
    return ", ".join(f"{seconds / span:.1%}" for seconds in used) + " of a core"


async def _approve(place: Arena, run: dict) -> float:
    began = datetime.now(UTC)
    await place.approve(run)
    await place.ended(run)
    events = (await place.call("GET", f"/v1/runs/{run['id']}/events"))["items"]
    at = next(event["at"] for event in events if event["type"] == "tool_result")
    return (datetime.fromisoformat(at) - began).total_seconds()


async def _open_stream(place: Arena, run: dict) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    reader, writer = await asyncio.open_connection(ports.HOST, place.cluster.api.port)
    head = f"Host: stead\r\nAccept: text/event-stream\r\nAuthorization: Bearer {place.cluster.key}"
    writer.write(f"GET /v1/runs/{run['id']}/events HTTP/1.1\r\n{head}\r\n\r\n".encode())
    await reader.readuntil(b'"review_opened"')
    return reader, writer
