"""Judges calls before they run: are the arguments valid, and must a person be asked?"""

import dataclasses
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import cast, get_args

from stead.core import gateway, policy
from stead.core.ask import Ask, Deciders
from stead.core.budget import to_seconds
from stead.core.calls import Call
from stead.core.errors import ToolError
from stead.core.ledger import Entry, lends_key
from stead.core.policy import ApprovalMode, Gate
from stead.core.records import Effect, Review
from stead.core.schema import nested_defaults
from stead.core.text import clean, digest
from stead.core.vouching.rule import Finding, Vouched
from stead.engine import tool_context, tool_results, user_code
from stead.engine.call_reviews import approved_arguments
from stead.engine.calls import repeats, review_warnings, vouching
from stead.engine.judgements import Allow, Judgement, NeedsReview, Refusal, ReviewTerms
from stead.engine.services import Services
from stead.store import effects
from stead.store.runs import RunRow
from stead.tools.bound_tool import BoundTool, Parsed
from stead.tools.context import Context

_PREVIEW_CHARACTERS = 200_000
_EDIT_DROPPED = "The whole edit was dropped. These are the arguments from before it."


def runs_unasked(bound: BoundTool, taint: str | None) -> bool:
    """True for a read that no user code has a say in, so that judging it costs nothing."""
    tool = bound.tool
    if bound.writes or bound.secrets or callable(tool.approval):
        return False
    return policy.gate(tool.effect, tool.outbound, tool.approval, taint) == Gate()


async def judge(
    services: Services,
    run: RunRow,
    bound: BoundTool,
    call: Call,
    *,
    earlier_in_step: Sequence[tuple[Call, Parsed]] | None = None,
) -> Judgement:
    """Judge a call whose turn has come or, with `earlier_in_step`, one that waits behind these writes.

    The step's earlier writes are assumed to run, so that splitting a write cannot evade a limit. Repeats are looked
    for only when the call's turn has come.
    """
    tool = bound.tool
    try:
        parsed = await user_code.parse(services, run, bound, call.arguments)
    except ToolError as error:
        return Refusal("invalid_arguments", str(error))
    ctx = await tool_context.context(services, run, bound)
    if missing := [name for name in bound.secrets if name not in ctx.secrets]:
        whose = "this run's user" if missing[0] in bound.user_secrets else "this run"
        return Refusal("unavailable", f"The secret {missing[0]} is not set for {whose}, or cannot be decrypted.")
    if earlier_in_step:
        anticipated = [_anticipated(earlier) for earlier, _ in earlier_in_step]
        ctx = dataclasses.replace(ctx, effects=(*ctx.effects, *anticipated))
    gate = await _by_policy(services, run, bound, call, ctx, parsed)
    finding = Finding()
    if tool.targets and gate.for_taint_alone:
        finding = await vouching.examine(services, run, bound, call, parsed)
        gate = Gate(asks=finding.objection and f"{gate.asks} {finding.objection}")

    twins = []
    if bound.writes:
        async with services.db.connection() as connection:
            twins = await effects.of_conversation(connection, run, parsed.fingerprint)
        if why := _why_any_write_asks(run, bound, twins):
            gate = Gate(asks=why, ask=gate.ask)
    may_be_held = gate.asks is None and earlier_in_step is None and not tool.repeatable
    if twins and may_be_held and (repeat := await repeats.find(services, run, call, twins)):
        if not repeats.was_told(run, call, repeat):
            return repeat
        gate = Gate(asks=repeats.WHY)
    if gate.asks is None:
        return _allow(bound, ctx, parsed, gate.waived, finding.vouched)

    shown = await _preview(services, run, bound, call, ctx, parsed)
    if isinstance(shown, Refusal):
        return shown
    twice = any(earlier.fingerprint == parsed.fingerprint for _, earlier in earlier_in_step or ())
    warnings = review_warnings.repeats(run, twins, twice_in_step=twice)
    asked = _ask(bound, call, parsed, _terms(bound, gate.ask), gate.asks, shown, warnings)
    asked.content["unvouched"] = finding.unvouched
    return asked


