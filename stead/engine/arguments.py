"""Reads a tool's name and arguments as the model meant them, so that the gate and the ledger see what will run."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Any

from stead.core import misspellings
from stead.core.errors import ToolError
from stead.core.schema import complaints
from stead.engine import user_code
from stead.engine.deployed_agent import DeployedAgent
from stead.engine.services import Services
from stead.store.runs import RunRow
from stead.threads import off_loop
from stead.tools import wire
from stead.tools.bound_tool import BoundTool
from stead.tools.tool import Arguments


def tool_name(deployed: DeployedAgent, asked: str, offered: Collection[str]) -> str:
    """The offered tool that the model means. The name of a tool that this run was not given stands for no other."""
    if asked in offered or asked in deployed.tools:
        return asked
    if wire.name(asked) in offered:  # A server's descriptions call its tools by their own names.
        return wire.name(asked)
    return misspellings.tool_name(asked, offered)


async def for_tool(services: Services, run: RunRow, bound: BoundTool, given: Arguments) -> Arguments:
    """Valid arguments for one of the agent's own tools. Raises `ToolError` naming each bad field."""

    async def check(arguments: Arguments) -> None:
        await user_code.parse(services, run, bound, arguments)

    return await _read(bound.tool.input_schema, bound.with_own_names(given), check)


async def for_schema(schema: Mapping[str, Any], given: Arguments) -> Arguments:
    """Valid arguments for a runtime tool. Raises `ToolError` naming each bad field."""

    async def check(arguments: Arguments) -> None:
        if problem := await off_loop(complaints, schema, arguments):
            raise ToolError(problem)

    return await _read(schema, given, check)


async def _read(
    schema: Mapping[str, Any], given: Arguments, check: Callable[[Arguments], Awaitable[None]]
) -> Arguments:
    """Arguments that pass the check are never changed."""
    try:
        await check(given)
    except ToolError:
        mended = await off_loop(misspellings.arguments, schema, given)
        if mended == given:
            raise
        await check(mended)
        return mended
    return given
