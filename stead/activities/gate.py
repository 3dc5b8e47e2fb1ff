"""Judges calls before they run: are the arguments valid, and must a person be asked?"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, cast, get_args

from stead.activities import answers, cautions, grants, plan_review
from stead.activities.controls import people, plans
from stead.activities.served import Served
from stead.activities.services import Services
from stead.activities.writes import approved_arguments
from stead.core import policy
from stead.core.errors import ToolError
from stead.core.ledger import lends_key
from stead.core.policy import Approval, Gate
from stead.core.protocol import Wait
from stead.core.records import Effect, Review
from stead.core.redact import preview as redacted
from stead.core.schema import nested_defaults
from stead.core.text import clean, digest
from stead.store import calls, effects, reviews, runs
from stead.store.calls import CALLS, Call
from stead.store.runs import RunRow, RunTx
from stead.tools.callee import Callee
from stead.tools.context import Context
from stead.tools.results import render

_PREVIEW_CHARACTERS = 200_000
_EDIT_DROPPED = "The whole edit was dropped. These are the arguments from before it."


@dataclass(frozen=True)
class Refusal:
    kind: str
    message: str
    source: str | None = None


@dataclass(frozen=True)
class Ask:
    content: dict[str, Any]


@dataclass(frozen=True)
class Allow:
    waived: str | None = None


Judgement = Refusal | Ask | Allow


def runs_unasked(callee: Callee, taint: str | None) -> bool:
    """True for a read that no user code has a say in, so that judging it costs nothing."""
    tool = callee.tool
    if callee.writes or callee.secrets or callable(tool.approval):
        return False
    return policy.gate(tool.effect, tool.outbound, tool.approval, taint) == Gate()


async def gate_step(services: Services, run: RunRow, step_calls: list[Call]) -> tuple[RunRow, list[Call]]:
    """Judge every call of a step, then open all their reviews in one transaction."""
    served = services.served(run)
    async with services.db.connection() as connection:
        history = await effects.listed(connection, run.root_id)
    judged: dict[int, Judgement] = {}
    for call in step_calls:
        if call.gated or call.needs or served.control(call.tool):
            continue
        callee = served.find(call.tool, call.version)
        judged[call.index] = await judge(services, served, run, call, history) if callee else retired(call)
        if callee and callee.writes and not isinstance(judged[call.index], Refusal):
            # Later calls of the step are judged as if this one runs, or a limit could be split across them.
            history.append(_anticipated(call))

    async with runs.locked(services.db, run.id) as tx:
        step_calls = await calls.of_step(tx.connection, run.id, step_calls[0].step)
        for call in step_calls:
            if call.gated or call.plan_step or tx.run.halted:
                continue
            if call.tool == plans.PROPOSE_PLAN.name:
                await _gate_plan(tx, served, call, [step for step in step_calls if step.plan_step], judged)
            elif call.tool == people.ASK_USER.name:
                question = {"summary": call.arguments["question"], "why": "The agent needs an answer to go on."}
                opened = await reviews.open_review(tx, "question", served.review_seconds, **question)
                call.review_id, call.gated = opened.review.id, True
                await CALLS.update(tx.connection, call)
            else:
                await apply(tx, served, call, judged.get(call.index, Allow()))
    return tx.run, step_calls


async def _gate_plan(
    tx: RunTx, served: Served, proposal: Call, steps: list[Call], judged: dict[int, Judgement]
) -> None:
    """A step that would be refused now may be fine once earlier steps have run, so it is left for its turn."""
    for call in (proposal, *steps):
        call.gated = True
        await CALLS.update(tx.connection, call)
    asks = {step.index: ask.content for step in steps if isinstance(ask := judged.get(step.index), Ask)}
    marked = await cautions.untrusted_arguments(tx, served, proposal.arguments) if proposal.taint else []
    for content in list(asks.values())[:1]:
        content["warnings"] += await cautions.done_by_the_original(tx)
    await plan_review.open_if_gated(tx, served, proposal, steps, asks, marked)


async def apply(tx: RunTx, served: Served, call: Call, judgement: Judgement) -> reviews.Stored | None:
    if isinstance(judgement, Refusal):
        await answers.fail(tx, call, judgement.kind, judgement.message, source=judgement.source)
        return None
    opened = None
    if isinstance(judgement, Ask):
        call.edited |= judgement.content["arguments"] != call.arguments
        call.arguments = judgement.content["arguments"]
        marked = await cautions.untrusted_arguments(tx, served, call.arguments) if call.taint else []
        content = {**judgement.content, "taint": call.taint, "untrusted_arguments": marked}
        content["warnings"] = [*content["warnings"], *await cautions.done_by_the_original(tx)]
        opened = await reviews.open_review(tx, "call", served.review_seconds, **content)
        call.review_id, call.attempts = opened.review.id, 0
    call.gated = True
    await CALLS.update(tx.connection, call)
    return opened


async def judge(services: Services, served: Served, run: RunRow, call: Call, history: Sequence[Effect]) -> Judgement:
    callee = served.find(call.tool, call.version)
    assert callee
    tool = callee.tool
    try:
        parsed = callee.parse(call.arguments)
    except ToolError as error:
        return Refusal("invalid_arguments", str(error))
    ctx = await grants.context(services, run, callee, history)
    if missing := [name for name in callee.secrets if name not in ctx.secrets]:
        return Refusal("unavailable", f"The secret {missing[0]} is not set for this run, or cannot be decrypted.")
    if callable(tool.approval):
        ruled = await services.runner.run(tool.approval, ctx, parsed, timeout=tool.timeout)
        if ruled.kind != "returned":
            gate = Gate(asks=f"The tool's approval rule failed. {ruled.message}")
        elif not isinstance(ruled.value, str) or ruled.value not in get_args(Approval):
            gate = Gate(asks='The tool\'s approval rule returned something other than "auto", "always" or "never".')
        else:
            gate = policy.gate(tool.effect, tool.outbound, cast(Approval, ruled.value), call.taint, by_rule=True)
    else:
        gate = policy.gate(tool.effect, tool.outbound, tool.approval, call.taint)
    twins = []
    if callee.writes:
        async with services.db.connection() as connection:
            twins = await effects.of_conversation(connection, run, callee.fingerprint(call.arguments))
    if any(twin.outcome == "unknown" for twin in twins) and not (
        tool.idempotent and lends_key(twins[-1], datetime.now(UTC))
    ):
        gate = Gate(asks="Nobody knows whether the identical call has already happened.")
    if run.forked_from and callee.writes:
        gate = Gate(asks=f"This is a fork of {run.forked_from}, where every write asks.")
    if gate.asks is None:
        return Allow(gate.waived)
    shown = await preview(services, callee, call, ctx, parsed)
    if isinstance(shown, Refusal):
        return shown
    return ask(callee, call, call.arguments, gate.asks, shown, cautions.repeats(run, callee, call, twins, history))


async def recheck(
    services: Services, run: RunRow, callee: Callee, call: Call, review: Review, history: Sequence[Effect]
) -> Judgement:
    """An approval holds only for what the reviewer saw."""
    arguments = approved_arguments(review, call)
    warnings = [warning for warning in review.warnings if warning != _EDIT_DROPPED]
    try:
        asked = callee.parse(call.arguments)
    except ToolError as error:
        return Refusal("invalid_arguments", f"The arguments are not valid: {error}")
    try:
        approved = callee.parse(arguments)
    except ToolError as error:
        why = f"The reviewer's edit was not valid: {error}"
        return ask(callee, call, call.arguments, why, review.preview, [*warnings, _EDIT_DROPPED])
    ctx = await grants.context(services, run, callee, history)
    before = await preview(services, callee, call, ctx, asked)
    shown = before if arguments == call.arguments else await preview(services, callee, call, ctx, approved)
    if isinstance(shown, Refusal):
        return shown
    if _default_changed(callee, call, review):
        return ask(callee, call, arguments, "A default changed after this call was approved.", shown, warnings)
    if before != review.preview:
        return ask(callee, call, arguments, "The preview changed after this call was approved.", shown, warnings)
    return Allow()


def _default_changed(callee: Callee, call: Call, review: Review) -> bool:
    """A default that is made anew for each call, such as the time, is not in the schema and cannot be held to."""
    schema, defaults = callee.tool.input_schema, callee.defaults(call.arguments)
    fixed = [
        name for name, shape in schema.get("properties", {}).items() if isinstance(shape, dict) and "default" in shape
    ]
    if any(name in defaults and defaults[name] != review.defaults.get(name) for name in fixed):
        return True
    return digest(nested_defaults(schema)) != digest(nested_defaults(review.input_schema))


def ask(callee: Callee, call: Call, arguments: dict[str, Any], why: str, shown: str | None, warnings: list[str]) -> Ask:
    tool = callee.tool
    return Ask(
        {
            "summary": clean(callee.summary(arguments, callee.parse(arguments))),
            "why": why,
            "tool": call.tool,
            "arguments": arguments,
            "defaults": callee.defaults(arguments),
            "input_schema": tool.input_schema,
            "preview": shown,
            "reasoning": call.reasoning,
            "risk": callee.risk,
            "warnings": warnings,
            "reviewers": tool.reviewers,
            "four_eyes": tool.four_eyes,
        }
    )


async def preview(
    services: Services, callee: Callee, call: Call, ctx: Context, parsed: dict[str, Any]
) -> str | Refusal | None:
    if "preview" not in callee.hooks:
        return None
    made = await services.runner.run(callee.hooks["preview"], ctx, parsed, timeout=callee.tool.timeout)
    if made.kind == "tool_error":
        return Refusal("tool_error", made.message, answers.source_of(call, callee.tool.trusted))
    if made.kind != "returned":
        # Without the message, which may differ each time and would then ask again for ever.
        return f"The preview failed ({type(made.error).__name__ if made.error else 'timeout'})."
    text = render(made.value).text
    if len(text) > _PREVIEW_CHARACTERS:
        return f"{text[:_PREVIEW_CHARACTERS]}\n[Cut here, out of {len(text):,} characters with hash {digest(text)}.]"
    return text


def retired(call: Call) -> Refusal:
    return Refusal("retired", f"Version {call.version} of {call.tool} is no longer deployed, so the call was not run.")


def wait_for(services: Services, stored: reviews.Stored) -> Wait:
    review = stored.review
    api_only = services.settings.api_decisions_only or bool(review.reviewers) or review.four_eyes
    return Wait(review.id, review.kind, redacted(review.summary), stored.wait_until.timestamp(), api_only)


def _anticipated(call: Call) -> Effect:
    fields = {"run_id": call.run_id, "step": call.step, "tool": call.tool, "arguments": call.arguments}
    return Effect.model_validate({**fields, "id": "", "idempotency_key": "", "outcome": "pending"})
