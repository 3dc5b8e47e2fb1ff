"""Judges calls before they run: are the arguments valid, and must a person be asked?"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, cast, get_args

from stead.activities import answers, cautions, grants, plan_review, repeats, user_code
from stead.activities.controls import children, people, plans
from stead.activities.served import Served
from stead.activities.services import Services
from stead.activities.writes import approved_arguments
from stead.core import policy
from stead.core.errors import ToolError
from stead.core.ledger import Entry, lends_key
from stead.core.policy import Approval, Gate
from stead.core.protocol import Wait
from stead.core.records import Effect, Review
from stead.core.redact import preview as redacted
from stead.core.schema import nested_defaults
from stead.core.text import clean, digest
from stead.store import calls, effects, reviews, runs
from stead.store.calls import CALLS, Call
from stead.store.runs import RunRow, RunTx
from stead.tools.callee import Callee, Parsed
from stead.tools.context import Context
from stead.tools.results import Rendered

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
    parsed: Parsed


@dataclass(frozen=True)
class Allow:
    parsed: Parsed
    waived: str | None = None
    effects_seen: int | None = None
    """How many writes an approval rule was shown."""


@dataclass(frozen=True)
class Repeat:
    """The write has just been made, with this result."""

    earlier: Entry
    result: Rendered | None


Judgement = Refusal | Ask | Allow | Repeat


def runs_unasked(callee: Callee, taint: str | None) -> bool:
    """True for a read that no user code has a say in, so that judging it costs nothing."""
    tool = callee.tool
    if callee.writes or callee.secrets or callable(tool.approval):
        return False
    return policy.gate(tool.effect, tool.outbound, tool.approval, taint) == Gate()


async def gate_step(services: Services, run: RunRow, step_calls: list[Call]) -> tuple[RunRow, list[Call]]:
    """Judge every call of a step, then open all their reviews in one transaction."""
    served = services.served(run)
    judged: dict[int, Judgement] = {}
    writes: list[tuple[Call, Parsed]] = []
    for call in step_calls:
        if call.gated or call.needs or served.control(call.tool):
            continue
        callee = served.find(call.tool, call.version)
        judgement = await judge(services, run, callee, call, earlier_in_step=writes) if callee else retired(call)
        judged[call.index] = judgement
        if callee and callee.writes and isinstance(judgement, Ask | Allow):
            writes.append((call, judgement.parsed))

    singles = [(call, judged.get(call.index)) for call in step_calls if not call.plan_step]
    await add_cautions(services, run, [(call, ask) for call, ask in singles if isinstance(ask, Ask)])
    proposals = [call for call in step_calls if call.tool == plans.PROPOSE_PLAN.name and not call.gated]
    marked = await cautions.untrusted_arguments(services, run, [call.arguments for call in proposals if call.taint])

    async with runs.locked(services.db, run.id) as tx:
        step_calls = await calls.of_step(tx.connection, run.id, step_calls[0].step)
        for call in step_calls:
            if call.gated or call.plan_step or tx.run.halted:
                continue
            if call.tool == plans.PROPOSE_PLAN.name:
                await _gate_plan(
                    tx,
                    served,
                    call,
                    [step for step in step_calls if step.plan_step],
                    judged,
                    marked[0] if marked else [],
                )
            elif call.tool == people.ASK_USER.name:
                question = {"summary": call.arguments["question"], "why": "The agent needs an answer to go on."}
                opened = await reviews.open_review(tx, "question", served.review_seconds, **question)
                call.review_id, call.gated = opened.review.id, True
                await CALLS.update(tx.connection, call)
            else:
                await apply(tx, served, call, judged.get(call.index))
    return tx.run, step_calls


async def _gate_plan(
    tx: RunTx, served: Served, proposal: Call, steps: list[Call], judged: dict[int, Judgement], marked: list[str]
) -> None:
    """A step that would be refused now may be fine once earlier steps have run, so it is left for its turn."""
    for call in (proposal, *steps):
        call.gated = True
        await CALLS.update(tx.connection, call)
    asks = {step.index: ask.content for step in steps if isinstance(ask := judged.get(step.index), Ask)}
    for content in list(asks.values())[:1]:
        content["warnings"] += await cautions.done_by_the_original(tx.connection, tx.run)
    await plan_review.open_if_gated(tx, served, proposal, steps, asks, marked)


async def add_cautions(services: Services, run: RunRow, asks: Sequence[tuple[Call, Ask]]) -> None:
    """Add to each review what its call's arguments do not show. It can be slow, so it is done before the lock."""
    tainted = [(call, ask) for call, ask in asks if call.taint]
    marked = await cautions.untrusted_arguments(services, run, [ask.parsed.arguments for _, ask in tainted])
    for (call, ask), paths in zip(tainted, marked, strict=True):
        ask.content.update(taint=call.taint, untrusted_arguments=paths)
    if asks and run.forked_from:
        async with services.db.connection() as connection:
            unknown_to_fork = await cautions.done_by_the_original(connection, run)
        for _, ask in asks:
            ask.content["warnings"] = list(dict.fromkeys([*ask.content["warnings"], *unknown_to_fork]))


