"""Shows a plan to a person once. Their approval covers the steps whose arguments are literal."""

from collections.abc import Iterable, Sequence
from typing import Any

from stead.core import policy
from stead.core.ask import Deciders
from stead.core.calls import Call
from stead.core.quorum import plan_summary
from stead.core.records import PlanStep, Review, UnvouchedValue
from stead.core.text import clean, dumps, signature
from stead.engine.call_reviews import open_on_terms
from stead.engine.deployed_agent import DeployedAgent
from stead.engine.judgements import NeedsReview, ReviewTerms
from stead.store.runs import RunTx
from stead.tools.bound_tool import BoundTool


async def open_if_gated(
    tx: RunTx,
    deployed: DeployedAgent,
    proposal: Call,
    steps: Sequence[Call],
    asks: dict[int, NeedsReview],
    untrusted_arguments: list[str],
) -> None:
    """Open the plan's review if any step asks staff. `asks` has, by call index, each gated step that is literal.

    A step that the user confirms always asks on its own, since the user is not shown the rest of the plan.
    """
    tools = {step.index: bound for step in steps if (bound := deployed.find(step.tool, step.version))}
    for_staff = {index: ask for index, ask in asks.items() if not ask.terms.deciders.user}
    if not for_staff and not any(step.needs and _will_ask_staff(tools.get(step.index), step) for step in steps):
        return
    # One review has one set of deciders. A step for which they will not do asks on its own.
    strictest = _strictest([ask.terms for ask in for_staff.values()])
    covered = {index: ask for index, ask in for_staff.items() if _covers(strictest, ask.terms)}
    shown = [_shown(step, covered.get(step.index), may_ask=bool(step.needs) or step.index in asks) for step in steps]
    contents = [ask.content for ask in covered.values()]
    content = {
        "summary": plan_summary(shown),
        "why": _once_each(each["why"] for each in contents) or "The plan holds gated steps.",
        "arguments": proposal.arguments,
        "input_schema": _schema_of_edits(steps, tools),
        "steps": shown,
        "preview": "\n".join(_as_lines(number, step) for number, step in enumerate(shown, start=1)),
        "reasoning": proposal.reasoning,
        "risk": _once_each(each["risk"] for each in contents) or None,
        "warnings": [warning for each in contents for warning in each["warnings"]],
        "taint": proposal.taint,
        "untrusted_arguments": untrusted_arguments,
        "unvouched": [
            value for step in steps if step.index in covered for value in _unvouched(step, covered[step.index])
        ],
    }
    timeouts = [ask.terms.timeout or deployed.review_seconds for ask in covered.values()]
    reminders = [ask.terms.remind for ask in covered.values() if ask.terms.remind]
    terms = ReviewTerms(
        strictest.deciders, min(timeouts, default=None), strictest.remind or min(reminders, default=None)
    )
    review = await open_on_terms(tx, deployed, "plan", terms, content)
    tx.run.progress.review_id = review.id
    for call in (proposal, *(step for step in steps if step.index in covered)):
        call.review_id = review.id


def for_step(review: Review, step: Call) -> Review:
    """The part of a plan's review that covers one step, as a review of that call. Any other review is left as it is."""
    assert step.plan_step
    place = step.plan_step - 1
    if review.kind != "plan" or not review.steps[place].covered:
        return review
    assert review.arguments and review.input_schema
    decision = review.decision
    if decision:
        edited = decision.arguments and decision.arguments["steps"][place]["arguments"]
        decision = decision.model_copy(update={"arguments": edited, "text": None})
    own = {
        "kind": "call",
        "tool": review.arguments["steps"][place]["tool"],
        "arguments": review.arguments["steps"][place]["arguments"],
        "preview": review.steps[place].preview,
        "defaults": review.steps[place].defaults,
        "input_schema": review.input_schema["properties"]["steps"]["prefixItems"][place]["properties"]["arguments"],
        "decision": decision,
    }
    return review.model_copy(update=own)


def _strictest(wanted: Sequence[ReviewTerms]) -> ReviewTerms:
    """The first step's terms, or those of a later one that would do for it too."""
    chosen = ReviewTerms(Deciders())
    for terms in wanted:
        if _covers(terms, chosen) and not _covers(chosen, terms):
            chosen = terms
    return chosen


def _covers(plan: ReviewTerms, step: ReviewTerms) -> bool:
    """Whether a review on the plan's terms lets nobody approve the step who could not on its own, or any sooner."""
    escalates_sooner = plan.deciders.escalate_to and (plan.remind or 0) < (step.remind or 0)
    return plan.deciders.satisfy(step.deciders) and not escalates_sooner


def _unvouched(step: Call, ask: NeedsReview) -> list[UnvouchedValue]:
    """A step's unvouched values, with their paths in the plan."""
    assert step.plan_step
    place = f"steps[{step.plan_step - 1}].arguments"
    return [UnvouchedValue(path=f"{place}.{each.path}", value=each.value) for each in ask.content["unvouched"]]


def _once_each(sentences: Iterable[str]) -> str:
    return " ".join(dict.fromkeys(sentences))


def _will_ask_staff(bound: BoundTool | None, step: Call) -> bool:
    """Whether a step is sure to ask staff, whatever its arguments turn out to be."""
    if bound is None or callable(bound.tool.approval):
        return False
    gate = policy.gate(bound.tool.effect, bound.tool.outbound, bound.tool.approval, step.taint)
    if bound.tool.targets and gate.for_taint_alone:
        return False
    return gate.asks is not None and not (gate.ask and gate.ask.user)


def _shown(step: Call, covered: NeedsReview | None, *, may_ask: bool) -> PlanStep:
    if covered:
        shown = {name: covered.content[name] for name in ("summary", "defaults", "preview", "risk", "why")}
        deciders = covered.terms.deciders
        return PlanStep(covered=True, reviewers=deciders.reviewers, count=deciders.count, **shown)
    why = "It is judged when its turn comes, and may ask then." if may_ask else None
    return PlanStep(summary=clean(signature(step.tool, step.arguments, 400)), why=why)


def _as_lines(number: int, step: PlanStep) -> str:
    heading = f"{number}. {step.summary}"
    if step.covered:
        heading += " [you approve this]"
    elif step.why:
        heading += " [may ask later]"
    lines = [heading]
    if step.defaults:
        lines.append(f"With the defaults {dumps(step.defaults)}")
    return "\n    ".join([*lines, *(step.preview or "").splitlines()])


def _schema_of_edits(steps: Sequence[Call], tools: dict[int, BoundTool]) -> dict[str, Any]:
    """The schema by which an edit may change literal arguments, and nothing else."""

    def closed(**properties: Any) -> dict[str, Any]:
        return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}

    def arguments(step: Call) -> dict[str, Any]:
        if step.needs or step.index not in tools:
            return {"const": step.arguments}
        # The id keeps the references inside each tool's schema pointing into that schema.
        return {**tools[step.index].review_schema, "$id": f"urn:step:{step.plan_step}"}

    items = [closed(tool={"const": step.tool}, arguments=arguments(step)) for step in steps]
    return closed(steps={"type": "array", "prefixItems": items, "items": False, "minItems": len(items)})
