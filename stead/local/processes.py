"""Ending processes, and knowing them again after their parent was killed."""

import json
import time
from contextlib import suppress
from pathlib import Path

import psutil

SUFFIX = ".process"
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


def write_pid_file(path: Path, pid: int) -> None:
    """Save a process's pid and start time, by which `end_leftovers` knows it again."""
    with suppress(psutil.NoSuchProcess):
        path.write_text(json.dumps({"pid": pid, "started": _started(psutil.Process(pid))}))


def end_leftovers(directory: Path) -> None:
    """Kill the processes recorded in `directory`. One that has since been given the same pid is left alone."""
    for path in directory.glob(f"*{SUFFIX}"):
        with suppress(psutil.Error, ValueError, KeyError, TypeError):
            recorded = json.loads(path.read_text())
            process = psutil.Process(recorded["pid"])
            if _started(process) == recorded["started"]:
                kill_tree(process)
        path.unlink(missing_ok=True)


def kill_tree(root: psutil.Process) -> None:
    """SIGKILL a process and its descendants, and wait until they have let go of their ports and files."""
    # A process group would not do: each Postgres backend starts its own.
    doomed = [root]
    with suppress(psutil.NoSuchProcess):
        root.suspend()  # So that it forks nothing while its descendants are listed.
        doomed += root.children(recursive=True)
    for process in doomed:
        with suppress(psutil.Error):
            process.kill()
    deadline = time.monotonic() + 10
    while any(map(is_alive, doomed)) and time.monotonic() < deadline:
        time.sleep(0.01)


def is_alive(process: psutil.Process) -> bool:
    try:
        # A container often has no init to collect orphans, so they stay zombies. A zombie's files stay open
        # until its last thread is gone.
        return process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
    except psutil.NoSuchProcess:
        return False


def _started(process: psutil.Process) -> str:
    if _BOOT_ID.exists():
        # Linux's wall-clock start time moves whenever the clock is set. The time since boot does not.
        return f"{_BOOT_ID.read_text().strip()}+{process.create_time() - psutil.boot_time():.2f}"
    return f"{process.create_time():.2f}"
