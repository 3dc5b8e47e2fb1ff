"""Listing and calling a server's tools, with each failure sorted by whether the call may have run."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from stead.core.errors import ToolError, TransientError
from stead.core.text import describe, digest
from stead.mcp import failures, results
from stead.mcp.connection import WORKSPACE_MARK, Address, Connection
from stead.threads import off_loop

MAX_TOOLS = 10_000
_TIMEOUT_SECONDS = 20


def fingerprint(listed: Any) -> str:
    """Hash all of a listed tool that the model is shown, or that decides how a call is gated."""
    annotations = None
    if listed.annotations:
        annotations = listed.annotations.model_dump(mode="json", exclude_none=True)
    return digest(listed.name, listed.description, listed.input_schema, annotations)[:12]


class Server:
    def __init__(self, label: str, address: Address, on_listing: Callable[[list[Any]], None]) -> None:
        self.label = label
        self.in_workspace = any(WORKSPACE_MARK in part for part in address.command)
        self._address = address
        self._on_listing = on_listing
        self._connection: Connection | None = None
        self._connecting = asyncio.Lock()
        self._listed: dict[str, str] = {}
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

    async def call(
        self, name: str, version: str, arguments: dict[str, Any], workspace: Path | None, *, writes: bool
    ) -> Any:
        if self.in_workspace:
            if workspace is None:
                raise ToolError("This server works in the run's workspace, and the agent has no Sandbox.")
            async with self._client_in_workspace(workspace) as client:
                return await self._send(client, name, version, arguments, writes)
        # A write that breaks on a dead connection would be in doubt, so the connection is proved first.
        connection, client = await self._shared_client(relist=writes)
        try:
            return await self._send(client, name, version, arguments, writes)
        except TransientError:
            await self._shared_client(relist=True, suspect=connection)
            raise

    async def close(self) -> None:
        if self._connection:
            await self._connection.close()

    async def _send(self, client: Any, name: str, version: str, arguments: dict[str, Any], writes: bool) -> Any:
        if self._listed.get(name) != version:
            raise ToolError("The server has changed or withdrawn this tool since it was offered.")
        self._in_flight += 1
        try:
            if writes:
                result = await _write(client, name, arguments)
            else:
                result = await self._read(client, name, arguments)
        finally:
            self._in_flight -= 1
        if not result.is_error:
            return await off_loop(results.value_of, result)
        if writes and failures.is_crash(results.text_of(result)):
            raise RuntimeError(results.error_of(result))
        raise ReportedError(results.error_of(result))

    async def _read(self, client: Any, name: str, arguments: dict[str, Any]) -> Any:
        try:
            return await client.call_tool(name, arguments)
        except Exception as error:
            if failures.is_refusal(error):
                raise ToolError(str(error)) from error
            raise TransientError(f"The MCP server {self.label} failed: {describe(error)}") from error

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
        if listed != self._listed or not listed:
            self._on_listing(found[:MAX_TOOLS])
            self._listed = listed


async def _write(client: Any, name: str, arguments: dict[str, Any]) -> Any:
    """Send a write. Any exception but `ToolError` leaves its outcome unknown."""
    from mcp_types import InputRequiredResult

    try:
        # The first round goes apart, because no error of a later one can show that nothing has happened.
        result = await client.session.call_tool(name, arguments, allow_input_required=True)
    except Exception as error:
        if failures.never_began(error):
            raise ToolError(str(error)) from error
        raise
    if not isinstance(result, InputRequiredResult):
        return result
    if result.input_requests or not result.request_state:
        raise RuntimeError("The tool began, and then asked for input, which Stead cannot give.")
    return await client.call_tool(name, arguments, request_state=result.request_state)


class ReportedError(ToolError):
    """The server ran the tool, and says that it failed."""
