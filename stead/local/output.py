"""What the person at the terminal sees, and the log files of child processes."""

import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from stead.core.text import visible
from stead.local import signals

_ROTATE_BYTES = 10 * 1024 * 1024
_TAIL_BYTES = 4096


def say(line: str) -> None:
    """Print a line to stderr, without escape codes, since whatever a tool prints comes through here too."""
    # A closed terminal must not get in the way of stopping the children.
    with suppress(OSError, ValueError):
        # In one write, which `print` does not make, or two children's lines run together.
        sys.stderr.write(visible(line, keep="\n\t") + "\n")
        sys.stderr.flush()


class Log:
    """The file a child writes to. Unlike a pipe, it neither blocks nor breaks the child when the parent is gone."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._start = 0
        self._echo: threading.Thread | None = None
        self._finished = threading.Event()

    def open(self) -> BinaryIO:
        """Open the file for a new process. `tail` and `echo` show only what is written from here on."""
        self.finish()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if self.path.exists() and self.path.stat().st_size > _ROTATE_BYTES:
            self.path.replace(f"{self.path}.old")
        file = self.path.open("ab")
        self._start = file.tell()
        return file

    def tail(self, lines: int = 12) -> str:
        try:
            with self.path.open("rb") as file:
                file.seek(max(self._start, self.path.stat().st_size - _TAIL_BYTES))
                text = file.read().decode(errors="replace")
        except FileNotFoundError:
            return ""
        return "\n".join(text.strip().splitlines()[-lines:])

    def echo(self) -> None:
        """Copy the process's output to the terminal until `finish`."""
        if self._echo is None:
            self._finished.clear()
            # An interrupt in between would leave a thread that `finish` cannot join.
            with signals.postponed():
                self._echo = threading.Thread(target=self._follow, daemon=True)
                self._echo.start()

    def finish(self) -> None:
        if self._echo is not None:
            self._finished.set()
            self._echo.join(timeout=2)
            self._echo = None

    def _follow(self) -> None:
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            file.seek(self._start)
            partial = b""
            finished = False
            while not finished:
                finished = self._finished.wait(0.1)
                *lines, partial = (partial + file.read()).split(b"\n")
                if finished and partial:
                    lines.append(partial)
                for line in lines:
                    say(line.decode(errors="replace").removesuffix("\r"))
