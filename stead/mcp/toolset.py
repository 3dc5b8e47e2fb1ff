"""An MCP server as a toolset."""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from stead.core.budget import Duration
from stead.core.errors import DefinitionError, SteadError, TransientError
from stead.core.text import clean, clip, describe, json_problem, visible
from stead.mcp import schemas, settings
from stead.mcp.connection import WORKSPACE_MARK, Address
from stead.mcp.server import ReportedError, Server, fingerprint
from stead.sandbox.bubblewrap import Bubblewrap
from stead.tools import wire
from stead.tools.context import Context
from stead.tools.secrets import Mask
from stead.tools.tool import AnyTool, Tool
from stead.tools.toolset import Toolset

log = logging.getLogger(__name__)

_START_SECONDS = 15
_REFRESH_SECONDS = 300


class MCP(Toolset):
    """The tools of one MCP server, over stdio (`command`) or HTTP (`url`).

    Each is irreversible and untrusted until `options` says otherwise: it maps a tool's name on the server, or a
    pattern, to `@tool` options, a `description`, or a `pin`. `trust_annotations` believes the server's own hints.
    """

    def __init__(
        self,
        *,
        command: Sequence[str] | None = None,
        url: str | None = None,
        allow: Sequence[str] | None = None,
        options: Mapping[str, Mapping[str, Any]] | None = None,
        trust_annotations: bool = False,
        errors: Literal["harmless", "unknown"] = "harmless",
        prefix: str = "",
        env: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        sandbox: bool = False,
        mounts: Sequence[str] = (),
        timeout: Duration = 60,
    ) -> None:
        settings.check_address(command, url, mounts, env, headers, sandbox)
        options = settings.reusable(options)
        settings.check_tools(allow, options, trust_annotations, errors, prefix, timeout)
        env = settings.texts("env", env)
        headers = settings.texts("headers", headers)
        argv = [str(part) for part in command or ()]
        # The model writes the workspace, and a program that reads it, git for one, can be made to run code from it.
        confined = sandbox or any(WORKSPACE_MARK in part for part in argv)
        isolation = Bubblewrap() if confined else None
        self._address = Address(argv, url, env, headers, mounts or (), isolation, self._log_stderr)
        if url:
            self._label = urlsplit(url).hostname or ""
        else:
            self._label = Path(argv[0]).name
        self._allow = allow
        self._options = options or {}
        self._trust_annotations = trust_annotations
        self._errors = errors
        self._prefix = prefix
        self._timeout = timeout
        self._server = Server(self._label, self._address, self._take_listing)
        self._hidden = settings.credentials(self._address)
        self._ready = False
        self._mask = Mask(self._hidden)

    @asynccontextmanager
    async def _serving(self) -> AsyncIterator[None]:
        self._server = Server(self._label, self._address, self._take_listing)
        self._ready = False
        # The server's stderr comes by the line, and a key may have many.
        self._mask = Mask([*self._hidden, *(line for value in self._hidden for line in value.splitlines())])
        for pattern, given in self._options.items():
            if self._allow is None and set(pattern) & set("*?[") and _waives_approval(given):
                log.warning(
                    "The options for %s also cover tools that the MCP server %s adds later, which would run unasked."
                    " Name the tools in `allow`.",
                    pattern,
                    self._label,
                )
        tried = asyncio.Event()
        refreshing = asyncio.create_task(self._refresh_periodically(tried))
        waiting = asyncio.create_task(tried.wait())
        try:
            await asyncio.wait([waiting], timeout=_START_SECONDS)
            yield
        finally:
            waiting.cancel()
            refreshing.cancel()
            await asyncio.wait([refreshing, waiting])
            await self._server.close()

    async def _check(self) -> str:
        try:
            await self._server.refresh(self._fill_workspace)
        except (TransientError, SteadError) as error:
            advice = "Check its `command` or `url`, and its credentials."
            raise SteadError(f"{self._mask(str(error))} {advice}") from error
        finally:
            await self._server.close()
        return f"The server {self._label} answers. Tools on offer: {len(self.tools)}."

    async def _refresh_periodically(self, tried: asyncio.Event) -> None:
        pause = 0.5
        while not (self._ready and self._server.in_workspace):
            try:
                await self._server.refresh(self._fill_workspace)
            except (TransientError, SteadError) as error:
                self._unreachable = visible(self._mask(str(error)))
                log.warning("%s", self._unreachable)
            tried.set()
            pause = _REFRESH_SECONDS if self._ready else min(pause * 2, 30)
            await asyncio.sleep(pause)

    def _log_stderr(self, line: str) -> None:
        log.warning("The MCP server %s says: %s", self._label, visible(clip(self._mask(line), 2000)))

    def _take_listing(self, listed: list[Any]) -> None:
        allowed = [each for each in listed if self._allow is None or _matches(each.name, self._allow)]
        for pattern in {*(self._allow or ()), *self._options}:
            if not any(fnmatchcase(each.name, pattern) for each in listed):
                log.warning("The MCP server %s has no tool %s.", self._label, pattern)
        tools = []
        for each in allowed:
            try:
                tools.append(self._declare(each))
            except Exception as error:  # Whatever a server lists, it costs only that tool.
                cause = self._mask(str(error)) if isinstance(error, DefinitionError) else describe(error, self._mask)
                log.warning("The tool %r of the MCP server %s is withheld: %s", each.name, self._label, visible(cause))
        self.tools = tuple(sorted(tools, key=lambda tool: tool.name))
        self._ready = True

    def _declare(self, listed: Any) -> AnyTool:
        options: dict[str, Any] = {"timeout": self._timeout, **self._options_from_hints(listed)}
        # Patterns first, so that a tool's own entry has the last word.
        for pattern in sorted(self._options, key=lambda pattern: pattern == listed.name):
            if fnmatchcase(listed.name, pattern):
                options |= self._options[pattern]
        options.setdefault("outbound", options["effect"] == "read")
        version = fingerprint(listed)
        if str(options.pop("pin", version)) != version:
            raise DefinitionError(f"it has changed since it was pinned. If the change is fine, pin {version}.")
        if problem := json_problem([listed.name, listed.input_schema]):
            raise DefinitionError(problem)
        description = options.pop("description", None)
        name = wire.name(self._prefix + listed.name)
        schema = schemas.reduced(listed.input_schema, self._mask, prose=description is None)
        if description is None:
            description = clip(self._mask(clean(listed.description or "")), 4000)
            # By default a review opens with the description, and the server must not address the reviewer.
            options.setdefault("summary", name)
        writes = options["effect"] in ("write", "irreversible")

        async def call(ctx: Context, arguments: dict[str, Any]) -> Any:
            try:
                return await self._server.call(listed.name, version, arguments, ctx.workspace, writes=writes)
            except ReportedError as error:
                if writes and self._errors == "unknown":
                    raise RuntimeError(str(error)) from error
                raise

        options.setdefault("version", version)
        tool = Tool.from_schema(name=name, description=description, input_schema=schema, handler=call, **options)
        wire.definition(tool.name, tool.description, tool.input_schema)  # Better to fail here than in every prompt.
        return tool

    def _options_from_hints(self, listed: Any) -> dict[str, Any]:
        """Work out a tool's options from the server's annotations, when those are trusted."""
        hints = listed.annotations
        if not (self._trust_annotations and hints):
            return {"effect": "irreversible"}
        if hints.read_only_hint and hints.open_world_hint is False:
            return {"effect": "read", "outbound": False}
        if hints.read_only_hint:
            return {"effect": "read"}
        if hints.destructive_hint is False:
            return {"effect": "write"}
        return {"effect": "irreversible"}


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _waives_approval(options: Mapping[str, Any]) -> bool:
    return options.get("effect") in ("read", "local", "write") or options.get("approval") == "never"
