"""Runs users' hooks, rules and validators, and stops running code that takes workers down."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import BaseModel

from stead.core.clipping import clip_json
from stead.core.errors import RetryLater, ToolError
from stead.core.ledger import MAX_ATTEMPTS, backoff
from stead.engine.services import Services
from stead.store import hook_attempts, workers
from stead.store.database import retry_while_database_down
from stead.store.runs import RunRow, RunTx
from stead.store.table import new_id
from stead.threads import off_loop
from stead.tools.bound_tool import BoundTool, Parsed
from stead.tools.results import Rendered, render
from stead.tools.runner import Attempt
from stead.tools.validators import has_validators

T = TypeVar("T")
log = logging.getLogger(__name__)

VALIDATOR_SECONDS = 60
_PARSED_INLINE = 1000
"""Arguments of fewer characters take less time to parse than to pass to a thread."""
RENDER_SECONDS = 120


class TakesWorkersDown(Exception):
    """Stands in for the error of code that is not run again, because it has killed or blocked workers."""


async def run(
    services: Services, root_id: str, name: str, function: Callable[..., Any], *arguments: Any, timeout: float
) -> Attempt:
    """Run code that is safe to repeat, unless it has already killed three workers in this run, or blocked one."""
    attempt_id = new_id("attempt")
    blocked = False

    async def begin() -> hook_attempts.Unfinished:
        async with services.db.connection() as connection:
            return await hook_attempts.begin(connection, attempt_id, root_id, name, services.lease.worker)

    async def end() -> None:
        async with services.db.connection() as connection:
            await hook_attempts.end(connection, attempt_id, blocked=blocked)

    try:
        others = await retry_while_database_down(begin)
        if others.blocked or others.lost_workers >= MAX_ATTEMPTS:
            return _refusal(name, root_id)
        if others.workers >= MAX_ATTEMPTS:
            raise RetryLater(f"{MAX_ATTEMPTS} other workers may still be running {name}.", 0.5)
        attempt = await services.runner.run(function, *arguments, timeout=timeout, name=name)
        blocked = attempt.blocks_loop
    finally:
        # It goes on if this activity is cancelled: a row that stayed would count against the code.
        ended = services.single_flight.join(attempt_id, lambda: retry_while_database_down(end))
    await ended
    if attempt.kind == "not_begun":
        raise loop_is_blocked(services)
    return _refusal(name, root_id) if blocked else attempt


async def parse(services: Services, run: RunRow, bound: BoundTool, arguments: dict[str, Any]) -> Parsed:
    """Validate a call's arguments. Raises `ToolError` naming each bad field."""
    if bound.has_validators:
        return await _validate(services, run, f"the validators of {bound.tool.name}", bound.examine, arguments)
    _, characters = clip_json(arguments, _PARSED_INLINE)
    if bound.has_own_schema and characters < _PARSED_INLINE:
        return bound.examine(arguments)
    return await off_loop(bound.examine, arguments)


async def parse_model(services: Services, run: RunRow, model: type[BaseModel], text: str) -> BaseModel:
    """Validate JSON as an agent's input or output. Raises `ValidationError`, or whatever a validator raises."""
    if not has_validators(model):
        return await off_loop(model.model_validate_json, text)
    return await _validate(services, run, f"the validators of {model.__name__}", model.model_validate_json, text)


async def rendered(value: Any) -> Rendered:
    """What users' code returned, as text and files. Reading it can run their code too, as a generator's does."""
    if value is None or (type(value) is str and len(value) < 10_000):
        return render(value)
    try:
        return await asyncio.wait_for(off_loop(render, value), RENDER_SECONDS)
    except TimeoutError:
        return Rendered(f"The call succeeded, but its result could not be read within {RENDER_SECONDS} s.")


def attempt_failed(tool: str, number: int) -> RetryLater:
    return RetryLater(f"Attempt {number} of {MAX_ATTEMPTS} at {tool} failed.", backoff(number), "tool")


def loop_is_blocked(services: Services) -> RetryLater:
    blocker = services.runner.blocker or "some code"
    return RetryLater(f"A worker cannot run async tools, because {blocker} blocks their event loop.", 1, "worker")


async def note_lost_worker(tx: RunTx, tool: str, worker: str) -> None:
    """Count a worker that is gone against the tool that it was running, unless it left in good order."""
    if await workers.holds_lease(tx.connection, worker) is False:
        lost = tx.run.progress.hazards.lost_workers
        lost[tool] = sorted({*lost.get(tool, ()), worker})
        if len(lost[tool]) >= MAX_ATTEMPTS:
            ban_tool(tx, tool)


def ban_tool(tx: RunTx, tool: str) -> None:
    dangerous = tx.run.progress.hazards.dangerous_tools
    if tool not in dangerous:
        log.error("The tool %s takes workers down, and is not called again in run %s.", tool, tx.run.id)
        dangerous.append(tool)


async def _validate(services: Services, row: RunRow, name: str, function: Callable[[Any], T], value: Any) -> T:
    attempt = await run(services, row.root_id, name, function, value, timeout=VALIDATOR_SECONDS)
    if attempt.kind == "returned":
        valid: T = attempt.value
        return valid
    if isinstance(attempt.error, Exception) and not isinstance(attempt.error, TakesWorkersDown):
        raise attempt.error
    raise ToolError(f"Validation did not finish. {attempt.message}")


def _refusal(name: str, root_id: str) -> Attempt:
    log.error("In %s, %s has killed or blocked workers, and is not run again.", root_id, name)
    return Attempt("exception", error=TakesWorkersDown(f"{name} has killed or blocked workers, and is not run again."))
