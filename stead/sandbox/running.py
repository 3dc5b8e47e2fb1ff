"""Runs one confined command to its end, under the limits that the kernel cannot keep."""

import asyncio
import contextlib
import signal
import stat
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from stead.sandbox import piping, tree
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
    stopped = None
    async with (
        isolation.confine(command, confinement) as confined,
        piping.started(confined, stdin, output_bytes) as child,
    ):
        deadline = time.monotonic() + seconds
        while not stopped and not await child.ends_within(_POLL_SECONDS):
            if time.monotonic() > deadline:
                stopped = f"it ran for more than {seconds:g} s"
            elif confinement.workspace:
                stopped = await asyncio.to_thread(_workspace_excess, confinement.workspace, workspace_mb)
            if not stopped and not isinstance(confined, GuestCommand):
                stopped = await asyncio.to_thread(_process_excess, child.process.pid, confinement.limits)
        if isinstance(confined, GuestCommand) and confined.watcher.done():
            stopped = confined.watcher.result()
    status = child.process.returncode or 0
    limits = confinement.limits
    by_kernel = {
        128 + signal.SIGXCPU: f"it used more than {limits.cpu_seconds} s of CPU",
        128 + signal.SIGXFSZ: f"a file grew past {limits.file_mb} MB",
    }
    return Outcome(status, child.output.text, stopped or by_kernel.get(status))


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
