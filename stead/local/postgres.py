"""A private Postgres server with pgvector."""

import os
import shutil
import signal
from contextlib import suppress
from pathlib import Path

import psutil

from stead.core.errors import SteadError
from stead.local import account, ports, processes, programs, state
from stead.local.service import Service

MAJOR = 18
"""The version of new data. Existing data keeps the version that wrote it."""

_SETTINGS = {
    "listen_addresses": ports.HOST,
    # No socket file: nothing for other users to reach, and no limit on the length of the folder's path.
    "unix_socket_directories": "",
    "max_connections": "300",
    "timezone": "UTC",
    "log_timezone": "UTC",
}


class Postgres(Service):
    """Keeps its data under `directory`, and serves the database `stead` on loopback at `url`."""

    stop_signal = signal.SIGINT  # SIGTERM would wait for every client to leave.
    stop_seconds = 30.0
    passing_failures = ("pre-existing shared memory block",)  # Backends of a killed server take a moment to notice.

    def __init__(self, directory: Path, port: int | None = None, *, log: Path | None = None) -> None:
        self.directory = directory.resolve()
        self.port = ports.reserve() if port is None else port
        self._data = self.directory / "data"
        self._password = self.directory / "password"
        self._lock = self._data / "postmaster.pid"
        pid_file = self.directory / f"postgres{processes.SUFFIX}"
        super().__init__("Postgres", pid_file, log or self.directory / "postgres.log")

    @property
    def url(self) -> str:
        return f"postgresql://stead:{self._read_password()}@{ports.HOST}:{self.port}/stead"

    @property
    def binaries(self) -> Path:
        """The folder with psql, pg_dump and the rest, in the version of this data."""
        return programs.fetch("postgres", [f"postgresql={self._major()}", "pgvector>=0.8,<1"]) / "bin"

    def made(self, url: str) -> bool:
        """Whether `url` was given out for this data, on whichever port."""
        return self._password.exists() and f":{self._read_password()}@{ports.HOST}:" in url

    def launch(self) -> None:
        self._release_stale_lock()
        ports.require_free(self.port, "Postgres")
        user = account.choose()
        binaries = self.binaries
        env = {name: value for name, value in os.environ.items() if not name.startswith("PG")} | {"LC_ALL": "C"}
        if not self._data.exists():
            self._create(user, binaries, env)
        user.take(self._data)
        settings = [f"--{name}={value}" for name, value in _SETTINGS.items()]
        command = [*user.wrapper, str(binaries / "postgres"), "-D", str(self._data), "-p", str(self.port), *settings]
        self._spawn(command, env, self.directory)

    def is_ready(self) -> bool:
        # pg_ctl waits on the same two lines.
        lines = self._lock_lines()
        return len(lines) >= 8 and lines[0] == str(self.pid) and lines[7].strip() == "ready"

    def _major(self) -> int:
        if not self._data.exists():
            return MAJOR
        try:
            return int((self._data / "PG_VERSION").read_text())
        except (OSError, ValueError) as error:
            raise SteadError(
                f"{self._data} has no readable PG_VERSION. Restore the folder, or move it away to start empty."
            ) from error

    def _read_password(self) -> str:
        if self._data.exists() and not self._password.exists():
            raise SteadError(f"{self._password} is missing. Restore it, or move {self._data} away to start empty.")
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        return state.secret(self._password)

    def _create(self, user: account.Account, binaries: Path, env: dict[str, str]) -> None:
        self._read_password()
        # Built aside and then renamed, so that an interrupted first start leaves no half-made database.
        draft = self.directory / "data.new"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(mode=0o700)
        user.take(draft)
        initdb = [
            str(binaries / "initdb"),
            f"--pgdata={draft}",
            "--username=stead",
            f"--pwfile={self._password}",
            "--auth=scram-sha-256",
            "--encoding=UTF8",
            "--locale=C",
            "--locale-provider=builtin",
            "--builtin-locale=C.UTF-8",
            "--no-instructions",
        ]
        self._run("create its data folder", [*user.wrapper, *initdb], env, self.directory)
        single = [str(binaries / "postgres"), "--single", "-D", str(draft), "--exit_on_error=on", "postgres"]
        create = ["/bin/sh", "-c", 'echo "CREATE DATABASE stead" | "$@"', "sh", *user.wrapper, *single]
        self._run("create the database", create, env, self.directory)
        draft.rename(self._data)

    def _lock_lines(self) -> list[str]:
        try:
            return self._lock.read_text(errors="replace").splitlines()
        except FileNotFoundError:
            return []

    def _release_stale_lock(self) -> None:
        """Mark a dead server's lock file as stale, or raise if that server still runs.

        Postgres trusts any process with the pid in its lock file, even a zombie or a stranger after a reboot.
        """
        lines = self._lock_lines()
        if not lines or not lines[0].isdigit():
            self._lock.unlink(missing_ok=True)
            return
        with suppress(psutil.Error):
            holder = psutil.Process(int(lines[0]))
            if processes.is_alive(holder) and holder.name() == "postgres" and self._may_serve_data(holder):
                raise SteadError(f"Postgres is already running on {self._data} (pid {holder.pid}). Stop it first.")
        # Postgres takes its parent's pid there to mean a stale lock. Deleting the file instead would also skip
        # its check that no backend of the old server still writes to the data.
        self._lock.write_text("\n".join([str(os.getpid()), *lines[1:], ""]))

    def _may_serve_data(self, process: psutil.Process) -> bool:
        try:
            return Path(process.cwd()) == self._data
        except psutil.AccessDenied:
            return str(self._data) in process.cmdline()
