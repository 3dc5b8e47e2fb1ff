"""Reaching an MCP server, and reaching it again after it has gone."""

import asyncio
import os
import shutil
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stead.core.errors import SteadError
from stead.mcp import stderr
from stead.sandbox.isolation import WORKSPACE, Confinement, Isolation, Limits, installation

if TYPE_CHECKING:
    from mcp import Client

WORKSPACE_MARK = "{workspace}"
# A result that breaks its own output schema is still the result of a call that ran.
_CLIENT_OPTIONS: dict[str, Any] = {"cache": None, "validate_tool_results": False}


@dataclass(frozen=True)
class Address:
    """How to reach a server: the command that starts it, or its URL."""

    command: Sequence[str]
    url: str | None
    env: Mapping[str, str]
    headers: Mapping[str, str]
    mounts: Sequence[str]
    sandbox: Callable[[], Isolation] | None
    """Asked at each start, since the agent's sandbox may choose it."""
    on_stderr: Callable[[str], None]
    auth: Any = None
    """An `httpx2.Auth`, for one user's OAuth tokens."""
    on_token: Callable[[str], None] | None = None

    @asynccontextmanager
    async def open(self, workspace: Path | None = None) -> AsyncIterator["Client"]:
        # The SDK takes a second to import, which agents without MCP should not pay.
        from mcp import Client, StdioServerParameters
        from mcp.client.stdio import stdio_client

        from stead.mcp import extensions, remote

        options = dict(_CLIENT_OPTIONS)
        if workspace is None:  # A server in a workspace ends with its call, so nothing can be sent to it later.
            options |= extensions.client_options()
        async with AsyncExitStack() as stack:
            if self.url:
                connecting = remote.connect(self.url, self.headers, self.auth, self.on_token, **options)
                yield await stack.enter_async_context(connecting)
                return
            argv, env = await self._command(stack, workspace)
            started = StdioServerParameters(command=argv[0], args=argv[1:], env=env, encoding_error_handler="replace")
            transport = stdio_client(started, errlog=stack.enter_context(stderr.piped(self.on_stderr)))
            yield await stack.enter_async_context(Client(transport, **options))

    async def _command(self, stack: AsyncExitStack, workspace: Path | None) -> tuple[list[str], dict[str, str]]:
        beside_python = os.pathsep.join([os.environ.get("PATH", ""), str(Path(sys.executable).parent)])
        if (found := shutil.which(self.command[0], path=beside_python)) is None:
            raise SteadError(f"the command {self.command[0]} was not found")
        argv = [os.path.abspath(found), *(part.replace(WORKSPACE_MARK, str(WORKSPACE)) for part in self.command[1:])]
        if self.sandbox is None:
            return argv, dict(self.env)
        mounts = {**installation(argv[0]), **{os.path.abspath(path): Path(path).resolve() for path in self.mounts}}
        wanted = Confinement(mounts=mounts, env=dict(self.env), workspace=workspace, limits=Limits(cpu_seconds=None))
        confined = await stack.enter_async_context(self.sandbox().confine(argv, wanted))
        return list(confined.argv), dict(confined.env)


class Connection:
    """One client, held by a task of its own: the SDK cancels whichever task holds it when the transport breaks."""

    def __init__(self, connect: Callable[[], AbstractAsyncContextManager["Client"]]) -> None:
        self._client: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self._closing = asyncio.Event()
        self._holder = asyncio.create_task(self._hold(connect))

    @property
    def broken(self) -> bool:
        return self._holder.done() or self._closing.is_set()

    async def client(self, seconds: float) -> "Client":
        return await asyncio.wait_for(asyncio.shield(self._client), seconds)

    async def close(self) -> None:
        self._closing.set()
        if not self._client.done():
            self._holder.cancel()
        await asyncio.wait([self._holder], timeout=10)
        self._holder.cancel()

    async def _hold(self, connect: Callable[[], AbstractAsyncContextManager["Client"]]) -> None:
        failure: Exception = ConnectionError("the connection was closed")
        try:
            async with connect() as client:
                self._client.set_result(client)
                await self._closing.wait()
        except Exception as error:
            failure = error
        finally:
            if not self._client.done():
                self._client.set_exception(failure)
                self._client.exception()  # Nobody may be left to ask for it.
