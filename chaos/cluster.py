"""A whole deployment on loopback, each part a process that can be killed, frozen and started again."""

import os
import secrets
import signal
import sys
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

from stead.core.errors import SteadError
from stead.local import ports
from stead.local.postgres import Postgres
from stead.local.service import Service, stop_together
from stead.local.temporal import Temporal

ROOT = Path(__file__).parents[1]
_FOREIGN = ("STEAD_", "TEMPORAL_", "ANTHROPIC_", "OTEL_")


class Process(Service):
    """`stead api`, `stead worker` or another module. `arguments` ends with the option that takes its port."""

    stop_seconds = 45.0

    def __init__(
        self, name: str, home: Path, arguments: Sequence[str], env: Mapping[str, str], module: str = "stead"
    ) -> None:
        super().__init__(name, home / f"{name}.process", home / f"{name}.log")
        self.port = ports.reserve()
        self.url = f"http://{ports.HOST}:{self.port}"
        self.command = [sys.executable, "-m", module, *arguments, str(self.port)]
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(_FOREIGN)}
        self._env = {**inherited, "STEAD_HOME": str(home), "NO_PROXY": ports.HOST, **env}

    def launch(self) -> None:
        self._spawn(self.command, self._env, ROOT)

    def is_ready(self) -> bool:
        return ports.answers(self.port, "/readyz")

    def set_variable(self, name: str, value: str) -> None:
        """Change its environment from the next start on."""
        self._env[name] = value

    def freeze(self) -> None:
        self._signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal(signal.SIGCONT)

    def _signal(self, number: int) -> None:
        if self._process is not None:
            self._process.send_signal(number)


class Cluster:
    """Postgres, Temporal and the API are up inside the `with` block. Workers are added one by one."""

    def __init__(self, home: Path, **env: str) -> None:
        self.home = home
        self.key = secrets.token_hex(16)
        self.postgres = Postgres(home / "postgres")
        self.temporal = Temporal(home / "temporal")
        self.workers: list[Process] = []
        self._env = {"STEAD_DATABASE_URL": self.postgres.url, "TEMPORAL_ADDRESS": self.temporal.address, **env}
        self.api = self.replica("api")

    def replica(self, name: str) -> Process:
        """An API that has not started yet."""
        return Process(name, self.home, ["api", "--port"], self._env | {"STEAD_API_KEY": self.key})

    def worker(self, agents: str, model_url: str, queue: str = "chaos", **env: str) -> Process:
        """A worker that has not started yet. Its name is also its key for the model, which tells who asked."""
        name = f"worker-{len(self.workers) + 1}"
        env = {**self._env, "ANTHROPIC_BASE_URL": model_url, "ANTHROPIC_API_KEY": name, **env}
        self.workers.append(Process(name, self.home, ["worker", agents, "--queue", queue, "--health-port"], env))
        return self.workers[-1]

    def __enter__(self) -> Self:
        try:
            start(self.postgres, self.temporal)
            start(self.api)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for service in (*self.workers, self.api, self.temporal):
            service.kill()
        stop_together([self.postgres])


def start(*services: Service, patience: float = 0) -> None:
    """Start them together. With `patience`, act as a supervisor would: a process exits if a server is away."""
    deadline = time.monotonic() + patience

    def one(service: Service) -> None:
        while True:
            try:
                return service.start()
            except SteadError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(1)

    with ThreadPoolExecutor(len(services)) as pool:
        list(pool.map(one, services))
