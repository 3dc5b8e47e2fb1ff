"""How long one tenant's short run takes, beside another tenant's backlog."""

import asyncio
import time

from benchmarks.speed.arena import Arena, arena
from benchmarks.speed.report import spread, table
from benchmarks.speed.work import Job
from chaos.cluster import start

_SHORT, _LONG = Job(3), Job(12)
_LIMIT = 10


async def _short_runs(place: Arena, key: str) -> list[str]:
    seconds = []
    for _ in range(5):
        began = time.monotonic()
        run = await place.settled(await place.submit(_SHORT, key=key))
        assert run["output"] == _SHORT.answer, run
        seconds.append(time.monotonic() - began)
    ((left,),) = await place.sql("SELECT count(*) FROM runs WHERE tenant = 'busy' AND ended_at IS NULL")
    return [spread(seconds), f"{left:,}"]


async def measure(backlog: int = 1000) -> None:
    async with arena() as place:
        worker, _ = place.stead().processes
        busy, other = await place.key("busy"), await place.key("other")
        await _short_runs(place, other)
        rows = [["No other load", *await _short_runs(place, other)]]

        await place.call("PUT", "/v1/tenants/busy/limits", json={"active_runs": _LIMIT})
        pressing = asyncio.create_task(_keep_submitting(place, busy))
        await asyncio.sleep(3)
        rows.append([f"A tenant that keeps to `active_runs` of {_LIMIT}", *await _short_runs(place, other)])
        pressing.cancel()

        await place.call("PUT", "/v1/tenants/busy/limits", json={})
        worker.stop()
        for _ in range(backlog // 10):
            await asyncio.gather(*(place.submit(_LONG, key=busy) for _ in range(10)))
        start(worker)
        await asyncio.sleep(10)
        rows.append([f"A backlog of {backlog:,}, with no limit", *await _short_runs(place, other)])
    table(["Beside", f"Seconds for a run of {_SHORT.steps} steps", "The other's runs left afterwards"], rows)


async def _keep_submitting(place: Arena, key: str) -> None:
    while True:
        body, headers = {"agent": "reader", "goal": _LONG.goal}, {"Authorization": f"Bearer {key}"}
        if (await place.http.post("/v1/runs", json=body, headers=headers)).status_code == 429:
            await asyncio.sleep(0.1)
