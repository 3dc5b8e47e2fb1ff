"""Several tools that are configured together. The functions are a worker's way in, so that the class stays small."""

from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from stead.sandbox.isolation import Isolation
from stead.tools.context import Context
from stead.tools.tool import AnyTool


@dataclass(frozen=True)
class PerUser:
    """How to get the tools of a server that answers each user in its own way."""

    key: str
    """Names its listing in a run's record, from one deploy to the next."""
    label: str
    secrets: Sequence[str]
    user_secrets: Sequence[str]
    """Those of `secrets` that must be the user's own."""
    signs_in_to: str | None
    """The server's id in requests for consent, if users sign in to it."""
    list_tools: Callable[[Context], Awaitable[list[dict[str, Any]]]]
    """Gives JSON that holds no credential. Raises `ToolError` if this user cannot have the tools."""
    declare: Callable[[list[dict[str, Any]]], Sequence[AnyTool]]


class Toolset:
    """Goes in `Agent(tools=...)` beside single tools."""

    tools: Sequence[AnyTool] = ()
    """Replaced as a whole when the tools change."""
    _ready: bool = True
    _unreachable: str = ""
    _hidden: Sequence[str] = ()
    _per_user: PerUser | None = None
    _in_a_gateway: bool = False
    _fill_workspace: Callable[[Path], Awaitable[None]] | None = None
    """Sets a folder up as a new workspace."""
    _server_isolation: Isolation | None = None
    """Confines a server's process in place of bubblewrap."""
    _shares_isolation: bool = False

    @asynccontextmanager
    async def _serving(self) -> AsyncIterator[None]:
        yield

    async def _check(self) -> str | None:
        return None


async def check(toolset: Toolset) -> str | None:
    """Try a toolset once, outside a worker. Says what works, if there is anything to try. Raises `SteadError`."""
    return await toolset._check()


def serving(toolset: Toolset) -> AbstractAsyncContextManager[None]:
    """Keep a toolset's connections and background work going. Each worker enters it once, on the tools' loop."""
    return toolset._serving()


def is_ready(toolset: Toolset) -> bool:
    """Whether its tools are known yet. The agent's new runs wait for that; other agents do not."""
    return toolset._ready


def why_not_ready(toolset: Toolset) -> str:
    """What went wrong when it last tried to learn its tools. Empty if it knows them, or is still on its first try."""
    return "" if toolset._ready else toolset._unreachable


def per_user(toolsets: Sequence[Toolset]) -> dict[Toolset, PerUser]:
    """Those of an agent's toolsets that each run lists, each under a key of its own.

    A key leaves out what may hold a credential, so two that differ only in a query or a header come with the same.
    """
    found: dict[Toolset, PerUser] = {}
    seen: Counter[str] = Counter()
    for toolset in toolsets:
        if server := toolset._per_user:
            earlier = seen[server.key]
            seen[server.key] += 1
            found[toolset] = replace(server, key=f"{server.key} {earlier}") if earlier else server
    return found


def put_in_a_gateway(toolset: Toolset) -> None:
    """A gateway offers every caller the same tools, so its worker lists even those of a `PerUser` server."""
    toolset._in_a_gateway = True


def hidden_by(toolset: Toolset) -> Sequence[str]:
    """Credentials in its configuration, which are masked in every result of the agent's tools."""
    return toolset._hidden


def hide(toolset: Toolset, values: Iterable[str]) -> None:
    toolset._hidden = list(dict.fromkeys([*toolset._hidden, *values]))


def share_setup(toolsets: Sequence[Toolset]) -> None:
    """Give a sandbox's way of filling a workspace, and its gVisor, to those of the agent's toolsets that have none."""
    fill = next((toolset._fill_workspace for toolset in toolsets if toolset._fill_workspace), None)
    isolation = next((each._server_isolation for each in toolsets if each._shares_isolation), None)
    for toolset in toolsets:
        toolset._fill_workspace = toolset._fill_workspace or fill
        toolset._server_isolation = toolset._server_isolation or isolation
