"""Turns a plan's steps into calls, and gives each its final arguments when its turn comes."""

from typing import Any

from stead.core import events, misspellings, tool_names
from stead.core.calls import Call
from stead.core.clipping import clip_json
from stead.core.errors import ToolError
from stead.core.schema import complaints
from stead.engine import arguments, tool_results
from stead.engine.plans import references
from stead.engine.services import Services
from stead.model.prompt import Prompt
from stead.store import calls, reviews
from stead.store.calls import CALLS
from stead.store.runs import RunRow, RunTx
from stead.threads import off_loop
from stead.tools.bound_tool import BoundTool
from stead.tools.results import MAX_CHARACTERS, Rendered


async def expand(services: Services, run: RunRow, prompt: Prompt, proposal: Call, first_index: int) -> list[Call]:
    """The plan's steps as calls. Raises `ToolError` for a plan that cannot run.

    The proposal gets its steps back as they were understood, since that is what its reviewer is shown.
    """
    deployed = services.deployed(run)
    steps = []
    for number, step in enumerate(proposal.arguments["steps"], start=1):
        name = arguments.tool_name(deployed, step["tool"], prompt.versions)
        bound = deployed.find(name, deployed.version_for(name, prompt))
        if bound is None:
            raise ToolError(f"Step {number}: {name!r} is not one of the tools that a plan can use")
        try:
            understood, needs = await _read_arguments(services, run, bound, step["arguments"], number)
        except ToolError as error:
            raise ToolError(f"Step {number}: {error}") from error
        call = Call(
            run_id=proposal.run_id,
            step=proposal.step,
            index=first_index + number - 1,
            tool_use_id="",
            tool=name,
            version=bound.tool.version,
            arguments=understood,
            read=bound.tool.effect == "read",
            reasoning=proposal.reasoning,
            plan_step=number,
            needs=needs,
        )
        steps.append(call)
    proposal.arguments = {"steps": [{"tool": call.tool, "arguments": call.arguments} for call in steps]}
    return steps


async def _read_arguments(
    services: Services, run: RunRow, bound: BoundTool, given: dict[str, Any], number: int
) -> tuple[dict[str, Any], list[int]]:
    """Read as much of a step's arguments as is known. Return them, and the numbers of the steps that give the rest."""
    found = references.find(given, before=number)
    if not found:
        understood = await arguments.for_tool(services, run, bound, given)
    else:
        understood = await off_loop(_read_around_references, bound, bound.with_own_names(given), number)
    return understood, sorted(set(references.find(understood, before=number).values()))


def _read_around_references(bound: BoundTool, given: dict[str, Any], number: int) -> dict[str, Any]:
    schema = bound.tool.input_schema

    def problem_with(candidate: dict[str, Any]) -> str | None:
        return complaints(schema, candidate, list(references.find(candidate, before=number)))

    if not problem_with(given):
        return given
    mended = misspellings.arguments(schema, given, references.is_reference)
    if problem := problem_with(mended):
        raise ToolError(problem)
    return mended


async def begin(tx: RunTx, call: Call) -> None:
    """Fix a step's arguments now that its turn has come, or give it the reason why it does not run."""
    related = await calls.dependencies(tx.connection, call, tool_names.PROPOSE_PLAN)
    proposal = next(other for other in related if not other.is_part)
    earlier = {other.plan_step: other for other in related if other.is_part}
    decision = None
    if proposal.review_id:
        decision = (await reviews.get(tx.connection, proposal.review_id)).review.decision
    unapproved = proposal.review_id and (decision is None or decision.verdict != "approve")
    if unapproved or any(step.fell_short for step in earlier.values()):
        await tool_results.fail(tx, call, "skipped", "Not run.")
        return

    if call.needs:
        stored = {number: earlier[number].value or "" for number in call.needs}
        try:
            call.arguments = await off_loop(_resolve, call.arguments, stored)
        except ToolError as error:
            await tool_results.fail(tx, call, "invalid_arguments", str(error))
            return
        call.taint = tx.run.taint
    elif decision and decision.arguments and call.plan_step and call.review_id != proposal.review_id:
        # The plan's approval does not cover this step, and the reviewer may still have edited it.
        edited = decision.arguments["steps"][call.plan_step - 1]["arguments"]
        call.edited = edited != call.arguments
        call.arguments = edited
    call.begun = True
    await CALLS.update(tx.connection, call)
    tx.emit(
        events.ToolCalled(
            step=call.step, index=call.index, tool=call.tool, version=call.version, arguments=call.arguments
        )
    )


def _resolve(planned: dict[str, Any], stored: dict[int, str]) -> dict[str, Any]:
    results = {number: Rendered.load(result).value for number, result in stored.items()}
    resolved: dict[str, Any] = references.resolve(planned, results)
    _, size = clip_json(resolved, MAX_CHARACTERS)
    if size >= MAX_CHARACTERS:
        raise ToolError(f"With the results that they refer to, the arguments pass {MAX_CHARACTERS:,} characters.")
    return resolved
