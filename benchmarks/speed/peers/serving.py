"""How a peer is asked: a goal on one line, and its answer on one line."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from contextlib import closing


async def serve(run: Callable[[str], Awaitable[str]]) -> None:
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer):
            line = (await reader.readline()).decode().strip()
            if line.startswith("GET /readyz"):
                await reader.readuntil(b"\r\n\r\n")
                said = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r"
            else:
                try:
                    said = await run(line)
                except Exception as error:
                    said = f"{error!r}, caused by {error.__cause__!r}"
            writer.write(f"{said}\n".encode())
            await writer.drain()

    server = await asyncio.start_server(answer, "127.0.0.1", int(sys.argv[-1]), backlog=2048)
    await server.serve_forever()
