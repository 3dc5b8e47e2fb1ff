"""A child process that serves something: started, awaited, stopped and started again."""

import signal
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

from stead.core.errors import SteadError
from stead.local import processes, signals
from stead.local.output import Log

START_SECONDS = 120.0


class Service(ABC):
    """A child process in a session of its own, so that Ctrl-C reaches only the parent, which stops it in order."""

    stop_signal = signal.SIGTERM
    stop_seconds = 10.0
    passing_failures: tuple[str, ...] = ()
    """Output of a failed start that is worth another try."""

    def __init__(self, title: str, pid_file: Path, log: Path) -> None:
        self.title = title
        self.log = Log(log)
        self._pid_file = pid_file
        self._process: subprocess.Popen[bytes] | None = None

    @abstractmethod
    def launch(self) -> None:
        """Start the process, without waiting for it to be ready."""

    @abstractmethod
    def is_ready(self) -> bool: ...

    @property
    def pid(self) -> int | None:
        """The process's id, or None unless it is running."""
        if self._process and self._process.poll() is None:
            return self._process.pid
        return None

    def start(self) -> None:
        """Start the process and block until it is ready. A failed start leaves nothing running."""
        if self.pid is not None:
            return
        try:
            self.launch()
            wait_until_ready([self])
        except BaseException:
            self.kill()
            raise

    def stop(self) -> None:
        """Stop the process in good order, or kill it if that takes too long."""
        stop_together([self])

    def kill(self) -> None:
        """SIGKILL the process and all that it started."""
        if self._process is None:
            return
        with signals.postponed():
            if self.pid is not None:
                with suppress(psutil.NoSuchProcess):
                    processes.kill_tree(psutil.Process(self._process.pid))
            self._process.wait()
            self._process = None
            self._pid_file.unlink(missing_ok=True)
        self.log.finish()

    def ask_to_stop(self) -> None:
        if self._process is not None:
            self._process.send_signal(self.stop_signal)

    def ending(self) -> str:
        """How the process ended, in words that follow its title."""
        status = self._process.returncode if self._process else -signal.SIGKILL
        if status < 0:
            return f"was killed by signal {-status}"
        return f"exited with status {status}"

    def failure(self, what: str) -> SteadError:
        tail = self.log.tail()
        if not tail:
            return SteadError(f"{self.title} {what}, and wrote nothing to {self.log.path}.")
        if "\n" not in tail:
            return SteadError(f"{self.title} {what}: {tail}")
        return SteadError(f"{self.title} {what}. The end of {self.log.path}:\n{tail}")

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _spawn(self, command: Sequence[str | Path], env: Mapping[str, str], cwd: Path | None = None) -> None:
        self._pid_file.parent.mkdir(parents=True, exist_ok=True)
        # An interrupt between the fork and the pid file would leave a child that nobody knows of.
        with self.log.open() as output, signals.postponed():
            try:
                self._process = subprocess.Popen(
                    command,
                    env=env,
                    cwd=cwd,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    start_new_session=True,
                )
            except OSError as error:
                raise SteadError(
                    f"Cannot run {command[0]} ({error.strerror}). If it is in Stead's cache, delete that folder."
                ) from error
            processes.write_pid_file(self._pid_file, self._process.pid)

    def _run(self, step: str, command: Sequence[str | Path], env: Mapping[str, str], cwd: Path) -> None:
        """Run a set-up command to its end, recorded and logged like the service itself."""
        self._spawn(command, env, cwd)
        assert self._process is not None
        if self._process.wait() != 0:
            raise self.failure(f"could not {step}")


def wait_until_ready(services: Sequence[Service]) -> None:
    """Block until all are ready. Raise as soon as any one of them exits."""
    began = time.monotonic()
    waiting = list(services)
    while waiting:
        elapsed = time.monotonic() - began
        for service in services:
            if service.pid is not None:
                continue
            if elapsed > 15 or not any(text in service.log.tail() for text in service.passing_failures):
                raise service.failure(f"{service.ending()} while starting")
            time.sleep(0.2)
            service.launch()
            waiting = list(services)
        if elapsed > START_SECONDS:
            raise waiting[0].failure(f"was not ready after {START_SECONDS:.0f} seconds")
        if waiting := [service for service in waiting if not service.is_ready()]:
            time.sleep(0.05)


def stop_together(services: Sequence[Service], hurried: Callable[[], bool] = lambda: False) -> None:
    """Ask all to stop, and kill those that outlast their time, or the caller's patience."""
    began = time.monotonic()
    try:
        for service in services:
            service.ask_to_stop()
        while not hurried() and any(
            service.pid is not None and time.monotonic() - began < service.stop_seconds for service in services
        ):
            time.sleep(0.02)
    finally:
        for service in services:
            service.kill()
