"""Runs one confined command to its end, under the limits that the kernel cannot keep."""

import asyncio
import contextlib
import os
import signal
import stat
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from stead.sandbox import tree
from stead.sandbox.isolation import MB, Confinement, GuestCommand, Isolation, Limits

_POLL_SECONDS = 0.25
_LAUNCHERS = 5
"""An allowance for the isolation's own processes."""


@dataclass(frozen=True)
class Outcome:
    status: int
    output: str
    """Standard output and error, interleaved."""
    stopped: str | None = None
    """The limit that ended it."""

    def __str__(self) -> str:
        ending = f"[Stopped: {self.stopped}.]" if self.stopped else f"[Exit status {self.status}.]"
        return f"{self.output.rstrip()}\n{ending}".lstrip("\n")


class _Output(asyncio.SubprocessProtocol):
    """Keeps the start and the end, however much there is."""

    def __init__(self, limit: int) -> None:
        self.closed = asyncio.Event()
        self._half = limit // 2
        self._head = b""
        self._tail = b""
        self._total = 0

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._total += len(data)
        room = self._half - len(self._head)
        self._head += data[:room]
        self._tail = (self._tail + data[room:])[-self._half :]

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()

    @property
    def text(self) -> str:
        missing = self._total - len(self._head) - len(self._tail)
        gap = f"\n[{missing:,} bytes of output are left out here.]\n".encode() if missing else b""
        return (self._head + gap + self._tail).decode(errors="replace")


async def run(
    isolation: Isolation,
    command: Sequence[str],
    confinement: Confinement,
    *,
    seconds: float,
    output_bytes: int,
    workspace_mb: int,
    stdin: bytes = b"",
) -> Outcome:
    """Run a confined command until it ends or passes a limit. Raises `NoSandbox`.

    Nothing that the command started outlives this call, even a cancelled one.
    """
    async with isolation.confine(command, confinement) as confined:
        process, output = await asyncio.get_running_loop().subprocess_exec(
            lambda: _Output(output_bytes),
            *confined.argv,
            env=confined.env,
            stderr=asyncio.subprocess.STDOUT,
            start_new_session=True,
        )
        stopped = None
        try:
            feed = process.get_pipe_transport(0)
            assert isinstance(feed, asyncio.WriteTransport)
            feed.write(stdin)
            feed.write_eof()
            deadline = time.monotonic() + seconds
            while not stopped and not await _set_within(output.closed, _POLL_SECONDS):
                if time.monotonic() > deadline:
                    stopped = f"it ran for more than {seconds:g} s"
                elif confinement.workspace:
                    stopped = await asyncio.to_thread(_workspace_excess, confinement.workspace, workspace_mb)
                if not stopped and not isinstance(confined, GuestCommand):
                    stopped = await asyncio.to_thread(_process_excess, process.get_pid(), confinement.limits)
            if isinstance(confined, GuestCommand) and confined.watcher.done():
                stopped = confined.watcher.result()
        finally:
            if process.get_returncode() is None:
                with contextlib.suppress(ProcessLookupError):
                    # The group covers launchers that have not yet tied their life to their parent's.
                    os.killpg(process.get_pid(), signal.SIGKILL)
            await _set_within(output.closed, 10)
            process.close()
    status = process.get_returncode() or 0
    limits = confinement.limits
    by_kernel = {
        128 + signal.SIGXCPU: f"it used more than {limits.cpu_seconds} s of CPU",
        128 + signal.SIGXFSZ: f"a file grew past {limits.file_mb} MB",
    }
    return Outcome(status, output.text, stopped or by_kernel.get(status))


async def _set_within(event: asyncio.Event, seconds: float) -> bool:
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)
    return event.is_set()


def _process_excess(pid: int, limits: Limits) -> str | None:
    """Say which limit a command has passed in total, if any. The kernel's limits hold for one process."""
    try:
        descendants = psutil.Process(pid).children(recursive=True)
    except psutil.Error:
        return None
    if len(descendants) > limits.processes + _LAUNCHERS:
        return f"it started more than {limits.processes} processes"
    # Resident size is cheap to read, but counts shared pages once for each process.
    if all(sum(_memory(each, exact) for each in descendants) > limits.memory_mb * MB for exact in (False, True)):
        return f"its processes used more than {limits.memory_mb} MB of memory"
    return None


def _workspace_excess(workspace: Path, workspace_mb: int) -> str | None:
    size = 0
    with contextlib.suppress(OSError):
        for count, node in enumerate(tree.walk(workspace), 1):
            if not stat.S_ISDIR(node.status.st_mode):
                size += node.status.st_size
            # Twice the limit leaves room for files that are gone again by the end.
            if size > 2 * workspace_mb * MB or count > 2 * tree.MAX_ENTRIES:
                return f"the workspace grew far past its limit of {workspace_mb} MB and {tree.MAX_ENTRIES:,} files"
    return None


def _memory(process: psutil.Process, exact: bool) -> int:
    with contextlib.suppress(psutil.Error):
        if exact:
            with contextlib.suppress(psutil.AccessDenied):
                return int(getattr(process.memory_full_info(), "pss", 0))
        return int(process.memory_info().rss)
    return 0
