"""Listing and calling a server's tools, with each failure sorted by whether the call may have run."""

import asyncio
import secrets
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from stead.core.errors import ToolError, TransientError
from stead.core.text import describe, digest
from stead.mcp import failures
from stead.mcp.connection import WORKSPACE_MARK, Address, Connection
from stead.mcp.exchange import Exchange, Position, Request, ask
from stead.threads import off_loop
from stead.tools.results import Unfinished

MAX_TOOLS = 10_000
_TIMEOUT_SECONDS = 20
_MAX_MISSES = 30
"""A stdio server's call is handed on this often, to reach the worker that has its process. Then any is tried."""
_MISS_SECONDS = 0.1


def fingerprint(listed: Any) -> str:
    """Hash all of a listed tool that the model is shown, or that decides how a call is gated."""
    annotations = None
    if listed.annotations:
        annotations = listed.annotations.model_dump(mode="json", exclude_none=True)
    return digest(listed.name, listed.description, listed.input_schema, annotations)[:12]


class Server:
    def __init__(self, label: str, address: Address, on_listing: Callable[[list[Any]], None] | None = None) -> None:
        self.label = label
        self.in_workspace = any(WORKSPACE_MARK in part for part in address.command)
        self._address = address
        self._on_listing = on_listing
        self._connection: Connection | None = None
        self._connecting = asyncio.Lock()
        self._listed: dict[str, str] = {}
        self._listing: list[Any] = []
        self._process = None if address.url else secrets.token_hex(8)
        self._in_flight = 0

    async def refresh(self, fill: Callable[[Path], Awaitable[None]] | None = None) -> None:
        """List the tools again. `fill` prepares a stand-in workspace, for a server that needs files to start."""
        if not self.in_workspace:
            await self._shared_client(relist=True)
            return
        with tempfile.TemporaryDirectory(prefix="stead-mcp-", ignore_cleanup_errors=True) as scratch:
            workspace = Path(scratch) / "workspace"
            workspace.mkdir()
            if fill:
                await fill(workspace)
            async with self._client_in_workspace(workspace):
                pass

    async def listing(self) -> list[Any]:
        """List the tools again, and return them."""
        await self.refresh()
        return self._listing

    async def call(self, request: Request, workspace: Path | None) -> Any:
        """Returns the call's result, or `Unfinished`."""
        position = Position(version=request.version)
        if self.in_workspace:
            if workspace is None:
                raise ToolError("This server works in the run's workspace, and the agent has no Sandbox.")
            async with self._client_in_workspace(workspace) as client:
                self._require_unchanged(request)
                value = await Exchange(self.label, client, request, position).begin()
            if isinstance(value, Unfinished):
                raise RuntimeError(
                    "The tool began, and then asked for input, which a server in a workspace cannot get."
                )
            return value
        # A write that breaks on a dead connection would be in doubt, so the connection is proved first.
        is_stale = self._listed.get(request.name) != request.version
        async with self._in_use(relist=request.writes or is_stale) as client:
            self._require_unchanged(request)
            position.process = self._process
            return await Exchange(self.label, client, request, position).begin()

    async def resume(self, request: Request, position: Position, answer: str | None) -> Any:
        """Take an `Unfinished` call one step on. `answer` is to its question, if it has one."""
        if position.requests:
            await off_loop(position.take, answer)
        if position.requests:
            return await off_loop(ask, self.label, position)
        if position.process not in (None, self._process) and position.misses < _MAX_MISSES:
            position.misses += 1
            return position.waiting(_MISS_SECONDS)
        position.misses = 0
        resends = position.task_id is None
        async with self._in_use(relist=resends) as client:
            if resends and self._listed.get(request.name) != position.version:
                raise RuntimeError("The tool began, and then its server changed or withdrew it.")
            position.process = self._process
            return await Exchange(self.label, client, request, position).resume()

    async def close(self) -> None:
        if self._connection:
            await self._connection.close()

    def _require_unchanged(self, request: Request) -> None:
        if self._listed.get(request.name) != request.version:
            raise ToolError("The server has changed or withdrawn this tool since it was offered.")

    @asynccontextmanager
    async def _in_use(self, *, relist: bool) -> AsyncIterator[Any]:
        connection, client = await self._shared_client(relist=relist)
        try:
            self._in_flight += 1
            try:
                yield client
            finally:
                self._in_flight -= 1
        except TransientError:
            await self._shared_client(relist=True, suspect=connection)
            raise

    async def _shared_client(self, *, relist: bool, suspect: Connection | None = None) -> tuple[Connection, Any]:
        """Return the connection that all calls share, and replace it first if it is broken.

        `relist` proves it by listing the tools. That is skipped when `suspect` has already been replaced.
        """
        async with self._connecting:
            if (current := self._connection) and not current.broken:
                try:
                    client = await current.client(_TIMEOUT_SECONDS)
                    if relist and suspect in (None, current):
                        await self._list(client)
                except Exception as error:
                    if failures.is_about_sign_in(error):  # The connection is sound, and other calls may be on it.
                        raise
                    # A server may answer nothing while it works, and closing it would leave those calls in doubt.
                    if isinstance(error, TimeoutError) and self._in_flight:
                        raise TransientError(f"The MCP server {self.label} is busy with another call.") from error
                    await current.close()
                else:
                    return current, client
            self._connection = current = Connection(self._address.open)
            return current, await self._connect_and_list(current)

    @asynccontextmanager
    async def _client_in_workspace(self, workspace: Path) -> AsyncIterator[Any]:
        """Start a server for this one call, since each run has its own workspace."""
        connection = Connection(lambda: self._address.open(workspace))
        try:
            yield await self._connect_and_list(connection)
        finally:
            await connection.close()

    async def _connect_and_list(self, connection: Connection) -> Any:
        try:
            client = await connection.client(_TIMEOUT_SECONDS * 3)
            await self._list(client)
        except Exception as error:
            await connection.close()
            if failures.is_about_sign_in(error):
                raise
            raise TransientError(f"The MCP server {self.label} cannot be reached: {describe(error)}") from error
        return client

    async def _list(self, client: Any) -> None:
        found: list[Any] = []
        cursor = None
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            while len(found) <= MAX_TOOLS:
                page = await client.list_tools(cursor=cursor)
                found += page.tools
                if not (cursor := page.next_cursor):
                    break
        listed = {tool.name: fingerprint(tool) for tool in found[:MAX_TOOLS]}
        self._listing = found[:MAX_TOOLS]
        if self._on_listing and (listed != self._listed or not listed):
            self._on_listing(self._listing)
        self._listed = listed
