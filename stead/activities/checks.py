"""A tool's `check` hook: a second look at a result that seems fine."""

from typing import Any

from stead.activities import grants, user_code
from stead.activities.services import Services
from stead.core.errors import ToolError
from stead.core.ledger import Entry
from stead.core.text import clip
from stead.store.runs import RunRow
from stead.tools.callee import Callee
from stead.tools.context import Context
from stead.tools.results import Partial, Rendered


async def objection(returned: Any) -> str | None:
    """A check may also fail something by returning False, a complaint, or a list of them."""
    if returned is False:
        return "It failed a check."
    if returned is True or not returned:
        return None
    return clip((await user_code.rendered(returned)).text, 2000)


async def complaint(
    services: Services, run: RunRow, callee: Callee, ctx: Context, values: dict[str, Any], result: Any
) -> str | None:
    """What is wrong with the result, or None. A check that cannot finish has not passed it."""
    if "check" not in callee.hooks:
        return None

    def check(ctx: Context) -> Any:
        given = result
        if isinstance(result, Rendered):
            given = callee.revive(result.value)
        elif isinstance(result, Partial):
            given = result.result
        return callee.hooks["check"](ctx, values, given)

    name = f"the check hook of {callee.tool.name}"
    checked = await user_code.run(services, run.root_id, name, check, ctx, timeout=callee.tool.timeout)
    if checked.kind == "returned":
        return await objection(checked.value)
    return checked.message if checked.kind == "tool_error" else f"The result could not be checked. {checked.message}"


async def of_write(
    services: Services, run: RunRow, callee: Callee, entry: Entry, result: Rendered | None
) -> str | None:
    """A write is checked after the ledger has it, so a complaint never hides that it happened."""
    if "check" not in callee.hooks or result is None:
        return None
    ctx = await grants.context(services, run, callee, key=entry.idempotency_key)
    try:
        parsed = await user_code.parse(services, run, callee, entry.arguments)
    except ToolError as error:  # A deploy changed the schema and kept the version.
        return f"The result could not be checked. {error}"
    return await complaint(services, run, callee, ctx, parsed.values, result)
