"""A tool's `check` hook: a second look at a result that seems fine."""

from typing import Any

from stead.activities import grants
from stead.activities.services import Services
from stead.core.errors import ToolError
from stead.core.ledger import Entry
from stead.core.text import clip
from stead.store import effects
from stead.store.runs import RunRow
from stead.tools.callee import Callee
from stead.tools.context import Context
from stead.tools.results import Partial, Rendered, render


def objection(returned: Any) -> str | None:
    """A check may also fail something by returning False, a complaint, or a list of them."""
    if returned is False:
        return "It failed a check."
    return None if returned is True or not returned else clip(render(returned).text, 2000)


async def complaint(
    services: Services, callee: Callee, ctx: Context, parsed: dict[str, Any], result: Any
) -> str | None:
    """What is wrong with the result, or None. A check that cannot finish has not passed it."""
    if "check" not in callee.hooks:
        return None
    if isinstance(result, Rendered):
        result = callee.revive(result.value)
    elif isinstance(result, Partial):
        result = result.result
    checked = await services.runner.run(callee.hooks["check"], ctx, parsed, result, timeout=callee.tool.timeout)
    if checked.kind == "returned":
        return objection(checked.value)
    return checked.message if checked.kind == "tool_error" else f"The result could not be checked. {checked.message}"


async def of_write(services: Services, run: RunRow, callee: Callee, entry: Entry) -> str | None:
    """A write is checked after the ledger has it, so a complaint never hides that it happened."""
    if "check" not in callee.hooks or entry.result is None:
        return None
    async with services.db.connection() as connection:
        history = await effects.listed(connection, run.root_id)
    ctx = await grants.context(services, run, callee, history, key=entry.idempotency_key)
    try:
        parsed = callee.parse(entry.arguments)
    except ToolError as error:  # A deploy changed the schema and kept the version.
        return f"The result could not be checked. {error}"
    return await complaint(services, callee, ctx, parsed, Rendered.load(entry.result))
