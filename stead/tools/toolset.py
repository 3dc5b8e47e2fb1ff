"""Several tools that are configured together."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from stead.tools.tool import AnyTool


class Toolset:
    """Goes in `Agent(tools=...)` beside single tools. Users may read `tools`; the rest is for the worker."""

    tools: Sequence[AnyTool] = ()
    """Replaced as a whole when the tools change."""
    ready: bool = True
    """False until the tools are known. The agent's new runs wait for that; other agents do not."""
    hidden: Sequence[str] = ()
    """Credentials in the configuration, which are masked in every result of the agent's tools."""
    fill_workspace: Callable[[Path], Awaitable[None]] | None = None
    """Sets a folder up as a new workspace. A sandbox has one, and lends it to the agent's other toolsets."""

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        """Entered once by each worker, on the loop that async tools run on."""
        yield