def _why_any_write_asks(run: RunRow, bound: BoundTool, twins: Sequence[Entry]) -> str | None:
    """A reason to ask that no tool's author can waive. `twins` are the conversation's identical writes."""
    if run.forked_from:
        return f"This is a fork of {run.forked_from}, where every write asks."
    if stopped := run.progress.people.stopped_by_reviewer:
        return f"This run resumes {stopped}, which a reviewer stopped, so every write asks."
    if any(twin.outcome == "unknown" for twin in twins):
        shares_its_key = bound.tool.idempotent and lends_key(twins[-1], datetime.now(UTC))
        if not shares_its_key:
            return "Nobody knows whether the identical call has already happened."
    # One of the run's own was asked for in the same reply, as a step ends only once its writes are settled.
    if not bound.tool.repeatable and any(twin.outcome == "accepted" and twin.run_id != run.id for twin in twins):
        return "The identical call has been accepted, and has not finished."
    # The gateway joins a call that comes again. This one differs in its spelling, or comes from another goal.
    if run.gateway_caller and not bound.tool.repeatable:
        fresh = [twin for twin in twins if gateway.is_fresh(twin, datetime.now(UTC))]
        if any(twin.run_id != run.id for twin in fresh):
            return "The same caller has just made the identical write, in another call."
    return None


async def _by_policy(
    services: Services, run: RunRow, bound: BoundTool, call: Call, ctx: Context, parsed: Parsed
) -> Gate:
    gate = await _by_author(services, run, bound, call, ctx, parsed)
    if run.gateway_caller and gate.ask and gate.ask.user:
        # The caller's own key could confirm as the user, so staff are asked.
        return dataclasses.replace(gate, ask=dataclasses.replace(gate.ask, user=False))
    return gate


async def _by_author(
    services: Services, run: RunRow, bound: BoundTool, call: Call, ctx: Context, parsed: Parsed
) -> Gate:
    tool = bound.tool
    if not callable(tool.approval):
        return policy.gate(tool.effect, tool.outbound, tool.approval, call.taint)
    name = f"the approval rule of {tool.name}"
    ruled = await user_code.run(services, run.root_id, name, tool.approval, ctx, parsed.values, timeout=tool.timeout)
    if ruled.kind != "returned":
        return Gate(asks=f"The tool's approval rule failed. {ruled.message}")
    is_mode = isinstance(ruled.value, str) and ruled.value in get_args(ApprovalMode)
    if not (is_mode or isinstance(ruled.value, Ask)):
        return Gate(asks='The tool\'s approval rule returned something other than "auto", "always", "never" or an Ask.')
    return policy.gate(tool.effect, tool.outbound, cast(ApprovalMode | Ask, ruled.value), call.taint, by_rule=True)


async def recheck(services: Services, run: RunRow, bound: BoundTool, call: Call, review: Review) -> Judgement:
    """Judge an approved call at its turn. The approval holds only while everything is as the reviewer saw it."""
    arguments = approved_arguments(review, call)
    warnings = [warning for warning in review.warnings if not warning.startswith(_EDIT_DROPPED)]
    try:
        asked = await user_code.parse(services, run, bound, call.arguments)
    except ToolError as error:
        return Refusal("invalid_arguments", f"The arguments are not valid: {error}")
    ctx = await tool_context.context(services, run, bound)
    approved = asked
    try:
        if arguments is not call.arguments:
            approved = await user_code.parse(services, run, bound, arguments)
    except ToolError as error:
        comment = review.decision and review.decision.text
        dropped = f"{_EDIT_DROPPED} Its comment was: {comment}" if comment else _EDIT_DROPPED
        why = f"The reviewer's edit was not valid: {error}"
        terms = _terms_again(bound, await _by_policy(services, run, bound, call, ctx, asked), review)
        return _ask(bound, call, asked, terms, why, review.preview, [*warnings, dropped])

    before = await _preview(services, run, bound, call, ctx, asked)
    shown = before
    if arguments != call.arguments:
        shown = await _preview(services, run, bound, call, ctx, approved)
    if isinstance(shown, Refusal):
        return shown
    # An edit, a deploy or another write may have moved the call into a tier that needs other approvers.
    gate = await _by_policy(services, run, bound, call, ctx, approved)
    terms = _terms_again(bound, gate, review)
    if _default_changed(bound, asked, review):
        why = "A default changed after this call was approved."
    elif before != review.preview:
        why = "The preview changed after this call was approved."
    elif not Deciders.of_review(review).satisfy(terms.deciders) and (gate.ask or review.user):
        why = f"The call now needs other approvers than it had. {gate.asks}"
    else:
        return _allow(bound, ctx, approved)
    return _ask(bound, call, approved, terms, why, shown, warnings)