async def apply(tx: RunTx, served: Served, call: Call, judgement: Judgement | None) -> reviews.Stored | None:
    """Record a judgement: a call's answer, its review, or only that it has been judged."""
    if isinstance(judgement, Refusal):
        await answers.fail(tx, call, judgement.kind, judgement.message, source=judgement.source)
        return None
    if isinstance(judgement, Repeat):
        callee = served.find(call.tool, call.version)
        await repeats.hold_back(
            tx, call, judgement.earlier, judgement.result, trusted=bool(callee and callee.tool.trusted)
        )
        return None
    opened = None
    if isinstance(judgement, Ask):
        call.edited |= judgement.parsed.arguments != call.arguments
        call.arguments = judgement.parsed.arguments
        call.fingerprint = judgement.parsed.fingerprint
        opened = await reviews.open_review(tx, "call", served.review_seconds, **judgement.content)
        call.review_id, call.attempts = opened.review.id, 0
    call.gated = True
    await CALLS.update(tx.connection, call)
    return opened


async def judge(
    services: Services,
    run: RunRow,
    callee: Callee,
    call: Call,
    *,
    earlier_in_step: Sequence[tuple[Call, Parsed]] | None = None,
) -> Judgement:
    """Judge a call whose turn has come or, with `earlier_in_step`, one that waits behind these writes.

    Those are taken to run, or a limit could be split across them. Only at its turn can a call be found a repeat.
    """
    tool = callee.tool
    try:
        parsed = await user_code.parse(services, run, callee, call.arguments)
    except ToolError as error:
        return Refusal("invalid_arguments", str(error))
    ctx = await grants.context(services, run, callee)
    if missing := [name for name in callee.secrets if name not in ctx.secrets]:
        return Refusal("unavailable", f"The secret {missing[0]} is not set for this run, or cannot be decrypted.")
    if earlier_in_step:
        anticipated = [_anticipated(earlier) for earlier, _ in earlier_in_step]
        ctx = dataclasses.replace(ctx, effects=(*ctx.effects, *anticipated))
    gate = await _by_policy(services, run, callee, call, ctx, parsed)

    twins = []
    if callee.writes:
        async with services.db.connection() as connection:
            twins = await effects.of_conversation(connection, run, parsed.fingerprint)
    if any(twin.outcome == "unknown" for twin in twins) and not (
        tool.idempotent and lends_key(twins[-1], datetime.now(UTC))
    ):
        gate = Gate(asks="Nobody knows whether the identical call has already happened.")
    if run.forked_from and callee.writes:
        gate = Gate(asks=f"This is a fork of {run.forked_from}, where every write asks.")
    may_be_held = gate.asks is None and earlier_in_step is None and not tool.repeatable
    if twins and may_be_held and (repeat := await _as_repeat(services, run, call, twins)):
        if not repeats.was_told(run, call, repeat.earlier):
            return repeat
        gate = Gate(asks=repeats.WHY)
    if gate.asks is None:
        return Allow(parsed, gate.waived, len(ctx.effects) if callable(tool.approval) else None)

    shown = await preview(services, run, callee, call, ctx, parsed)
    if isinstance(shown, Refusal):
        return shown
    twice = any(earlier.fingerprint == parsed.fingerprint for _, earlier in earlier_in_step or ())
    return ask(callee, call, parsed, gate.asks, shown, cautions.repeats(run, twins, twice_in_step=twice))


async def _by_policy(services: Services, run: RunRow, callee: Callee, call: Call, ctx: Context, parsed: Parsed) -> Gate:
    tool = callee.tool
    if not callable(tool.approval):
        return policy.gate(tool.effect, tool.outbound, tool.approval, call.taint)
    name = f"the approval rule of {tool.name}"
    ruled = await user_code.run(services, run.root_id, name, tool.approval, ctx, parsed.values, timeout=tool.timeout)
    if ruled.kind != "returned":
        return Gate(asks=f"The tool's approval rule failed. {ruled.message}")
    if not isinstance(ruled.value, str) or ruled.value not in get_args(Approval):
        return Gate(asks='The tool\'s approval rule returned something other than "auto", "always" or "never".')
    return policy.gate(tool.effect, tool.outbound, cast(Approval, ruled.value), call.taint, by_rule=True)


