"""A server's standard error, taken line by line so that it can be masked."""

import asyncio
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

_LONGEST_LINE = 65_536


@contextmanager
def piped(on_line: Callable[[str], None]) -> Iterator[TextIO]:
    """Yield a file for a process to write to. The running loop reads it, and calls `on_line` with each line."""
    loop = asyncio.get_running_loop()
    reading, writing = os.pipe()
    os.set_blocking(reading, False)
    rest = b""

    def read_lines(*, last: bool = False) -> None:
        nonlocal rest
        try:
            rest += os.read(reading, _LONGEST_LINE)
        except BlockingIOError:
            if not last:
                return
        if last or len(rest) > _LONGEST_LINE:
            rest += b"\n"
        *lines, rest = rest.split(b"\n")
        for line in filter(bytes.strip, lines):
            on_line(line.decode(errors="replace").rstrip())

    with open(reading, "rb"), open(writing, "w") as file:
        loop.add_reader(reading, read_lines)
        try:
            yield file
        finally:
            loop.remove_reader(reading)
            read_lines(last=True)