def _allow(
    bound: BoundTool, ctx: Context, parsed: Parsed, waived: str | None = None, vouched: Sequence[Vouched] = ()
) -> Allow:
    effects_seen = len(ctx.effects) if callable(bound.tool.approval) else None
    return Allow(parsed, waived, effects_seen, len(ctx.earlier_effects), vouched)


def _terms(bound: BoundTool, ask: Ask | None) -> ReviewTerms:
    ask = ask or Ask()
    deciders = Deciders.of_ask(ask, bound.tool.reviewers, bound.tool.four_eyes)
    return ReviewTerms(deciders, to_seconds(ask.timeout), to_seconds(ask.remind))


def _terms_again(bound: BoundTool, gate: Gate, review: Review) -> ReviewTerms:
    """The terms on which an approved call would ask again. Unless its rule names others, the same people decide."""
    if gate.ask or (review.user and gate.asks):
        return _terms(bound, gate.ask)
    same = (
        Ask(user=True)
        if review.user
        else Ask(group=bound.tool.reviewers or review.reviewers or None, count=review.count)
    )
    return _terms(bound, same)


def _default_changed(bound: BoundTool, asked: Parsed, review: Review) -> bool:
    """Whether a deploy has changed a default. One that is made anew for each call, such as the time, does not count."""
    schema = bound.tool.input_schema
    fixed = [
        name for name, shape in schema.get("properties", {}).items() if isinstance(shape, dict) and "default" in shape
    ]
    if any(name in asked.defaults and asked.defaults[name] != review.defaults.get(name) for name in fixed):
        return True
    return digest(nested_defaults(schema)) != digest(nested_defaults(review.input_schema))


def _ask(
    bound: BoundTool, call: Call, parsed: Parsed, terms: ReviewTerms, why: str, shown: str | None, warnings: list[str]
) -> NeedsReview:
    content = {
        "summary": clean(parsed.summary),
        "why": why,
        "tool": call.tool,
        "arguments": parsed.arguments,
        "defaults": parsed.defaults,
        "input_schema": bound.review_schema,
        "preview": shown,
        "reasoning": call.reasoning,
        "risk": bound.risk,
        "warnings": warnings,
    }
    return NeedsReview(content, parsed, terms)


async def _preview(
    services: Services, run: RunRow, bound: BoundTool, call: Call, ctx: Context, parsed: Parsed
) -> str | Refusal | None:
    if "preview" not in bound.hooks:
        return None
    name = f"the preview hook of {call.tool}"
    hook = bound.hooks["preview"]
    made = await user_code.run(services, run.root_id, name, hook, ctx, parsed.values, timeout=bound.tool.timeout)
    if made.kind == "tool_error":
        return Refusal("tool_error", made.message, tool_results.source_of(call, bound.tool.trusted))
    if made.kind != "returned":
        # Without the message, which may differ each time and would then ask again for ever.
        return f"The preview failed ({type(made.error).__name__ if made.error else 'timeout'})."
    text = (await user_code.rendered(made.value)).text
    if len(text) > _PREVIEW_CHARACTERS:
        return f"{text[:_PREVIEW_CHARACTERS]}\n[Cut here, out of {len(text):,} characters with hash {digest(text)}.]"
    return text


def retired(services: Services, call: Call) -> Refusal:
    runtime_tool = services.runtime_tools.of_call(call)
    why = runtime_tool and runtime_tool.why_retired(call)
    usual = f"Version {call.version} of {call.tool} is no longer deployed, so the call was not run."
    return Refusal("retired", why or usual)


def _anticipated(call: Call) -> Effect:
    """A write of the same step, as an approval rule sees it."""
    fields = {"run_id": call.run_id, "step": call.step, "tool": call.tool, "arguments": call.arguments}
    return Effect.model_validate({**fields, "id": "", "idempotency_key": "", "outcome": "pending"})
