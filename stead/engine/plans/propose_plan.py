"""The `propose_plan` tool. A plan's steps become ordinary calls, so each meets the gate and the ledger."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from stead.agent import Agent
from stead.core import blocks, tool_names
from stead.core.calls import Call, split_comments
from stead.core.errors import ToolError
from stead.core.messages import Block
from stead.core.records import Ending, Review
from stead.core.text import digest
from stead.engine import tool_results
from stead.engine.calls import review_warnings, vouching
from stead.engine.judgements import Judgement, NeedsReview
from stead.engine.plans import plan_review, steps
from stead.engine.runtime_tool import RuntimeTool, Use
from stead.engine.services import Services
from stead.model.prompt import Prompt
from stead.runs.stopping import stop_run
from stead.store import calls
from stead.store.runs import RunRow, RunTx

MAX_STEPS = 50
MAX_REPLANS = 3


class ProposePlan(RuntimeTool):
    name = tool_names.PROPOSE_PLAN
    description = (
        "Propose all the tool calls that the goal needs, in order. They run without you until one fails, and you then"
        ' get their results. Where a value is an earlier step\'s result, write {"$step": 1, "path": "customer.email"}'
        " in its place: steps count from 1, and without `path` it is the whole result."
    )
    properties: ClassVar = {
        "steps": {
            "type": "array",
            "minItems": 1,
            "maxItems": MAX_STEPS,
            "items": {
                "type": "object",
                "properties": {"tool": {"type": "string"}, "arguments": {"type": "object"}},
                "required": ["tool", "arguments"],
                "additionalProperties": False,
            },
        }
    }
    guidance = "Work by plans: give propose_plan every call that the goal needs, instead of making them singly."
    is_free = True
    needs_gate = True
    has_parts = True
    invalid_error = "invalid_plan"

    def __init__(self, services: Services) -> None:
        self._services = services

    def belongs_to(self, agent: Agent) -> bool:
        return agent.strategy == "plan"

    async def admit(self, run: RunRow, prompt: Prompt, call: Call, first_index: int, parts_so_far: int) -> list[Call]:
        if parts_so_far:
            raise ToolError("One reply can hold only one plan.")
        return await steps.expand(self._services, run, prompt, call, first_index)

    async def after_refusal(self, tx: RunTx, call: Call) -> None:
        await _count_failure(tx)

    async def prepare_gate(self, run: RunRow, call: Call) -> list[str]:
        """The paths of the plan's values that only outsiders gave."""
        if not call.taint:
            return []
        (marked,) = await vouching.untrusted_arguments(self._services, run, [call.arguments])
        return marked

    async def gate(
        self, tx: RunTx, call: Call, parts: Sequence[Call], judged: Mapping[int, Judgement], prepared: list[str]
    ) -> None:
        asks = {part.index: ask for part in parts if isinstance(ask := judged.get(part.index), NeedsReview)}
        if first_ask := next(iter(asks.values()), None):
            first_ask.content["warnings"] += await review_warnings.done_by_the_original(tx.connection, tx.run)
        await plan_review.open_if_gated(tx, self._services.deployed(tx.run), call, parts, asks, prepared)

    async def begin_part(self, tx: RunTx, part: Call) -> None:
        await steps.begin(tx, part)

    def review_of_part(self, review: Review, part: Call) -> Review:
        return plan_review.for_step(review, part)

    async def perform(self, use: Use) -> None:
        await _report(use.tx, use.call)
        if use.call.error:
            await _count_failure(use.tx)

    async def close(self, tx: RunTx, call: Call, review: Review | None) -> None:
        await _report(tx, call)


async def _count_failure(tx: RunTx) -> None:
    plans = tx.run.progress.plans
    plans.failed_plans += 1
    if plans.failed_plans > MAX_REPLANS:
        await stop_run(tx, Ending(reason="blocked", detail=f"{MAX_REPLANS + 1} plans have failed."))


async def _report(tx: RunTx, proposal: Call) -> None:
    """Give the proposal its steps' results as its own, and an error if the plan did not run through."""
    planned = [call for call in await calls.of_step(tx.connection, proposal.run_id, proposal.step) if call.is_part]
    failed = any(step.fell_short for step in planned)
    content: list[Block] = []
    for step in planned:
        content += _account_of(step, with_files=not failed)  # The API refuses files in an error.
    if failed:
        proposal.error = "plan_failed"
        content.append(blocks.notice("The plan stopped. Plan only what is left, and do not repeat what succeeded."))
    for step in planned:
        _, comments = split_comments(step.result)
        content += comments
    summary = f"{sum(not step.error for step in planned)} of {len(planned)} steps succeeded."
    await tool_results.store_result(
        tx, proposal, content, summary, None, digest([step.fingerprint for step in planned])
    )


def _account_of(step: Call, *, with_files: bool) -> list[Block]:
    name = f"Step {step.plan_step}, {step.tool},"
    if step.error == "skipped":
        return [blocks.notice(f"{name} did not run.")]
    heading = blocks.notice(f"{name} failed:" if step.error else f"{name} gave:")
    result, _ = split_comments(step.result)
    return [heading, *(block for block in result if with_files or block["type"] == "text")]
