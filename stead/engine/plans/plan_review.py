"""Shows a plan to a person once. Their approval covers the steps whose arguments are literal."""

from collections.abc import Iterable, Sequence
from typing import Any

from stead.core import policy
from stead.core.calls import Call
from stead.core.records import PlanStep, Review
from stead.core.text import clean, dumps, signature
from stead.engine.deployed_agent import DeployedAgent
from stead.runs import reviewing
from stead.store.runs import RunTx
from stead.tools.bound_tool import BoundTool

Content = dict[str, Any]
"""What the review of one step would have shown."""
Deciders = tuple[str | None, bool]
"""A review's `reviewers` and `four_eyes`."""

_ANYONE: Deciders = (None, False)


async def open_if_gated(
    tx: RunTx,
    deployed: DeployedAgent,
    proposal: Call,
    steps: Sequence[Call],
    asks: dict[int, Content],
    untrusted_arguments: list[str],
) -> None:
    """Open the plan's review if any step is gated. `asks` has, by call index, each gated step that is literal."""
    tools = {step.index: bound for step in steps if (bound := deployed.find(step.tool, step.version))}
    if not asks and not any(step.needs and _will_ask(tools.get(step.index), step) for step in steps):
        return
    # One review has one set of deciders. A step that wants another set asks on its own.
    deciders = next((_deciders(ask) for ask in asks.values() if _deciders(ask) != _ANYONE), _ANYONE)
    covered = {index: ask for index, ask in asks.items() if _deciders(ask) in (deciders, _ANYONE)}
    shown = [_shown(step, covered.get(step.index), may_ask=bool(step.needs) or step.index in asks) for step in steps]
    reviewers, four_eyes = deciders
    opened = await reviewing.open_review(
        tx,
        "plan",
        deployed.review_seconds,
        summary=f"A plan of {len(steps)} steps" + "".join(f"; {step.summary}" for step in shown if step.covered)[:2000],
        why=_once_each(ask["why"] for ask in covered.values()) or "The plan holds gated steps.",
        arguments=proposal.arguments,
        input_schema=_schema_of_edits(steps, tools),
        steps=shown,
        preview="\n".join(_as_lines(number, step) for number, step in enumerate(shown, start=1)),
        reasoning=proposal.reasoning,
        risk=_once_each(ask["risk"] for ask in covered.values()) or None,
        warnings=[warning for ask in covered.values() for warning in ask["warnings"]],
        taint=proposal.taint,
        untrusted_arguments=untrusted_arguments,
        reviewers=reviewers,
        four_eyes=four_eyes,
    )
    tx.run.progress.review_id = opened.review.id
    for call in (proposal, *(step for step in steps if step.index in covered)):
        call.review_id = opened.review.id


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


def _deciders(ask: Content) -> Deciders:
    return ask["reviewers"] or None, ask["four_eyes"]


def _once_each(sentences: Iterable[str]) -> str:
    return " ".join(dict.fromkeys(sentences))


def _will_ask(bound: BoundTool | None, step: Call) -> bool:
    """Whether a step is sure to ask, whatever its arguments turn out to be."""
    if bound is None or callable(bound.tool.approval):
        return False
    return policy.gate(bound.tool.effect, bound.tool.outbound, bound.tool.approval, step.taint).asks is not None


def _shown(step: Call, covered: Content | None, *, may_ask: bool) -> PlanStep:
    if covered:
        return PlanStep(
            covered=True, **{name: covered[name] for name in ("summary", "defaults", "preview", "risk", "why")}
        )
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
