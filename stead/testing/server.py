"""HTTP on loopback: uvicorn in a thread of its own, and one exchange with a client."""

import asyncio
import logging
import secrets
import socket
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

import uvicorn

from stead.testing.errors import Json
from stead.testing.tokens import serialize

_LOGGERS = ("uvicorn.error", "uvicorn.access")


class Exchange:
    """A request that has been read in full, and the means to answer it."""

    def __init__(self, scope: Json, raw: bytes, send: Any, transport: asyncio.BaseTransport) -> None:
        self.id = f"req_{secrets.token_hex(12)}"
        self.id_header = "request-id"
        self.method: str = scope["method"]
        self.path: str = scope["path"]
        self.headers: dict[str, str] = {name.decode(): value.decode("latin-1") for name, value in scope["headers"]}
        self.raw = raw
        self.ended = False
        """False after the handler is cancelled means that the client hung up."""
        self._send = send
        self._transport = transport

    async def start(self, status: int, content_type: str, headers: dict[str, str] | None = None) -> None:
        fields = {"content-type": content_type, self.id_header: self.id, **(headers or {})}
        encoded = [(name.encode(), value.encode()) for name, value in fields.items()]
        await self._send({"type": "http.response.start", "status": status, "headers": encoded})

    async def write(self, data: bytes) -> None:
        await self._send({"type": "http.response.body", "body": data, "more_body": True})

    async def end(self, data: bytes = b"") -> None:
        self.ended = True
        await self._send({"type": "http.response.body", "body": data})

    async def json(self, status: int, body: Json, headers: dict[str, str] | None = None) -> None:
        await self.start(status, "application/json", headers)
        await self.end(serialize(body))

    def drop(self) -> None:
        self.ended = True
        self._transport.close()


class Server(uvicorn.Server):
    """Starts and stops without uvicorn's polling, which would add a fifth of a second to every test."""

    def __init__(self, handle: Callable[[Exchange], Coroutine[Any, Any, None]], port: int) -> None:
        config = uvicorn.Config(
            self._app,
            interface="asgi3",
            http="h11",
            ws="none",
            lifespan="off",
            log_config=None,
            proxy_headers=False,
            # Closing an idle connection could race with the client's next request and look like a fault.
            timeout_keep_alive=3600,
        )
        super().__init__(config)
        self._handle = handle
        self._ready = threading.Event()
        self._stopping = asyncio.Event()
        self._thread = threading.Thread(target=self._run, name="FakeModel", daemon=True)
        # asyncio turns Nagle's algorithm off only on sockets that name their protocol.
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
        try:
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            self._socket.bind(("127.0.0.1", port))
        except OSError:
            self._socket.close()
            raise
        self.port: int = self._socket.getsockname()[1]

    def open(self) -> None:
        self._thread.start()
        self._ready.wait()
        if not self.started:
            raise RuntimeError("FakeModel's server did not start. Its thread has printed the cause.")

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()

    async def main_loop(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._ready.set()
        await self._stopping.wait()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # A connection takes a few turns of the loop to get from accept() into `connections`, and would leak.
        with suppress(NotImplementedError):  # Windows' loop has no readers.
            self._loop.remove_reader(self._socket)
        for _ in range(5):
            await asyncio.sleep(0)
        for server in self.servers:
            server.close()
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        await asyncio.gather(*self.server_state.tasks)

    def _run(self) -> None:
        # A filter, because uvicorn's own log options would also silence other servers in the process.
        for name in _LOGGERS:
            logging.getLogger(name).addFilter(self._worth_logging)
        try:
            with self._socket:
                asyncio.run(self.serve([self._socket]))
        finally:
            for name in _LOGGERS:
                logging.getLogger(name).removeFilter(self._worth_logging)
            self._ready.set()

    def _worth_logging(self, record: logging.LogRecord) -> bool:
        return record.thread != self._thread.ident or record.levelno >= logging.WARNING

    async def _app(self, scope: Any, receive: Any, send: Any) -> None:
        # ASGI has no way to drop a connection, short of raising an error that uvicorn would log.
        connections: set[Any] = self.server_state.connections
        transports = [each.transport for each in connections if each.client == scope["client"]]
        chunks = []
        more = True
        while more:
            message = await receive()
            if message["type"] == "http.disconnect":
                return
            chunks.append(message["body"])
            more = message["more_body"]
        handling = asyncio.create_task(self._handle(Exchange(scope, b"".join(chunks), send, transports[0])))
        # With the body read, this returns once the response is complete or the connection is gone.
        over = asyncio.create_task(receive())
        await asyncio.wait([handling, over], return_when=asyncio.FIRST_COMPLETED)
        handling.cancel()
        await asyncio.wait([handling])
        if not handling.cancelled():
            handling.result()
        await over
