"""Kills workers in the middle of writes, and starts them again."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor

from chaos.cluster import Process, start


class Killer:
    """Spreads `kills` over `writes`. They alternate: just after the shop commits, and just before it would."""

    def __init__(self, workers: list[Process], kills: int, writes: int) -> None:
        self.struck: list[bool] = []
        """For each kill, whether the write had been committed."""
        self._workers, self._kills, self._writes = workers, kills, writes
        self._seen = 0
        self._lock = threading.Lock()
        self._supervisor = ThreadPoolExecutor(len(workers))
        self._restarts: dict[Process, Future[None]] = {}

    def trap(self, pid: int, committed: bool) -> bool:
        with self._lock:
            self._seen += committed
            due = len(self.struck) < min(self._kills, self._seen * self._kills / max(self._writes, 1))
            up = [each for each in self._workers if each not in self._restarts or self._restarts[each].done()]
            victim = next((worker for worker in up if worker.pid == pid), None)
            if not due or victim is None or committed != (len(self.struck) % 2 == 0):
                return False
            victim.kill()
            self.struck.append(committed)
            self._restarts[victim] = self._supervisor.submit(start, victim, patience=120)
            return True

    def close(self) -> None:
        """Waits for restarts, so that no worker outlives the cluster."""
        with self._lock:
            self._kills = 0
        self._supervisor.shutdown()
