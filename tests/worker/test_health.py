import asyncio
import socket
import struct
from types import SimpleNamespace

import uvloop

from stead.worker.process import _health_server


def test_probe_that_hangs_up_before_its_answer_logs_no_error(caplog):
    async def main():
        asked, answered = asyncio.Event(), asyncio.Event()

        async def ping():
            asked.set()
            await answered.wait()

        async def is_alive():
            reader, writer = await asyncio.open_connection(*address)
            writer.write(b"GET /healthz HTTP/1.1\r\n\r\n")
            answer = await reader.read()
            writer.close()
            return answer.endswith(b"ok")

        services = SimpleNamespace(
            lease=SimpleNamespace(held=True), temporal=SimpleNamespace(ping=ping), runner=SimpleNamespace(blocker=None)
        )
        async with await _health_server("127.0.0.1", 0, [SimpleNamespace(services=services)], bool) as server:
            address = server.sockets[0].getsockname()
            with socket.create_connection(address) as probe:
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))  # Close with a reset.
                probe.sendall(b"GET /readyz HTTP/1.1\r\n\r\n")
                await asked.wait()
            assert await is_alive()
            answered.set()
            assert await is_alive()

    uvloop.run(asyncio.wait_for(main(), 60))  # uvloop swallows the signal that pytest's own timeout sends.

    assert caplog.text == ""
