"""A TCP proxy on loopback whose connections can be cut, or left half-open.

It is a process of its own, so that the harness's work adds no delay to the traffic. `chaos/network.py` starts it.
"""

import asyncio
import json
import sys
from contextlib import closing, suppress
from dataclasses import dataclass

from stead import eventloop

HOST = "127.0.0.1"
_CHUNK_BYTES = 256 * 1024


@dataclass(eq=False)
class Connection:
    client: asyncio.StreamWriter
    server: asyncio.StreamWriter
    silent: bool = False
    """Nothing passes any more, and neither side learns that the other has closed."""

    def abort(self) -> None:
        self.client.transport.abort()
        self.server.transport.abort()

    async def forward(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        """Copy one direction until its source closes."""
        with suppress(OSError):
            while data := await source.read(_CHUNK_BYTES):
                if not (self.silent or sink.is_closing()):
                    sink.write(data)
                    await sink.drain()
        if not self.silent:
            sink.close()


class Link:
    """The connections to one server that come in by one port. Each command returns how many it broke."""

    def __init__(self, server_port: int) -> None:
        self._server_port = server_port
        self._connections: set[Connection] = set()
        self._is_cut = False
        self._refused = 0

    def cut(self) -> int:
        """Close the open connections, and every new one until `mend`."""
        self._is_cut = True
        self._refused = 0
        for connection in self._connections:
            connection.abort()
        return len(self._connections)

    def mend(self) -> int:
        self._is_cut = False
        return self._refused

    def silence(self, seconds: float | None = None) -> int:
        """Drop all that the open connections carry, for good or until they are closed after `seconds`."""
        working = [connection for connection in self._connections if not connection.silent]
        for connection in working:
            connection.silent = True
            if seconds is not None:
                asyncio.get_running_loop().call_later(seconds, connection.abort)
        return len(working)

    async def accept(self, from_client: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        with closing(client), suppress(OSError):
            if self._is_cut:
                self._refused += 1
                return
            from_server, server = await asyncio.open_connection(HOST, self._server_port)
            connection = Connection(client, server)
            self._connections.add(connection)
            with closing(server):
                await asyncio.gather(connection.forward(from_client, server), connection.forward(from_server, client))
            self._connections.remove(connection)


async def serve(routes: dict[str, list[int]], control_port: int) -> None:
    """Serve each link, given as its port and its server's, and obey `GET /COMMAND/LINK[/SECONDS]`."""
    links = {}
    servers = []
    for name, (port, server_port) in routes.items():
        links[name] = Link(server_port)
        servers.append(await asyncio.start_server(links[name].accept, HOST, port, backlog=512))

    def obey(path: str) -> int:
        match path.strip("/").split("/"):
            case ["cut", name]:
                return links[name].cut()
            case ["mend", name]:
                return links[name].mend()
            case ["silence", name, *seconds]:
                return links[name].silence(*map(float, seconds))
            case ["readyz"]:
                return 0
        raise ValueError(f"The proxy has no command {path}.")

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer):
            request = await reader.readuntil(b"\r\n\r\n")
            broken = obey(request.decode().split()[1])
            writer.write(f"HTTP/1.0 200 OK\r\n\r\n{broken}".encode())

    control = await asyncio.start_server(answer, HOST, control_port)
    await control.serve_forever()


if __name__ == "__main__":
    eventloop.run(serve(json.loads(sys.argv[1]), int(sys.argv[2])))
