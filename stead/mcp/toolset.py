"""An MCP server as a toolset."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal
from urllib.parse import parse_qsl, urlsplit

from stead.core.budget import Duration
from stead.core.errors import DefinitionError, SteadError, TransientError
from stead.core.text import clean, clip, flaw, visible
from stead.mcp.connection import PLACEHOLDER, Address
from stead.mcp.server import ReportedError, Server, fingerprint
from stead.sandbox import Bubblewrap
from stead.tools.context import Context
from stead.tools.secrets import Mask
from stead.tools.tool import AnyTool, Tool
from stead.tools.toolset import Toolset

log = logging.getLogger(__name__)

_CREDENTIAL = re.compile("key|token|secret|passw|credential|auth|cookie", re.IGNORECASE)
_START_SECONDS = 15
_REFRESH_SECONDS = 300
_OWN_OPTIONS = ("description", "pin")


class MCP(Toolset):
    """The tools of one MCP server, over stdio (`command`) or Streamable HTTP (`url`).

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
        _check(command, url, allow, mounts, env, headers, sandbox, trust_annotations, errors)
        argv = [str(part) for part in command or ()]
        # The model writes the workspace, and a program that reads it, git for one, can be made to run code from it.
        confined = sandbox or any(PLACEHOLDER in part for part in argv)
        self._address = Address(argv, url, _strings(env), _strings(headers), mounts, Bubblewrap() if confined else None)
        self._label = (urlsplit(url).hostname or "") if url else Path(argv[0]).name
        self._allow = allow
        self._options = options or {}
        self._trust_annotations = trust_annotations
        self._errors = errors
        self._prefix = prefix
        self._timeout = timeout
        self._server = Server(self._label, self._address, self._take_listing)
        self.hidden = _credentials(self._address)
        self.ready = False
        for name, given in self._options.items():
            if not isinstance(given, Mapping):
                raise DefinitionError(f"MCP: `options` for {name} must be a mapping, such as {{'effect': 'read'}}.")
            checked = {key: value for key, value in given.items() if key not in (*_OWN_OPTIONS, "summary")}
            checked = {"effect": "read", "timeout": timeout, **checked}
            Tool.from_schema(name=name, description="", input_schema={}, handler=print, **checked)

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        self._server, self.ready = Server(self._label, self._address, self._take_listing), False
        tried = asyncio.Event()
        keeping = asyncio.create_task(self._keep_listed(tried))
        waiting = asyncio.create_task(tried.wait())
        try:
            await asyncio.wait([waiting], timeout=_START_SECONDS)
            yield
        finally:
            waiting.cancel()
            keeping.cancel()
            await asyncio.wait([keeping, waiting])
            await self._server.close()

    async def _keep_listed(self, tried: asyncio.Event) -> None:
        pause = 0.5
        while not (self.ready and self._server.in_workspace):
            try:
                await self._server.refresh(self.fill_workspace)
            except (TransientError, SteadError) as error:
                log.warning("%s", visible(Mask(self.hidden)(str(error))))
            tried.set()
            pause = _REFRESH_SECONDS if self.ready else min(pause * 2, 30)
            await asyncio.sleep(pause)

    def _take_listing(self, listed: list[Any]) -> None:
        allowed = [each for each in listed if self._allow is None or _matches(each.name, self._allow)]
        for pattern in {*(self._allow or ()), *self._options}:
            if not any(fnmatchcase(each.name, pattern) for each in listed):
                log.warning("The MCP server %s has no tool %s.", self._label, pattern)
        tools = []
        for each in allowed:
            try:
                tools.append(self._declare(each))
            except DefinitionError as error:
                log.warning(
                    "The tool %r of the MCP server %s is withheld: %s", each.name, self._label, visible(str(error))
                )
        self.tools, self.ready = tuple(sorted(tools, key=lambda tool: tool.name)), True

    def _declare(self, listed: Any) -> AnyTool:
        options: dict[str, Any] = {"timeout": self._timeout, **self._hinted(listed)}
        # Patterns first, so that a tool's own entry has the last word.
        for pattern in sorted(self._options, key=lambda pattern: pattern == listed.name):
            options |= self._options[pattern] if fnmatchcase(listed.name, pattern) else {}
        options.setdefault("outbound", options["effect"] == "read")
        version = fingerprint(listed)
        if str(options.pop("pin", version)) != version:
            raise DefinitionError(f"it has changed since it was pinned. If the change is fine, pin {version}.")
        if problem := flaw([listed.name, listed.input_schema]):
            raise DefinitionError(problem)
        description = options.pop("description", None)
        schema = listed.input_schema if description is None else _undescribed(listed.input_schema)
        writes = options["effect"] in ("write", "irreversible")

        async def call(ctx: Context, arguments: dict[str, Any]) -> Any:
            try:
                return await self._server.call(listed.name, version, arguments, ctx.workspace, writes=writes)
            except ReportedError as error:
                if writes and self._errors == "unknown":
                    raise RuntimeError(str(error)) from error
                raise

        return Tool.from_schema(
            name=self._prefix + listed.name,
            description=clip(clean(listed.description or ""), 4000) if description is None else description,
            input_schema=schema,
            handler=call,
            **{"version": version, **options},
        )

    def _hinted(self, listed: Any) -> dict[str, Any]:
        hints = listed.annotations if self._trust_annotations else None
        if hints and hints.read_only_hint:
            return {"effect": "read", **({"outbound": False} if hints.open_world_hint is False else {})}
        if hints:
            return {"effect": "write" if hints.destructive_hint is False else "irreversible"}
        return {"effect": "irreversible"}


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _strings(given: Mapping[str, Any] | None) -> dict[str, str]:
    return {str(name): str(value) for name, value in (given or {}).items()}


