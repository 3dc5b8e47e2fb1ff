"""Runs against a provider that limits their rate, and against one that is down. Each run writes once, and answers.

Usage: python -m benchmarks.outage limit [--runs 100] [--rate 2]
       python -m benchmarks.outage down [--runs 100] [--seconds 300]
"""

import argparse
import asyncio
import threading
import time
from collections import Counter

from benchmarks.rig import service
from stead import Context, tool
from stead.testing import Call, Fault, Reply, Request
from tests.harness import make_agent


class Provider:
    """A token bucket of one second, or an outage from the first request on."""

    def __init__(self, rate: float | None, down_seconds: float) -> None:
        self.refused: list[float] = []
        self.served: list[float] = []
        self.began = 0.0
        self._rate = rate
        self._down_seconds = down_seconds
        self._tokens = rate or 0
        self._filled_at = 0.0
        self._lock = threading.Lock()

    def __call__(self, request: Request) -> Reply | Fault:
        with self._lock:
            self.began = self.began or time.monotonic()
            now = time.monotonic() - self.began
            fault = self._fault(now)
            (self.refused if fault else self.served).append(now)
        return fault or (Reply("Done.") if request.turn else Reply(Call("pay")))

    def _fault(self, now: float) -> Fault | None:
        if now < self._down_seconds:
            return Fault(529)
        if self._rate:
            self._tokens = min(self._rate, self._tokens + (now - self._filled_at) * self._rate)
            self._filled_at = now
            if self._tokens < 1:
                return Fault(429, retry_after=1)
            self._tokens -= 1
        return None


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("trouble", choices=["limit", "down"])
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--rate", type=float, default=2)
    parser.add_argument("--seconds", type=float, default=300)
    options = parser.parse_args()
    provider = Provider(options.rate, 0) if options.trouble == "limit" else Provider(None, options.seconds)
    payments: Counter[str] = Counter()

    @tool(effect="write", trusted=True)
    async def pay(ctx: Context) -> str:
        """Pay."""
        payments[ctx.run_id] += 1
        return "Paid."

    async with service() as stead:
        agent = make_agent(pay)
        stead.model.script(provider)
        await stead.serve(agent)
        runs = [await stead.submit(agent) for _ in range(options.runs)]
        endings = Counter([(await stead.ended(run, 2000))["status"] for run in runs])

    first, last = provider.served[0], provider.served[-1]
    print(f"Endings: {dict(endings)}. Runs that paid exactly once: {sum(n == 1 for n in payments.values())}.")
    print(f"Refused requests: {len(provider.refused)}. Served: {len(provider.served)}.")
    print(f"Served from {first:.0f} s to {last:.0f} s, at {len(provider.served) / (last - first):.2f} a second.")


asyncio.run(main())
