"""How soon a run moves again after its worker is killed, with a spare worker up, or after an outage of a minute.

Usage: python -m benchmarks.recovery kill | outage [--rounds 3] [--seconds 60]
"""

import argparse
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

import httpx2

from chaos.cluster import Cluster, start
from chaos.target import Target, Visit
from stead.testing import Call, FakeModel, Reply


class Bench:
    def __init__(self, cluster: Cluster, model: FakeModel, target: Target, http: httpx2.Client) -> None:
        self.cluster, self.model, self.target, self.http = cluster, model, target, http

    def interrupt(self, tool: str, harm: Callable[[Visit], object]) -> tuple[str, float]:
        """Do harm between a write's commit and its answer. Returns the run, and when the harm was done."""
        done = threading.Event()

        def trap(visit: Visit) -> None:
            self.target.traps.remove(trap)
            harm(visit)
            done.set()

        self.target.traps.append(trap)
        self.model.script([Reply(Call(tool, token=str(len(self.target.visits)))), "Done."])
        run = self.http.post("/v1/runs", json={"agent": "chaos", "goal": "Write."}).raise_for_status().json()
        if not done.wait(120):
            sys.exit("The write never began.")
        return run["id"], time.monotonic()

    def moved(self, run_id: str) -> dict:
        """The run, once it has ended or is asking about the write."""
        deadline = time.monotonic() + 300
        while time.monotonic() < deadline:
            response = self.http.get(f"/v1/runs/{run_id}", params={"wait": 10})
            if response.is_success and response.json()["status"] != "running":
                return response.json()
            time.sleep(0.05)
        sys.exit(f"{run_id} never moved again.")

    def kills(self, rounds: int) -> None:
        workers = self.cluster.workers
        for tool, what in (("keyed", "retried, and the run ended"), ("unkeyed", "its outcome review opened")):
            times = []
            for _ in range(rounds):
                start(*workers)
                run_id, at = self.interrupt(tool, lambda visit: next(w for w in workers if w.pid == visit.pid).kill())
                self.moved(run_id)
                times.append(time.monotonic() - at)
            print(
                f"SIGKILL in a write, {tool} ({what}): median {statistics.median(times):.1f} s, most {max(times):.1f}"
            )

    def outages(self, seconds: float) -> None:
        start(*self.cluster.workers)
        for server in (self.cluster.postgres, self.cluster.temporal):
            run_id, _ = self.interrupt("unkeyed", lambda _, server=server: server.kill())
            time.sleep(seconds)
            start(server)
            at = time.monotonic()
            run = self.moved(run_id)
            state = f"{run['status']}, the write {run['effects'][0]['outcome']}"
            print(f"{server.title} away for {seconds:g} s: {state}, {time.monotonic() - at:.1f} s after it is back")


def main(what: Callable[[Bench], None]) -> None:
    with (
        tempfile.TemporaryDirectory() as home,
        FakeModel() as model,
        Target(Path(home) / "target.jsonl") as target,
        Cluster(Path(home)) as cluster,
        httpx2.Client(base_url=cluster.api.url, headers={"Authorization": f"Bearer {cluster.key}"}, timeout=60) as http,
    ):
        for _ in range(2):
            cluster.worker("chaos.agents", model.url, CHAOS_TARGET=target.url)
        what(Bench(cluster, model, target, http))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("trouble", choices=["kill", "outage"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=60)
    asked = parser.parse_args()
    if asked.trouble == "kill":
        main(lambda bench: bench.kills(asked.rounds))
    else:
        main(lambda bench: bench.outages(asked.seconds))
