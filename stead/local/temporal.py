"""Temporal's development server, with its web UI, on a SQLite file."""

import functools
import os
import subprocess
from pathlib import Path
from urllib.parse import urlencode

from stead.local import ports, processes, programs
from stead.local.service import Service

SPECS = ("temporalio-cli>=1.5,<2",)
UI_OFFSET = 1000
SEARCH_ATTRIBUTES = ("SteadAgent", "SteadTenant", "SteadStatus", "SteadBusinessId")
_NO_NEWS = "--ui-disable-news-fetch"

# Values are JSON.
DYNAMIC_CONFIG = {
    "matching.enableFairness": "true",
    # Fairness holds within one partition. All four are still read, since a backlog may have been left in any.
    "matching.numTaskqueueWritePartitions": "1",
    # Otherwise a busy worker gets the backlog through its sticky queue, though it has asked for no more runs.
    "matching.priorityBacklogForwarding": "false",
    # The defaults suit a large cluster: they make a step three times as slow, and a short timer a second late.
    "system.enableActivityEagerExecution": "true",
    "history.transferProcessorMaxPollRPS": "1000",
    # Timeouts that no longer matter fire all the time, and are cheaper read in batches.
    "history.timerProcessorMaxPollRPS": "10",
    "history.timerProcessorMaxTimeShift": '"10ms"',
}


class Temporal(Service):
    """Keeps its data under `directory`, and serves the namespace `default` on loopback at `address`."""

    stop_seconds = 5.0  # It waits for its clients' long polls, and has nothing left to write by then.
    passing_failures = ("address already in use",)  # It picks its internal ports some time before it binds them.

    def __init__(self, directory: Path, port: int | None = None, *, log: Path | None = None) -> None:
        self.directory = directory.resolve()
        self.port = ports.reserve() if port is None else port
        self.ui_port = ports.reserve() if port is None else port + UI_OFFSET
        self.address = f"{ports.HOST}:{self.port}"
        self.ui_url = f"http://{ports.HOST}:{self.ui_port}"
        pid_file = self.directory / f"temporal{processes.SUFFIX}"
        super().__init__("Temporal", pid_file, log or self.directory / "temporal.log")

    @property
    def program(self) -> Path:
        """The `temporal` command line tool, which is also the server."""
        return programs.fetch("temporal", SPECS) / "bin" / "temporal"

    def check_ports(self, flag: str | None = None) -> None:
        ports.require_free(self.port, "Temporal", flag)
        ports.require_free(self.ui_port, f"Temporal's web UI (Temporal's port plus {UI_OFFSET})", flag)

    def launch(self) -> None:
        self.check_ports()
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        program = self.program
        command = [
            str(program),
            "server",
            "start-dev",
            f"--ip={ports.HOST}",
            f"--port={self.port}",
            f"--ui-port={self.ui_port}",
            # Relative, because the name becomes part of a URI, where a folder's ? or # would be misread.
            "--db-filename=temporal.db",
            "--sqlite-pragma=journal_mode=WAL",
            "--sqlite-pragma=synchronous=FULL",
            *(f"--dynamic-config-value={name}={value}" for name, value in DYNAMIC_CONFIG.items()),
            *(f"--search-attribute={name}=Keyword" for name in SEARCH_ATTRIBUTES),
            *_no_news_flags(program),
        ]
        env = {name: value for name, value in os.environ.items() if not name.startswith("TEMPORAL_")}
        # Collecting garbage less often takes a fifth off the server's CPU, for about 150 MB.
        # Threads that compete with the worker and Postgres for cores mostly wake one another, which costs a seventh.
        tuning = {"GOGC": "400", "GOMAXPROCS": str(max((os.cpu_count() or 1) // 2, 1))}
        self._spawn(command, {**tuning, **env, "TEMPORAL_VERSION_CHECK_DISABLED": "1"}, self.directory)

    def is_ready(self) -> bool:
        # One request shows that the UI, the server, the namespace and the search attributes all work.
        query = urlencode({"query": " AND ".join(f"{name}='ready'" for name in SEARCH_ATTRIBUTES)})
        return ports.answers(self.ui_port, f"/api/v1/namespaces/default/workflows?{query}")


@functools.cache
def _no_news_flags(program: Path) -> tuple[str, ...]:
    """The flag that stops the UI from fetching news, if this version has it. One without it would refuse the flag."""
    try:
        usage = subprocess.run([program, "server", "start-dev", "--help"], capture_output=True, text=True).stdout
    except OSError:
        return ()
    if _NO_NEWS in usage:
        return (_NO_NEWS,)
    return ()
