"""The faults, and the record of when each struck."""

import math
import random
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from chaos.cluster import Cluster, Process, start
from chaos.network import Network
from chaos.plans import deal
from chaos.script import Script
from chaos.target import Target, Visit
from stead.local.service import Service

WEIGHTS = {
    "kill_worker": 6,
    "kill_worker_in_write": 6,
    "freeze_worker": 6,
    "freeze_worker_in_write": 4,
    "drain_worker": 2,
    "kill_api": 4,
    "kill_postgres": 2,
    "stop_postgres": 2,
    "kill_temporal": 4,
    "deploy": 1,
    "cut_postgres": 3,
    "cut_temporal": 2,
    "cut_model": 2,
    "cut_target": 2,
    "half_open_postgres": 2,
    "half_open_temporal": 1,
    "half_open_model": 1,
    "half_open_target": 2,
}
OWN_LINKS = ("postgres", "temporal")
"""Each worker has its own link to these servers."""
SHARED_LINKS = ("model", "target")

_RESTART_SECONDS = 180
_SHARED_AIM_SECONDS = 20
"""A shared link has connections only during calls, so its fault waits longer for one."""
_SILENT_MODEL_SECONDS = 15
"""A model may rightly be silent for minutes, so the proxy ends that wait. A worker has to end the others itself."""


@dataclass
class Fault:
    kind: str
    victim: str
    seconds: float
    """How long it stays frozen or cut off. A process that was ended stays down for a quarter of that."""
    pid: int | None = None
    began: float = math.inf
    ended: float = math.inf
    connections: int = 0
    """How many connections it broke or refused."""
    release: int = 0
    """For a deploy, the release that it brings."""

    @property
    def struck(self) -> bool:
        return self.began < math.inf

    @property
    def server(self) -> str | None:
        """For a fault of the network, the server whose connections it breaks."""
        if self.kind.startswith(("cut_", "half_open_")):
            return self.kind.rpartition("_")[2]
        return None

    @property
    def is_aimed(self) -> bool:
        """Whether it waits for a call to be in flight."""
        return self.kind.endswith("in_write") or self.server is not None

    def overlaps(self, began: float, ended: float) -> bool:
        return self.began <= ended and began <= self.ended


def draw_all(rng: random.Random, kinds: Sequence[str], count: int, workers: int) -> list[Fault]:
    drawn = []
    release = 0
    for kind in deal(rng, WEIGHTS, kinds, count):
        # On both sides of a lease's 5 s, so that some frozen workers are given up on and some are not.
        fault = Fault(kind, f"worker-{rng.randint(1, workers)}", rng.uniform(1, 9))
        if kind == "deploy":
            release += 1
            fault.release = release
            fault.victim = "agents"
        elif fault.server in SHARED_LINKS:
            fault.victim = fault.server
        elif fault.server is None and "worker" not in kind:
            fault.victim = kind.partition("_")[2]
        drawn.append(fault)
    return drawn


def own_link(worker: str, server: str) -> str:
    return f"{worker}-{server}"


@dataclass
class Striker:
    """Carries out faults, each on its caller's thread."""

    cluster: Cluster
    network: Network
    target: Target
    script: Script
    aim_seconds: float

    def strike(self, fault: Fault) -> None:
        """Do the harm, and block until the victim is well again."""
        if fault.server in SHARED_LINKS:
            self._break_link(fault, fault.victim)
            return
        services = (self.cluster.api, self.cluster.postgres, self.cluster.temporal, *self.cluster.workers)
        victim = next(service for service in services if service.title.lower() == fault.victim)
        fault.pid = victim.pid
        if fault.pid is None:
            raise victim.failure("had exited by itself")
        if fault.server:
            self._break_link(fault, own_link(fault.victim, fault.server))
        elif isinstance(victim, Process) and fault.kind.startswith("freeze"):
            self._freeze(fault, victim)
        else:
            self._restart(fault, victim)

    def _freeze(self, fault: Fault, victim: Process) -> None:
        self._hit(fault, victim.freeze)
        time.sleep(fault.seconds)
        victim.thaw()
        fault.ended = time.time()

    def _restart(self, fault: Fault, victim: Service) -> None:
        if fault.kind.startswith("kill"):
            self._hit(fault, victim.kill)
        else:
            self._hit(fault, victim.stop)
        if "worker" in fault.kind:
            fault.ended = time.time()  # Its successor is another process.
        time.sleep(fault.seconds / 4)
        start(victim, patience=_RESTART_SECONDS)
        fault.ended = min(fault.ended, time.time())

    def _break_link(self, fault: Fault, link: str) -> None:
        def harm() -> None:
            if fault.kind.startswith("cut"):
                fault.connections = self.network.cut(link)
            elif fault.server == "model":
                fault.connections = self.network.silence(link, _SILENT_MODEL_SECONDS)
            else:
                fault.connections = self.network.silence(link)

        self._hit(fault, harm)
        if fault.kind.startswith("cut"):
            time.sleep(fault.seconds)
            fault.connections += self.network.mend(link)
        fault.ended = time.time()

    def _hit(self, fault: Fault, harm: Callable[[], None]) -> None:
        """Do the harm once: during a call if the fault is aimed and one comes in time, and otherwise now."""
        once = threading.Lock()
        struck = threading.Event()

        def hit(call: object = None) -> None:
            if isinstance(call, Visit) and fault.pid not in (None, call.pid):
                return
            if once.acquire(blocking=False):
                fault.began = time.time()
                try:
                    harm()
                finally:
                    struck.set()

        if fault.is_aimed:
            traps = self.target.traps
            patience = self.aim_seconds
            if fault.server == "model":
                traps = self.script.traps
            if fault.server in SHARED_LINKS:
                patience = _SHARED_AIM_SECONDS
            traps.append(hit)
            struck.wait(patience)
            traps.remove(hit)
        hit()
        struck.wait()
