"""The memory of a gVisor sandbox, measured from the host."""

import os
from contextlib import suppress
from pathlib import Path

import psutil

from stead.sandbox import handover
from stead.sandbox.isolation import MB

_MEMORY_FILE = "/memfd:runsc-memory"
_KERNEL_MB = 64
"""An allowance for gVisor's own heap."""


class GuestMemory:
    """gVisor keeps the pages of all its processes, and of /tmp, in one file. Its size on the host is their total."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._kernel: psutil.Process | None = None
        self._file = ""

    def used(self) -> int:
        """Bytes in use, or 0 while the sandbox is not running."""
        with suppress(OSError, psutil.Error):
            if self._kernel is None:
                self._find_kernel()
            if self._kernel:
                info = self._kernel.memory_info()
                # Pipes, sockets and the like are on the kernel's heap.
                heap = info.rss - getattr(info, "shared", 0)
                return int(os.stat(self._file).st_blocks * 512 + max(0, heap - _KERNEL_MB * MB))
        return 0

    def kill(self) -> None:
        if self._kernel:
            with suppress(psutil.NoSuchProcess):
                self._kernel.kill()

    def _find_kernel(self) -> None:
        if (pid := handover.pid(self._folder)) is None:
            return
        # Parents come first, and the kernel's children inherit the file.
        for process in psutil.Process(pid).children(recursive=True):
            with suppress(OSError):
                for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
                    with suppress(FileNotFoundError):
                        if os.readlink(descriptor).startswith(_MEMORY_FILE):
                            self._kernel = process
                            self._file = str(descriptor)
                            return