async def _as_repeat(services: Services, run: RunRow, call: Call, twins: Sequence[Entry]) -> Repeat | None:
    async with services.db.connection() as connection:
        repeated = await repeats.repeated_write(connection, run, call, twins)
        earlier = repeated and await effects.get(connection, repeated.id)
    return Repeat(earlier, await answers.result_of(earlier)) if earlier else None


async def recheck(services: Services, run: RunRow, callee: Callee, call: Call, review: Review) -> Judgement:
    """An approval holds only for what the reviewer saw."""
    arguments = approved_arguments(review, call)
    warnings = [warning for warning in review.warnings if not warning.startswith(_EDIT_DROPPED)]
    try:
        asked = await user_code.parse(services, run, callee, call.arguments)
    except ToolError as error:
        return Refusal("invalid_arguments", f"The arguments are not valid: {error}")
    approved = asked
    try:
        if arguments is not call.arguments:
            approved = await user_code.parse(services, run, callee, arguments)
    except ToolError as error:
        comment = review.decision and review.decision.text
        dropped = f"{_EDIT_DROPPED} Its comment was: {comment}" if comment else _EDIT_DROPPED
        why = f"The reviewer's edit was not valid: {error}"
        return ask(callee, call, asked, why, review.preview, [*warnings, dropped])

    ctx = await grants.context(services, run, callee)
    before = await preview(services, run, callee, call, ctx, asked)
    shown = before if arguments == call.arguments else await preview(services, run, callee, call, ctx, approved)
    if isinstance(shown, Refusal):
        return shown
    if _default_changed(callee, asked, review):
        return ask(callee, call, approved, "A default changed after this call was approved.", shown, warnings)
    if before != review.preview:
        return ask(callee, call, approved, "The preview changed after this call was approved.", shown, warnings)
    return Allow(approved)


def _default_changed(callee: Callee, asked: Parsed, review: Review) -> bool:
    """A default that is made anew for each call, such as the time, is not in the schema and cannot be held to."""
    schema = callee.tool.input_schema
    fixed = [
        name for name, shape in schema.get("properties", {}).items() if isinstance(shape, dict) and "default" in shape
    ]
    if any(name in asked.defaults and asked.defaults[name] != review.defaults.get(name) for name in fixed):
        return True
    return digest(nested_defaults(schema)) != digest(nested_defaults(review.input_schema))


def ask(callee: Callee, call: Call, parsed: Parsed, why: str, shown: str | None, warnings: list[str]) -> Ask:
    tool = callee.tool
    content = {
        "summary": clean(parsed.summary),
        "why": why,
        "tool": call.tool,
        "arguments": parsed.arguments,
        "defaults": parsed.defaults,
        "input_schema": callee.review_schema,
        "preview": shown,
        "reasoning": call.reasoning,
        "risk": callee.risk,
        "warnings": warnings,
        "reviewers": tool.reviewers,
        "four_eyes": tool.four_eyes,
    }
    return Ask(content, parsed)


async def preview(
    services: Services, run: RunRow, callee: Callee, call: Call, ctx: Context, parsed: Parsed
) -> str | Refusal | None:
    if "preview" not in callee.hooks:
        return None
    name = f"the preview hook of {call.tool}"
    hook = callee.hooks["preview"]
    made = await user_code.run(services, run.root_id, name, hook, ctx, parsed.values, timeout=callee.tool.timeout)
    if made.kind == "tool_error":
        return Refusal("tool_error", made.message, answers.source_of(call, callee.tool.trusted))
    if made.kind != "returned":
        # Without the message, which may differ each time and would then ask again for ever.
        return f"The preview failed ({type(made.error).__name__ if made.error else 'timeout'})."
    text = (await user_code.rendered(made.value)).text
    if len(text) > _PREVIEW_CHARACTERS:
        return f"{text[:_PREVIEW_CHARACTERS]}\n[Cut here, out of {len(text):,} characters with hash {digest(text)}.]"
    return text


def retired(call: Call) -> Refusal:
    if call.tool == children.NAME:
        return Refusal("retired", f"The sub-agent {call.arguments.get('agent')} is no longer deployed.")
    return Refusal("retired", f"Version {call.version} of {call.tool} is no longer deployed, so the call was not run.")


def wait_for(services: Services, stored: reviews.Stored) -> Wait:
    review = stored.review
    api_only = services.settings.api_decisions_only or bool(review.reviewers) or review.four_eyes
    return Wait(review.id, review.kind, redacted(review.summary), stored.wait_until.timestamp(), api_only)


def _anticipated(call: Call) -> Effect:
    fields = {"run_id": call.run_id, "step": call.step, "tool": call.tool, "arguments": call.arguments}
    return Effect.model_validate({**fields, "id": "", "idempotency_key": "", "outcome": "pending"})
