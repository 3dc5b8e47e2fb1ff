"""Workspaces on this machine's disk. They are only a cache of the record."""

import contextlib
import fcntl
import os
import tempfile
import threading
import time
from collections.abc import Hashable
from dataclasses import dataclass, field
from pathlib import Path

from stead.sandbox import tree
from stead.sandbox.snapshot import Snapshot

_PREFIX = "stead-workspaces-"


@dataclass(eq=False)
class Copy:
    path: Path
    version: str | None = None
    """The recorded version that `snapshot` equals. None while it equals none."""
    snapshot: Snapshot = field(default_factory=Snapshot)
    needed_until: float = float("inf")


class Copies:
    """Keeps this worker's copies of workspaces. Its methods block, and are safe for threads.

    A copy is never repaired in place, but replaced: a tool may still be using it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._root: tuple[Path, int] | None = None
        self._current: dict[Hashable, Copy] = {}
        self._all: set[Copy] = set()
        self._users = 0

    def find(self, key: Hashable, seconds: float) -> Copy | None:
        """Find the newest copy for `key`, which then stays for `seconds`."""
        with self._lock:
            if copy := self._current.get(key):
                copy.needed_until = time.monotonic() + seconds
            return copy

    def create(self, key: Hashable) -> Copy:
        """Make an empty copy, which stays until `keep` says for how long."""
        with self._lock:
            self._root = self._root or _claim_root()
            self._root[0].mkdir(0o700, exist_ok=True)  # Systems clear old things out of their temporary folder.
            copy = self._current[key] = Copy(Path(tempfile.mkdtemp(dir=self._root[0])))
            self._all.add(copy)
            return copy

    def keep(self, copy: Copy, seconds: float) -> None:
        copy.needed_until = time.monotonic() + seconds

    def sweep(self) -> None:
        with self._lock:
            idle = {copy for copy in self._all if copy.needed_until <= time.monotonic()}
            self._all -= idle
            self._current = {key: copy for key, copy in self._current.items() if copy not in idle}
        for copy in idle:
            tree.remove(copy.path)

    def open(self) -> None:
        with self._lock:
            self._users += 1

    def close(self) -> None:
        with self._lock:
            self._users -= 1
            if self._users or self._root is None:
                return
            root, lock = self._root
            self._root = None
            self._current = {}
            self._all = set()
        tree.remove(root)
        os.close(lock)


def remove_abandoned() -> None:
    """Remove the folders of workers that were killed. A live worker holds a lock on its own."""
    for root in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError), tree.folder(root, ()) as descriptor:
            status = os.fstat(descriptor)
            # A folder that was made a moment ago may not be locked yet.
            if status.st_uid == os.geteuid() and status.st_mtime < time.time() - 60:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                tree.remove(root)


def _claim_root() -> tuple[Path, int]:
    root = Path(tempfile.mkdtemp(prefix=_PREFIX))
    lock = os.open(root, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    return root, lock
