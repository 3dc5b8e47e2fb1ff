"""The faults, and the record of when each struck."""

import math
import random
import threading
import time
from dataclasses import dataclass

from chaos.cluster import Cluster, Process, start
from chaos.target import Target, Visit
from stead.local.service import Service

WEIGHTS = {
    "kill_worker": 3,
    "kill_worker_in_write": 3,
    "freeze_worker": 3,
    "freeze_worker_in_write": 2,
    "drain_worker": 1,
    "kill_api": 2,
    "kill_postgres": 1,
    "stop_postgres": 1,
    "kill_temporal": 2,
}
_RESTART_SECONDS = 180


@dataclass
class Fault:
    kind: str
    victim: str
    seconds: float
    """How long it stays frozen. A process that was ended stays down for a quarter of that, and then has to start."""
    pid: int | None = None
    began: float = math.inf
    ended: float = math.inf

    def overlaps(self, began: float, ended: float) -> bool:
        return self.began <= ended and began <= self.ended


def draw(rng: random.Random, kinds: list[str], workers: int) -> Fault:
    kind = rng.choices(kinds, [WEIGHTS[kind] for kind in kinds])[0]
    part = kind.split("_")[1]
    # On both sides of a lease's 5 s, so that some frozen workers are given up on and some are not.
    return Fault(kind, f"worker-{rng.randint(1, workers)}" if part == "worker" else part, rng.uniform(1, 9))


def strike(fault: Fault, cluster: Cluster, target: Target, aim_seconds: float) -> None:
    """Blocks until the victim is well again."""
    services = (cluster.api, cluster.postgres, cluster.temporal, *cluster.workers)
    victim = next(service for service in services if service.title.lower() == fault.victim)
    fault.pid = victim.pid
    if fault.pid is None:
        raise victim.failure("had exited by itself")
    once, struck = threading.Lock(), threading.Event()

    def hit(visit: Visit | None = None) -> None:
        if (visit is None or visit.pid == fault.pid) and once.acquire(blocking=False):
            fault.began = time.time()
            _harm(fault.kind, victim)
            struck.set()

    if fault.kind.endswith("in_write"):
        target.traps.append(hit)
        struck.wait(aim_seconds)
        target.traps.remove(hit)
    hit()
    struck.wait()
    if isinstance(victim, Process) and fault.kind.startswith("freeze"):
        time.sleep(fault.seconds)
        victim.thaw()
        fault.ended = time.time()
        return
    if "worker" in fault.kind:
        fault.ended = time.time()  # Its successor is another process.
    time.sleep(fault.seconds / 4)
    start(victim, patience=_RESTART_SECONDS)
    fault.ended = min(fault.ended, time.time())


def _harm(kind: str, victim: Service) -> None:
    if isinstance(victim, Process) and kind.startswith("freeze"):
        victim.freeze()
    elif kind.startswith("kill"):
        victim.kill()
    else:
        victim.stop()
