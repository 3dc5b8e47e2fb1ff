"""Python and a shell, confined to a workspace."""

import asyncio
import dataclasses
import inspect
import os
import posixpath
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from stead.builtins.base import (
    CHARACTERS,
    SPARE_SECONDS,
    Builtin,
    Characters,
    Count,
    Overrides,
    Prefix,
    Seconds,
    ToolSpec,
    checked,
)
from stead.builtins.files import ATTACHMENTS, Files, to_return, workspace_of
from stead.core.errors import SteadError, ToolError
from stead.core.text import clip, describe
from stead.files.file import File
from stead.sandbox import running
from stead.sandbox.bubblewrap import Bubblewrap
from stead.sandbox.copies import Copies, remove_abandoned
from stead.sandbox.gvisor import GVisor
from stead.sandbox.isolation import WORKSPACE, Confinement, Isolation, Limits, NoSandbox
from stead.tools.context import Context
from stead.tools.tool import Options
from stead.tools.toolset import Toolset

_SWEEP_SECONDS = 10
_SHELL = ["sh", "-c", 'exec "$(command -v bash || echo sh)" -c "$0"']
_RESERVED_FOLDERS = ("workspace", "usr", "bin", "sbin", "lib", "lib64", "proc", "dev", "")

ReturnFiles = Annotated[
    list[str] | None, Field(max_length=10, description="Paths of files to give to the user once it has run.")
]