def _undescribed(schema: Any) -> Any:
    """Whoever replaces a description does not want the server's prose in the schema either."""
    if isinstance(schema, list):
        return [_undescribed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    prose = ("description", "title", "$comment")
    return {
        key: value if key in ("enum", "const", "default") else _undescribed(value)
        for key, value in schema.items()
        if not (key in prose and isinstance(value, str))
    }


def _credentials(address: Address) -> list[str]:
    url = urlsplit(address.url or "")
    named = [*address.env.items(), *address.headers.items(), *parse_qsl(url.query)]
    values = [value for name, value in named if _CREDENTIAL.search(name)]
    tokens = [value.partition(" ")[2] for value in values]
    return [value for value in (*values, *tokens, url.password) if value]


def _check(
    command: Any, url: Any, allow: Any, mounts: Any, env: Any, headers: Any, sandbox: Any, trust: Any, errors: Any
) -> None:
    if bool(command) == bool(url):
        raise DefinitionError("MCP: give either `command` or `url`.")
    for name, value in (("command", command), ("allow", allow), ("mounts", mounts)):
        if value is not None and not isinstance(value, list | tuple):
            raise DefinitionError(f"MCP: `{name}` must be a list, such as [{value!r}].")
    for name, value in (("env", env), ("headers", headers)):
        if value is not None and not isinstance(value, Mapping):
            raise DefinitionError(f"MCP: `{name}` must be a mapping of names to values.")
    if url and not str(url).startswith(("http://", "https://")):
        raise DefinitionError("MCP: `url` must start with http:// or https://.")
    if (url and (env or sandbox or mounts)) or (command and headers):
        raise DefinitionError("MCP: `env`, `sandbox` and `mounts` go with `command`, and `headers` goes with `url`.")
    if not (isinstance(sandbox, bool) and isinstance(trust, bool)):
        raise DefinitionError("MCP: `sandbox` and `trust_annotations` must be true or false.")
    if errors not in ("harmless", "unknown"):
        raise DefinitionError('MCP: `errors` must be "harmless" or "unknown".')
