"""An MCP server as a toolset."""

import asyncio
import dataclasses
import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from stead.core.budget import Duration
from stead.core.consent import public_address, server_id
from stead.core.errors import DefinitionError, SteadError, ToolError, TransientError
from stead.core.text import clean, clip, describe, digest, json_problem, visible
from stead.mcp import schemas, settings
from stead.mcp.connection import WORKSPACE_MARK, Address
from stead.mcp.exchange import Position, ReportedError, Request
from stead.mcp.personal import Connections
from stead.mcp.server import Server, fingerprint
from stead.sandbox.bubblewrap import Bubblewrap
from stead.sandbox.isolation import Isolation
from stead.tools import wire
from stead.tools.context import Context
from stead.tools.headers import Headers
from stead.tools.secrets import Mask
from stead.tools.tool import AnyTool, Tool
from stead.tools.toolset import PerUser, Toolset

log = logging.getLogger(__name__)

_START_SECONDS = 15
_REFRESH_SECONDS = 300


class MCP(Toolset):
    """The tools of one MCP server, over stdio (`command`) or HTTP (`url`).

    Each is irreversible and untrusted until `options` says otherwise: it maps a tool's name on the server, or a
    pattern, to `@tool` options, a `description`, or a `pin`. `trust_annotations` believes the server's own hints.

    Each run has its own user's tools and connection if a header names a secret, as in `Bearer {TOKEN}`, or with
    `oauth`, which signs each user in.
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
        oauth: bool | Mapping[str, Any] = False,
        sandbox: bool | Isolation = False,
        mounts: Sequence[str] = (),
        timeout: Duration = 60,
    ) -> None:
        settings.check_address(command, url, mounts, env, headers, sandbox)
        options = settings.reusable(options)
        settings.check_tools(allow, options, trust_annotations, errors, prefix, timeout)
        env = settings.texts("env", env)
        headers = settings.texts("headers", headers)
        self._oauth = settings.oauth_settings(oauth, url, headers)
        self._headers = Headers(headers)
        argv = [str(part) for part in command or ()]
        # The model writes the workspace, and a program that reads it, git for one, can be made to run code from it.
        confined = sandbox or any(WORKSPACE_MARK in part for part in argv)
        if not isinstance(sandbox, bool):
            self._server_isolation = sandbox
        bubblewrap = Bubblewrap()
        isolation = (lambda: self._server_isolation or bubblewrap) if confined else None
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
        self._server: Server | None = None
        self._connections = Connections(self._label, self._address, self._oauth)
        self._hidden = settings.credentials(self._address)
        if self._oauth and self._oauth.client_secret:
            self._hidden.append(self._oauth.client_secret)
        self._ready = False
        self._mask = Mask(self._hidden)
        if url and (self._oauth or self._headers.secrets):
            self._per_user = self._as_per_user(url)

    def _as_per_user(self, url: str) -> PerUser:
        secrets = self._headers.secrets
        own = {name for given in self._options.values() for name in given.get("user_secrets", ())}
        return PerUser(
            key=digest(public_address(url), self._prefix, secrets, self._oauth is not None),
            label=self._label,
            secrets=secrets,
            user_secrets=[name for name in secrets if name in own],
            signs_in_to=server_id(url) if self._oauth else None,
            list_tools=lambda ctx: self._connections.list_tools(ctx),
            declare=self._declare_stored,
        )

    def _own_server(self) -> Server | None:
        """The server as the worker itself reaches it. None if only runs do, each as its own user."""
        if self._per_user is None:
            return Server(self._label, self._address, self._take_listing)
        if not self._in_a_gateway:
            return None
        if self._oauth:
            raise SteadError(f"A gateway cannot offer {self._label} with `oauth`. Put it in an agent, and offer that.")
        try:
            filled = self._headers.filled({name: value for name, value in os.environ.items() if value})
        except ToolError as error:
            raise SteadError(f"A gateway lists {self._label} with the worker's own variables. {error}") from error
        return Server(self._label, dataclasses.replace(self._address, headers=filled), self._take_listing)

    @asynccontextmanager
    async def _serving(self) -> AsyncIterator[None]:
        self._server = self._own_server()
        self._connections = Connections(self._label, self._address, self._oauth)
        self._ready = self._server is None
        self._mask = self._own_mask()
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
            await self._connections.close()
            if self._server:
                await self._server.close()

    def _own_mask(self) -> Mask:
        hidden = [*self._hidden, *(os.environ.get(name, "") for name in self._headers.secrets)]
        # The server's stderr comes by the line, and a key may have many.
        return Mask([*hidden, *(line for value in hidden for line in value.splitlines())])

    async def _check(self) -> str:
        self._mask = self._own_mask()
        if (server := self._own_server()) is None:
            return f"The server {self._label} was not tried: each run reaches it with its own user's credentials."
        try:
            await server.refresh(self._fill_workspace)
        except (TransientError, SteadError) as error:
            advice = "Check its `command` or `url`, and its credentials."
            raise SteadError(f"{self._mask(str(error))} {advice}") from error
        finally:
            await server.close()
        return f"The server {self._label} answers. Tools on offer: {len(self.tools)}."

    async def _refresh_periodically(self, tried: asyncio.Event) -> None:
        pause = 0.5
        while not (self._ready and self._server and self._server.in_workspace):
            self._connections.close_idle()
            try:
                if self._server:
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
        self.tools = self._declare_all([(each, fingerprint(each)) for each in listed])
        self._ready = True

    def _declare_stored(self, stored: list[dict[str, Any]]) -> Sequence[AnyTool]:
        from mcp_types import Tool as ListedTool

        return self._declare_all([(ListedTool.model_validate(each["tool"]), each["version"]) for each in stored])

    def _declare_all(self, listed: list[tuple[Any, str]]) -> Sequence[AnyTool]:
        """Make tools of those that are allowed. Each comes with its version."""
        allowed = [pair for pair in listed if self._allow is None or _matches(pair[0].name, self._allow)]
        for pattern in {*(self._allow or ()), *self._options}:
            if not any(fnmatchcase(each.name, pattern) for each, _ in listed):
                log.warning("The MCP server %s has no tool %s.", self._label, pattern)
        tools = []
        for each, version in allowed:
            try:
                tools.append(self._declare(each, version))
            except Exception as error:  # Whatever a server lists, it costs only that tool.
                cause = self._mask(str(error)) if isinstance(error, DefinitionError) else describe(error, self._mask)
                log.warning("The tool %r of the MCP server %s is withheld: %s", each.name, self._label, visible(cause))
        return tuple(sorted(tools, key=lambda tool: tool.name))

    def _declare(self, listed: Any, version: str) -> AnyTool:
        options: dict[str, Any] = {"timeout": self._timeout, **self._options_from_hints(listed)}
        # Patterns first, so that a tool's own entry has the last word.
        for pattern in sorted(self._options, key=lambda pattern: pattern == listed.name):
            if fnmatchcase(listed.name, pattern):
                options |= self._options[pattern]
        options.setdefault("outbound", options["effect"] == "read")
        if self._per_user:
            options["secrets"] = [*options.get("secrets", ()), *self._per_user.secrets]
            options["user_secrets"] = [*options.get("user_secrets", ()), *self._per_user.user_secrets]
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
            request = Request(listed.name, version, arguments, writes)
            return await self._use(ctx, request, lambda server: server.call(request, ctx.workspace))

        async def resume(ctx: Context, arguments: dict[str, Any], state: dict[str, Any], answer: str | None) -> Any:
            request = Request(listed.name, version, arguments, writes)
            position = Position.model_validate(state)
            try:
                return await self._use(ctx, request, lambda server: server.resume(request, position, answer))
            except ToolError as error:
                if writes and not isinstance(error, ReportedError):  # It has begun, so only its server can fail it.
                    raise RuntimeError(str(error)) from error
                raise

        options.setdefault("version", version)
        tool = Tool.from_schema(name=name, description=description, input_schema=schema, handler=call, **options)
        wire.definition(tool.name, tool.description, tool.input_schema)  # Better to fail here than in every prompt.
        tool._hooks["resume"] = resume
        return tool

    async def _use(self, ctx: Context, request: Request, work: Callable[[Server], Awaitable[Any]]) -> Any:
        try:
            if self._per_user:
                return await self._connections.use(ctx, work)
            self._server = self._server or self._own_server()
            assert self._server
            return await work(self._server)
        except ReportedError as error:
            if request.writes and self._errors == "unknown":
                raise RuntimeError(str(error)) from error
            raise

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