class Sandbox(Builtin):
    """Gives each conversation a workspace, and the tools to run code and edit files in it."""

    @checked
    def __init__(
        self,
        *,
        setup: str | list[str] | Callable[[Context], Any] | None = None,
        mounts: dict[str, Path] | list[Path] | None = None,
        env: dict[Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")], str] | None = None,
        setup_network: bool = False,
        setup_seconds: Seconds = 600,
        seconds: Seconds = 60,
        cpu_seconds: Count = 60,
        memory_mb: Annotated[int, Field(ge=32)] = 1024,
        processes: Annotated[int, Field(ge=4)] = 128,
        file_mb: Count = 100,
        workspace_mb: Annotated[int, Field(gt=0, le=500)] = 100,
        max_characters: Characters = CHARACTERS,
        isolation: Isolation | None = None,
        options: Overrides = None,
        prefix: Prefix = "",
    ) -> None:
        if isinstance(isolation, type):
            raise self._definition_error(f"`isolation` takes an instance, as in isolation={isolation.__name__}()")
        self._setup_seconds = setup_seconds
        self._workspace_mb = workspace_mb
        self._copies = Copies()
        self._fill_workspace = self._fill_stand_in
        self._setup = [setup] if isinstance(setup, str) else setup or []
        self._setup_network = setup_network
        self._seconds = seconds
        self._characters = max_characters
        self._isolation = isolation or Bubblewrap()
        self._server_isolation = isolation
        self._shares_isolation = isinstance(isolation, GVisor)
        limits = Limits(cpu_seconds=cpu_seconds, memory_mb=memory_mb, processes=processes, file_mb=file_mb)
        self._confinement = Confinement(mounts=self._mounts(mounts or {}), env=env or {}, limits=limits)
        note = f"It starts in {WORKSPACE}, and only files there are kept. There is no network. It has {seconds:g} s."
        note += f" Any attached files are in {ATTACHMENTS}/."
        if self._confinement.mounts:
            note += f" Read-only: {', '.join(self._confinement.mounts)}."
        files = Files(max_characters, file_mb)
        code: Options = {"effect": "local", "timeout": seconds + SPARE_SECONDS}
        declared = [
            ToolSpec(self._shell, code, note),
            ToolSpec(self._python, code, note),
            ToolSpec(files.read_file, {"effect": "local"}),
            ToolSpec(files.list_files, {"effect": "local"}),
            # These two answer with nothing from the workspace.
            ToolSpec(files.write_file, {"effect": "local", "trusted": True}),
            ToolSpec(files.edit_file, {"effect": "local", "trusted": True}),
        ]
        self._set_tools(declared, options, prefix)

    async def _shell(
        self, ctx: Context, command: Annotated[str, Field(max_length=30_000)], return_files: ReturnFiles = None
    ) -> str | list[str | File]:
        """Run a shell command, and get its output and exit status. Each call is a new shell."""
        return await _with_files(ctx, await self._run(ctx, [*_SHELL, command], self._seconds), return_files)

    async def _python(self, ctx: Context, code: str, return_files: ReturnFiles = None) -> str | list[str | File]:
        """Run a Python program, and get what it prints and its exit status. Each call is a new interpreter."""
        outcome = await self._run(ctx, ["python3", "-u", "-"], self._seconds, stdin=code.encode())
        return await _with_files(ctx, outcome, return_files)

    async def _set_up(self, ctx: Context) -> None:
        """Fill a new workspace. Raises `ToolError` with the cause."""
        try:
            async with asyncio.timeout(self._setup_seconds) as limit:
                if callable(self._setup):
                    if inspect.isawaitable(begun := await asyncio.to_thread(self._setup, ctx)):
                        await begun
                    return
                for command in self._setup:
                    outcome = await self._run(ctx, [*_SHELL, command], self._setup_seconds + SPARE_SECONDS, setup=True)
                    if outcome.status or outcome.stopped:
                        raise ToolError(f"`{clip(command, 200)}` ended with: {str(outcome)[-1500:]}")
        except TimeoutError:
            if limit.expired():
                raise ToolError(f"It took more than setup_seconds, which is {self._setup_seconds:g}.") from None
            raise

    @asynccontextmanager
    async def _serving(self) -> AsyncIterator[None]:
        async def sweep() -> None:
            while True:
                await asyncio.to_thread(remove_abandoned)
                await asyncio.to_thread(self._copies.sweep)
                await asyncio.sleep(_SWEEP_SECONDS)

        self._copies.open()
        sweeping = asyncio.create_task(sweep())
        try:
            yield
        finally:
            sweeping.cancel()
            await asyncio.to_thread(self._copies.close)

    async def _check(self) -> str:
        with tempfile.TemporaryDirectory(prefix="stead-doctor-", ignore_cleanup_errors=True) as scratch:
            workspace = Path(scratch, "workspace")
            workspace.mkdir()
            try:
                ctx = Context(run_id="", tenant="default", workspace=workspace)
                outcome = await self._run(ctx, [*_SHELL, "python3 -c pass"], self._seconds)
            except ToolError as error:
                raise SteadError(str(error)) from error
        if outcome.status or outcome.stopped:
            raise SteadError(f"Python did not run in it: {outcome} Install python3 under /usr on the worker.")
        if isinstance(self._isolation, GVisor):
            return "A shell and Python run in it, on gVisor's kernel."
        return "A shell and Python run in it."

    async def _fill_stand_in(self, folder: Path) -> None:
        """Run the setup in a folder that belongs to no run, for an MCP server that has to list its tools."""
        try:
            await self._set_up(Context(run_id="", tenant="default", workspace=folder))
        except Exception as error:
            cause = str(error) if isinstance(error, ToolError) else describe(error)
            raise SteadError(f"The sandbox's setup failed. {cause}") from error

    async def _run(
        self, ctx: Context, command: list[str], seconds: float, *, stdin: bytes = b"", setup: bool = False
    ) -> running.Outcome:
        confinement = dataclasses.replace(self._confinement, workspace=workspace_of(ctx))
        if setup:
            limits = dataclasses.replace(confinement.limits, cpu_seconds=None)
            confinement = dataclasses.replace(confinement, network=self._setup_network, limits=limits)
        try:
            return await running.run(
                self._isolation,
                command,
                confinement,
                seconds=seconds,
                output_bytes=self._characters,
                workspace_mb=self._workspace_mb,
                stdin=stdin,
            )
        except NoSandbox as error:
            raise ToolError(str(error)) from error

    def _mounts(self, given: dict[str, Path] | list[Path]) -> dict[str, Path]:
        if isinstance(given, list):
            given = {os.path.abspath(os.path.expanduser(host)): host for host in given}
        mounts = {}
        for inside, host in given.items():
            if not os.path.exists(source := os.path.expanduser(host)):
                raise self._definition_error(
                    f"`mounts` names {host}, which does not exist. Write it as {{inside: host}}"
                )
            place = posixpath.normpath(inside)
            if not place.startswith("/") or place.lstrip("/").split("/")[0] in _RESERVED_FOLDERS:
                raise self._definition_error(
                    f"`mounts` cannot put anything at {inside}. Choose a path of its own, such as /data;"
                    " `setup` can copy from there into the workspace"
                )
            mounts[place] = Path(source).resolve()
        return mounts


async def _with_files(ctx: Context, outcome: running.Outcome, paths: list[str] | None) -> str | list[str | File]:
    if not paths:
        return str(outcome)
    if outcome.status or outcome.stopped:
        return f"{outcome}\n[No file was returned, since it failed.]"
    return [str(outcome), *[await asyncio.to_thread(to_return, ctx, path) for path in dict.fromkeys(paths)]]


@dataclasses.dataclass(frozen=True)
class Keeping:
    """What a worker needs from an agent's sandboxes to keep their one workspace."""

    copies: Copies
    limit_mb: int
    setups: list[tuple[Callable[[Context], Awaitable[None]], float]]
    """Each with the seconds that it may take."""


def keeping_for(toolsets: Sequence[Toolset]) -> Keeping | None:
    """Combine the workspace settings of an agent's sandboxes. Returns None when it has none."""
    sandboxes = [toolset for toolset in toolsets if isinstance(toolset, Sandbox)]
    if not sandboxes:
        return None
    setups = [(sandbox._set_up, sandbox._setup_seconds) for sandbox in sandboxes]
    return Keeping(sandboxes[0]._copies, min(sandbox._workspace_mb for sandbox in sandboxes), [*setups])
