"""A tool's `check` hook: a second look at a result that seems fine."""

from typing import Any

from stead.core.errors import ToolError
from stead.core.ledger import Entry
from stead.core.text import clip
from stead.engine import tool_context, tool_results, user_code
from stead.engine.services import Services
from stead.store.runs import RunRow
from stead.tools.bound_tool import BoundTool
from stead.tools.context import Context
from stead.tools.results import Partial, Rendered


async def objection(returned: Any) -> str | None:
    """What a check objects to, if it returned False, a complaint, or a list of them."""
    if returned is False:
        return "It failed a check."
    if returned is True or not returned:
        return None
    return clip((await user_code.rendered(returned)).text, 2000)


async def complaint(
    services: Services, run: RunRow, bound: BoundTool, ctx: Context, values: dict[str, Any], result: Any
) -> str | None:
    """What is wrong with the result, or None. A check that cannot finish has not passed it."""
    if "check" not in bound.hooks:
        return None

    def check(ctx: Context) -> Any:
        given = result
        if isinstance(result, Rendered):
            given = bound.revive(result.value)
        elif isinstance(result, Partial):
            given = result.result
        return bound.hooks["check"](ctx, values, given)

    name = f"the check hook of {bound.tool.name}"
    checked = await user_code.run(services, run.root_id, name, check, ctx, timeout=bound.tool.timeout)
    if checked.kind == "returned":
        return await objection(checked.value)
    if checked.kind == "tool_error":
        return checked.message
    return f"The result could not be checked. {checked.message}"


async def of_write(services: Services, run: RunRow, bound: BoundTool, entry: Entry) -> str | None:
    """Check a write's result. That is done after the ledger has it, so a complaint never hides that it happened."""
    if "check" not in bound.hooks or entry.result is None:
        return None
    result = await tool_results.result_of(entry)
    ctx = await tool_context.context(services, run, bound, key=entry.idempotency_key)
    try:
        parsed = await user_code.parse(services, run, bound, entry.arguments)
    except ToolError as error:  # A deploy changed the schema and kept the version.
        return f"The result could not be checked. {error}"
    return await complaint(services, run, bound, ctx, parsed.values, result)
