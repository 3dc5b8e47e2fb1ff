"""Plan, then execute. A plan's steps become ordinary calls, so each meets the gate and the ledger."""

from typing import TYPE_CHECKING, Any

from stead.activities import answers, user_code
from stead.activities.controls.control import Control, Use
from stead.core import blocks, plans
from stead.core.clipping import clip_json
from stead.core.errors import ToolError
from stead.core.records import Ending
from stead.core.schema import complaints
from stead.core.text import digest
from stead.model.prompt import Prompt
from stead.store import calls, reviews
from stead.store.calls import CALLS, Call
from stead.store.runs import RunRow, RunTx
from stead.threads import off_loop
from stead.tools.results import MAX_CHARACTERS, Rendered

if TYPE_CHECKING:
    from stead.activities.services import Services

MAX_REPLANS = 3


async def expand(services: "Services", run: RunRow, prompt: Prompt, proposal: Call, first_index: int) -> list[Call]:
    """The plan's steps as calls. Raises `ToolError` for a plan that cannot run."""
    served = services.served(run)
    steps = []
    for number, step in enumerate(proposal.arguments["steps"], start=1):
        name, arguments = step["tool"], step["arguments"]
        callee = served.find(name, served.version_for(name, prompt))
        try:
            if callee is None:
                raise ToolError(f"{name!r} is not one of the tools that a plan can use")
            if not (refs := plans.references(arguments, before=number)):
                await user_code.parse(services, run, callee, arguments)
            elif problem := await off_loop(complaints, callee.tool.input_schema, arguments, list(refs)):
                raise ToolError(problem)
        except ToolError as error:
            raise ToolError(f"Step {number}: {error}") from error
        call = Call(proposal.run_id, proposal.step, first_index + number - 1, "", name, callee.tool.version, arguments)
        call.plan_step, call.needs = number, sorted(set(refs.values()))
        call.read, call.reasoning, call.taint = callee.tool.effect == "read", proposal.reasoning, proposal.taint
        steps.append(call)
    return steps


async def begin_step(tx: RunTx, call: Call) -> None:
    """Fix a step's arguments now that its turn has come, or give it the reason why it does not run."""
    related = await calls.bearing_on(tx.connection, call)
    proposal = next(other for other in related if other.plan_step is None)
    earlier = {other.plan_step: other for other in related if other.plan_step}
    review = (await reviews.get(tx.connection, proposal.review_id)).review if proposal.review_id else None
    decision = review.decision if review else None
    unapproved = review and (decision is None or decision.verdict != "approve")
    if unapproved or any(step.fell_short for step in earlier.values()):
        await answers.fail(tx, call, "skipped", "Not run.")
        return
    if call.needs:
        stored = {number: earlier[number].value or "" for number in call.needs}
        try:
            call.arguments = await off_loop(_resolve, call.arguments, stored)
        except ToolError as error:
            await answers.fail(tx, call, "invalid_arguments", str(error))
            return
        call.taint = tx.run.taint
    elif decision and decision.arguments and call.plan_step and call.review_id != proposal.review_id:
        edited = decision.arguments["steps"][call.plan_step - 1]["arguments"]
        call.arguments, call.edited = edited, edited != call.arguments
    call.begun = True
    await CALLS.update(tx.connection, call)
    tx.emit(
        "tool_call", step=call.step, index=call.index, tool=call.tool, version=call.version, arguments=call.arguments
    )


def _resolve(arguments: dict[str, Any], stored: dict[int, str]) -> dict[str, Any]:
    results = {number: Rendered.load(result).value for number, result in stored.items()}
    resolved: dict[str, Any] = plans.resolve(arguments, results)
    if clip_json(resolved, MAX_CHARACTERS)[1] >= MAX_CHARACTERS:
        raise ToolError(f"With the results that they refer to, the arguments pass {MAX_CHARACTERS:,} characters.")
    return resolved


async def count_failure(tx: RunTx) -> None:
    tx.run.progress.failed_plans += 1
    if tx.run.progress.failed_plans > MAX_REPLANS:
        await reviews.stop_run(tx, Ending(reason="blocked", detail=f"{MAX_REPLANS + 1} plans have failed."))


async def report(tx: RunTx, proposal: Call) -> bool:
    """Give the proposal its steps' results as its own. False when the plan did not run through."""
    steps = [call for call in await calls.of_step(tx.connection, proposal.run_id, proposal.step) if call.plan_step]
    failed = any(step.fell_short for step in steps)
    content: list[blocks.Block] = []
    for step in steps:
        if step.error == "skipped":
            content.append(blocks.notice(f"Step {step.plan_step}, {step.tool}, did not run."))
        else:
            content.append(blocks.notice(f"Step {step.plan_step}, {step.tool}, {'failed' if step.error else 'gave'}:"))
            content += [block for block in step.result or () if block["type"] == "text" or not failed]
    review = (await reviews.get(tx.connection, proposal.review_id)).review if proposal.review_id else None
    if review and review.decision and review.decision.text:
        content.append(blocks.notice(f"The reviewer's comment: {review.decision.text}"))
    if failed:
        proposal.error = "plan_failed"
        content.append(blocks.notice("The plan stopped. Plan only what is left, and do not repeat what succeeded."))
    gist = f"{sum(not step.error for step in steps)} of {len(steps)} steps succeeded."
    await answers.record(tx, proposal, content, gist, None, digest([step.fingerprint for step in steps]))
    return not failed


async def _conclude(use: Use) -> None:
    if not await report(use.tx, use.call):
        await count_failure(use.tx)


PROPOSE_PLAN = Control(
    "propose_plan",
    "Propose all the tool calls that the goal needs, in order. They run without you until one fails, and you then get"
    ' their results. Where a value is an earlier step\'s result, write {"$step": 1, "path": "customer.email"} in its'
    " place: steps count from 1, and without `path` it is the whole result.",
    {
        "steps": {
            "type": "array",
            "minItems": 1,
            "maxItems": plans.MAX_STEPS,
            "items": {
                "type": "object",
                "properties": {"tool": {"type": "string"}, "arguments": {"type": "object"}},
                "required": ["tool", "arguments"],
                "additionalProperties": False,
            },
        }
    },
    _conclude,
    free=True,
)
