"""Starts a confined command on pipes of its own, and ends it."""

import asyncio
import contextlib
import os
import signal
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import BinaryIO

from stead.sandbox.isolation import Command


class Output(asyncio.Protocol):
    """Keeps the start and the end, however much there is."""

    def __init__(self, limit: int) -> None:
        self.closed = asyncio.Event()
        self._half = limit // 2
        self._head = b""
        self._tail = b""
        self._total = 0

    def data_received(self, data: bytes) -> None:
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


@dataclass(frozen=True)
class Child:
    process: asyncio.subprocess.Process
    output: Output

    async def ends_within(self, seconds: float) -> bool:
        try:
            async with asyncio.timeout(seconds):
                await self.output.closed.wait()
                await self.process.wait()
        except TimeoutError:
            return False
        return True


@contextlib.asynccontextmanager
async def started(command: Command, stdin: bytes, output_bytes: int) -> AsyncIterator[Child]:
    loop = asyncio.get_running_loop()
    (its_input, feed), (drain, its_output) = _pipe(), _pipe()
    with contextlib.ExitStack() as held:
        with its_input, its_output:
            reader, output = await loop.connect_read_pipe(lambda: Output(output_bytes), drain)
            held.callback(reader.close)
            writer, _ = await loop.connect_write_pipe(asyncio.Protocol, feed)
            writer.write(stdin)
            writer.close()
            process = await asyncio.create_subprocess_exec(
                *command.argv,
                env=command.env,
                stdin=its_input,
                stdout=its_output,
                stderr=its_output,
                start_new_session=True,
            )
        child = Child(process, output)
        try:
            yield child
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    # The group covers launchers that have not yet tied their life to their parent's.
                    os.killpg(process.pid, signal.SIGKILL)
            await child.ends_within(10)


def _pipe() -> tuple[BinaryIO, BinaryIO]:
    """A pipe that the command can open again as /dev/stderr or /dev/stdin, even as another user.

    The event loop's own will not do: asyncio's are only their owner's, and uvloop's are sockets.
    """
    read, write = os.pipe()
    os.fchmod(read, 0o666)
    return open(read, "rb", buffering=0), open(write, "wb", buffering=0)
