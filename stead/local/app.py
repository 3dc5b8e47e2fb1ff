"""Stead's own processes, the API and the workers, as children of the stack."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from stead.local import ports, processes
from stead.local.service import Service


class App(Service):
    """`python -m stead ARGUMENTS`, which answers /readyz on `port`."""

    def __init__(
        self, title: str, home: Path, name: str, arguments: Sequence[str], port: int, env: Mapping[str, str]
    ) -> None:
        super().__init__(title, home / f"{name}{processes.SUFFIX}", home / "logs" / f"{name}.log")
        self._arguments = arguments
        self._port = port
        self._env = env

    def launch(self) -> None:
        # Its output is a file, which Python would otherwise fill only in blocks.
        self._spawn([sys.executable, "-m", "stead", *self._arguments], {**self._env, "PYTHONUNBUFFERED": "1"})

    def is_ready(self) -> bool:
        return ports.answers(self._port, "/readyz")


def api(home: Path, port: int, env: Mapping[str, str]) -> App:
    return App("The API", home, "api", ["api", "--host", ports.HOST, "--port", str(port)], port, env)


def worker(home: Path, number: int, agents: str, env: Mapping[str, str]) -> App:
    port = ports.reserve()
    app = App(f"Worker {number}", home, f"worker-{number}", ["worker", agents, "--health-port", str(port)], port, env)
    try:
        drain_seconds = float(env.get("STEAD_DRAIN_SECONDS") or 30)
    except ValueError:
        drain_seconds = 0  # The worker refuses to start, and says why.
    app.stop_seconds = drain_seconds + 10
    return app
