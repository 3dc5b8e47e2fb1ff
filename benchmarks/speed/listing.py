"""Lists, with a million events stored: the rows of two real runs, copied across 20 tenants."""

import time

from benchmarks.speed.arena import Arena, arena
from benchmarks.speed.report import p95, table
from benchmarks.speed.work import Job

_QUERIES = (
    "runs",
    "runs?status=waiting",
    "runs?status=escalated",
    "runs?agent=nobody",
    "runs?reason=loop_detected",
    "runs?business_id=order-777",
    "reviews?status=open",
    "reviews?status=decided",
    "reviews?status=expired",
    "reviews?kind=outcome",
)
_OWN = {
    "runs": {"conversation_id": "id || '-' || n", "business_id": "'order-' || n"},
    "reviews": {},
    "effects": {"review_id": "review_id || '-' || n"},
    "events": {},
}


async def _copy(place: Arena, run: dict, copies: int) -> None:
    for name, own in _OWN.items():
        listed = "SELECT quote_ident(column_name) FROM information_schema.columns"
        found = await place.sql(f"{listed} WHERE table_name = $1 AND is_identity = 'NO'", name)
        columns = [column for (column,) in found]
        changed = {"id": "id || '-' || n", "run_id": "run_id || '-' || n", "tenant": "'tenant-' || n % 20", **own}
        await place.sql(
            f"INSERT INTO {name} ({', '.join(columns)}) SELECT {', '.join(changed.get(c, c) for c in columns)}"
            f" FROM {name}, generate_series(1, $2::int) AS n WHERE {'id' if name == 'runs' else 'run_id'} = $1",
            *(run["id"], copies),
        )


async def measure(events: int = 1_000_000) -> None:
    async with arena() as place:
        worker, _ = place.stead().processes
        waiting, ended = [await place.settled(await place.submit(Job(1), "refunder")) for _ in range(2)]
        await place.approve(ended)
        await place.ended(ended)
        worker.kill()  # Its janitor would start workflows for the copies.
        ((each,),) = await place.sql("SELECT count(*) FROM events WHERE run_id = $1", ended["id"])
        await _copy(place, ended, events // each)
        await _copy(place, waiting, events // 100)
        await place.sql("VACUUM ANALYZE")
        counts = [(await place.sql(f"SELECT count(*) FROM {name}"))[0][0] for name in ("events", "runs", "reviews")]
        print("{:,} events, {:,} runs and {:,} reviews\n".format(*counts))
        tenant = await place.key("tenant-17")
        rows = [[f"`{query}`", *[await _time(place, query, key) for key in (tenant, None)]] for query in _QUERIES]
    table(["p95 ms", "A tenant's key", "The operator's"], rows)


async def _time(place: Arena, query: str, key: str | None) -> str:
    seconds = []
    for _ in range(40):
        began = time.monotonic()
        await place.call("GET", f"/v1/{query}", key)
        seconds.append(time.monotonic() - began)
    return f"{p95(seconds) * 1000:.0f}"
