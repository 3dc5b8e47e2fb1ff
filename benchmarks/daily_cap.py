"""100 runs that never finish by themselves race for one tenant's daily cap of $1.

Usage: python -m benchmarks.daily_cap
"""

import asyncio
from collections import Counter
from decimal import Decimal

from benchmarks.rig import service
from tests.harness import make_agent
from tests.scripts import endless, look

RUNS, CAP = 100, Decimal(1)
COMMITTED = """SELECT (SELECT coalesce(sum(usd), 0) FROM spend WHERE "user" = '')
    + (SELECT coalesce(sum(usd), 0) FROM reservations)"""


async def main() -> None:
    async with service() as stead:
        agent = make_agent(look, max_tokens=1000)
        await stead.http.put("/v1/tenants/default/limits", json={"usd_per_day": str(CAP)})
        await stead.serve(agent)
        await stead.stop_workers()
        submitted = [await stead.submit(agent) for _ in range(RUNS)]
        stead.model.script(endless(output_tokens=500, delay=0.2))
        await stead.serve(agent)

        peak = Decimal(0)
        while await stead.sql("SELECT FROM runs WHERE ended_at IS NULL LIMIT 1"):
            peak = max(peak, (await stead.sql(COMMITTED))[0][0])
            await asyncio.sleep(0.05)
        runs = [await stead.run(run) for run in submitted]
        spent = sum(Decimal(run["usage"]["usd"]) for run in runs)
        print(f"spent ${spent:.4f} of ${CAP} in {sum(run['usage']['steps'] for run in runs)} model calls")
        print(f"most seen spent and reserved at once: ${peak:.4f}")
        print("endings:", dict(Counter(run["reason"] for run in runs)))
        print("reservations left open:", len(await stead.sql("SELECT FROM reservations")))
        late = await stead.http.post("/v1/runs", json={"agent": agent.name, "goal": "One more."})
        print("the next submission:", late.status_code)
        if max(spent, peak) > CAP:
            raise SystemExit("The cap was passed.")


if __name__ == "__main__":
    asyncio.run(main())
