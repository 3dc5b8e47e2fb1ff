"""Programs from conda-forge, installed once into the user's cache."""

import fcntl
import hashlib
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from stead.cache import cache_folder
from stead.core.errors import SteadError
from stead.local.output import say

_COMPLETE = ".complete"


def fetch(name: str, specs: Sequence[str]) -> Path:
    """Return the prefix that holds the conda packages `specs`, installing them on first use.

    Once they are installed no network is used. Any number of threads and processes may ask at once.
    """
    cache = cache_folder()
    # The cache's path is part of the identity because an install writes its own location into the programs.
    identity = "\n".join([sys.platform, platform.machine(), str(cache), *sorted(specs)])
    prefix = cache / "programs" / f"{name}-{hashlib.sha256(os.fsencode(identity)).hexdigest()[:10]}"
    try:
        if (prefix / _COMPLETE).exists():
            return prefix
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with open(f"{prefix}.lock", "a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                say(f"Waiting for another process to fetch {name}")
                fcntl.flock(lock, fcntl.LOCK_EX)
            if not (prefix / _COMPLETE).exists():
                shutil.rmtree(prefix, ignore_errors=True)
                _install(name, specs, cache, prefix, lock.fileno())
                (prefix / _COMPLETE).touch()
    except OSError as error:
        raise SteadError(
            f"Cannot install {name} in {cache} ({error.strerror}). Set STEAD_CACHE to a folder you can write to."
        ) from error
    return prefix


def _install(name: str, specs: Sequence[str], cache: Path, prefix: Path, lock: int) -> None:
    channel = os.environ.get("STEAD_CONDA_MIRROR") or "conda-forge"
    source = "conda-forge" if channel == "conda-forge" else "STEAD_CONDA_MIRROR"  # A mirror's URL may hold a token.
    say(f"Fetching {name} from {source}, once, into {cache}")
    # A process of its own can be interrupted at any point and leaves the caller's event loop alone. It shares
    # the lock, so that if it outlives a killed caller nobody else writes to the prefix meanwhile.
    script = Path(__file__).with_name("download.py")
    done = subprocess.run(
        [sys.executable, "-P", script, channel, cache, prefix, *specs],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        pass_fds=[lock],
        text=True,
        errors="replace",
    )
    if done.returncode == 0:
        return
    cause = " ".join(done.stdout.split())[:300] or f"the download ended with status {done.returncode}"
    if cause.startswith("SolverError"):
        raise SteadError(f"{source} has no build of {name} for this machine ({cause}). Install it another way.")
    raise SteadError(
        f"Could not fetch {name} from {source} ({cause}). "
        "Check the network and any proxy, then try again: this is needed only once."
    )
