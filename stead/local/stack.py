"""Everything on one machine: the stack behind `stead up` and `stead demo`."""

import itertools
import os
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Self

from stead.core.errors import SteadError
from stead.local import app, overlap, ports, processes, signals, state
from stead.local.output import say
from stead.local.postgres import Postgres
from stead.local.restarts import Restarter
from stead.local.service import Service, stop_together, wait_until_ready
from stead.local.temporal import Temporal

if TYPE_CHECKING:
    from stead.local.edits import Edits


class Stack:
    """Postgres, Temporal, the API and workers: all ready inside the `with` block, and all gone after it.

    A port of None means any free one. While the stack is open, SIGTERM and SIGHUP raise KeyboardInterrupt
    as SIGINT does, so that the block unwinds.
    """

    url: str
    api_key: str
    temporal_ui_url: str | None
    """None with a Temporal of the user's own, unless STEAD_TEMPORAL_UI_URL says where its UI is."""
    env: dict[str, str]
    """The variables with which another process reaches this stack."""

    def __init__(
        self,
        home: Path,
        agents: str | None,
        *,
        port: int | None = 8000,
        temporal_port: int | None = 7233,
        workers: int = 1,
        env: Mapping[str, str] = MappingProxyType({}),
        quiet: bool = False,
        reload: bool = False,
    ) -> None:
        self.home = home.expanduser().resolve()
        self._agents = agents
        self._port = ports.reserve() if port is None else port
        self._temporal_port = temporal_port
        self._worker_count = workers
        self._environment = {"STEAD_LOG_FORMAT": "text", **os.environ, **env}
        self._quiet = quiet
        self._reload = reload
        self._edits: Edits | None = None
        self._exit_stack = ExitStack()
        self._servers: list[Service] = []
        self._apis: list[Service] = []
        self._workers: list[Service] = []
        self._draining: dict[Service, float] = {}
        """Workers that were replaced, and when each is to be killed."""
        self._interrupted = self._closing = self._hurried = False

    def __enter__(self) -> Self:
        try:
            self._exit_stack.enter_context(signals.handled(self._on_signal))
            self._exit_stack.enter_context(state.locked(self.home))
            self._exit_stack.callback(self._stop)
            self._start()
        except BaseException:
            # This drains too: a worker takes up unfinished runs as soon as it is ready, whatever else is not.
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._closing = True
        self._exit_stack.close()

    def kill_worker(self) -> int:
        """SIGKILL a worker, and return the pid it had."""
        for worker in self._workers:
            if (pid := worker.pid) is not None:
                worker.kill()
                return pid
        raise SteadError("No worker is running, so none can be killed.")

    def start_worker(self) -> None:
        """Replace a dead worker, or add one if none is dead. Blocks until it is ready."""
        worker = next((worker for worker in self._workers if worker.pid is None), None) or self._add_worker()
        worker.start()
        self._echo()

    def supervise(self) -> None:
        """Restart any child that dies, and with `reload` follow edits, until SIGINT, SIGTERM or SIGHUP."""
        restarters: dict[Service, Restarter] = {}
        with suppress(KeyboardInterrupt):
            while not self._interrupted:
                children = [*self._servers, *self._apis, *self._workers]
                restarters = {child: restarters.get(child) or Restarter(child) for child in children}
                for restarter in restarters.values():
                    restarter.tend()
                for worker, deadline in list(self._draining.items()):
                    if worker.pid is None or time.monotonic() > deadline:
                        worker.kill()
                        del self._draining[worker]
                self._echo()
                if self._edits is None:
                    time.sleep(0.1)
                elif edited := self._edits.poll():
                    changed = str(edited[0].relative_to(self._edits.root))
                    if len(edited) > 1:
                        changed += f" and {len(edited) - 1} more"
                    say(f"{changed} changed. Reloading.")
                    self._replace_workers()

    def _replace_workers(self) -> None:
        """Start new workers, and drain the old ones only once the new ones serve, as in a rolling deploy."""
        old = list(self._workers)
        fresh = [self._add_worker() for _ in range(self._worker_count)]
        try:
            for worker in fresh:
                worker.launch()
            wait_until_ready(fresh)
        except SteadError as error:
            say(f"The edit was not loaded, and the workers go on as they were. {error}")
            self._drain(fresh)
        else:
            self._drain(old)
            say("Reloaded.")

    def _drain(self, workers: list[Service]) -> None:
        for worker in workers:
            self._draining[worker] = time.monotonic() + worker.stop_seconds
            self._workers.remove(worker)
            worker.ask_to_stop()

    def _start(self) -> None:
        for directory in (self.home, self.home / "temporal", self.home / "postgres"):
            processes.end_leftovers(directory)
        postgres, temporal = self._embedded_servers()
        ports.require_free(self._port, "the API", "--port")
        if temporal:
            temporal.check_ports("--temporal-port")
            if self._port in (temporal.port, temporal.ui_port):
                raise SteadError(f"Port {self._port} is needed by Temporal or its web UI: choose another with --port.")

        self.url = f"http://{ports.HOST}:{self._port}"
        self.api_key = self._environment.get("STEAD_API_KEY") or state.secret(self.home / "api_key", prefix="stead_")
        if temporal:
            self.temporal_ui_url = temporal.ui_url
        else:
            self.temporal_ui_url = self._environment.get("STEAD_TEMPORAL_UI_URL") or None
        self.env = {
            "STEAD_URL": self.url,
            "STEAD_API_KEY": self.api_key,
            "STEAD_DATABASE_URL": postgres.url if postgres else self._environment["STEAD_DATABASE_URL"],
            "TEMPORAL_ADDRESS": temporal.address if temporal else self._environment["TEMPORAL_ADDRESS"],
        }
        if key := self._environment.get("STEAD_ENCRYPTION_KEY"):
            self.env["STEAD_ENCRYPTION_KEY"] = key
        if self.temporal_ui_url:
            self.env["STEAD_TEMPORAL_UI_URL"] = self.temporal_ui_url

        ready = self.home / "servers.ready"
        ready.unlink(missing_ok=True)
        self._environment[overlap.VARIABLE] = str(ready)
        if temporal:
            # A key, a namespace or a profile that is meant for another Temporal would only break this one.
            self._environment = {
                name: value for name, value in self._environment.items() if not name.startswith("TEMPORAL_")
            }
            self._environment["TEMPORAL_CONFIG_FILE"] = os.devnull

        # Temporal goes first, so that it boots while Postgres makes its data folder.
        self._servers = [server for server in (temporal, postgres) if server]
        self._apis = [app.api(self.home, self._port, self._environment | self.env)]
        if self._agents is not None:
            for _ in range(self._worker_count):
                self._add_worker()
        if self._reload and self._agents is not None:
            from stead.local.edits import Edits

            self._edits = self._exit_stack.enter_context(closing(Edits(self._agents, self.home)))
        for child in [*self._servers, *self._workers, *self._apis]:
            child.launch()
        wait_until_ready(self._servers)
        ready.touch()
        wait_until_ready([*self._apis, *self._workers])
        self._echo()
        state.write_env(self.home, self.env)

    def _embedded_servers(self) -> tuple[Postgres | None, Temporal | None]:
        """The servers to run here: those that the environment does not name."""
        logs = self.home / "logs"
        postgres = Postgres(self.home / "postgres", log=logs / "postgres.log")
        temporal = Temporal(self.home / "temporal", self._temporal_port, log=logs / "temporal.log")
        database_url = self._environment.get("STEAD_DATABASE_URL", "")
        address = self._environment.get("TEMPORAL_ADDRESS", "")
        # A shell that exported `stead env` still names this home's own servers, which have stopped since.
        if postgres.made(database_url):
            database_url = ""
            host, _, port = address.partition(":")
            if temporal.directory.exists() and host == ports.HOST and port.isdigit() and ports.is_free(int(port)):
                address = ""
        postgres_to_run = None if database_url else postgres
        temporal_to_run = None if address else temporal
        return postgres_to_run, temporal_to_run

    def _add_worker(self) -> Service:
        if self._agents is None:
            raise SteadError("A worker needs agents to serve. Name a file or module, as in: stead up agents.py")
        taken = {worker.title for worker in [*self._workers, *self._draining]}
        number = next(number for number in itertools.count(1) if f"Worker {number}" not in taken)
        self._workers.append(app.worker(self.home, number, self._agents, self._environment | self.env))
        return self._workers[-1]

    def _echo(self) -> None:
        # Never before a child's first start has succeeded: a failure's output is in its error, and would show twice.
        for child in [*self._apis, *self._workers]:
            if not self._quiet and child.pid is not None:
                child.log.echo()

    def _stop(self) -> None:
        # Each later step runs even when an earlier one fails.
        with ExitStack() as steps:
            steps.callback(stop_together, self._servers)
            steps.callback(stop_together, self._apis, lambda: self._hurried)
            steps.callback(stop_together, [*self._workers, *self._draining], lambda: self._hurried)
            state.clear_env(self.home)
            if any(worker.pid for worker in self._workers) and not (self._quiet or self._hurried):
                say("Stopping. Workers finish the calls in progress; Ctrl-C again stops them at once.")

    def _on_signal(self, _number: int) -> None:
        self._hurried = self._hurried or self._closing or self._interrupted
        self._interrupted = True
        if not self._closing:
            raise KeyboardInterrupt
