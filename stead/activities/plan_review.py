"""Shows a plan to a person once. Their approval covers the steps whose arguments are literal."""

from typing import Any

from stead.activities.served import Served
from stead.core import policy
from stead.core.records import PlanStep
from stead.core.text import clean, dumps, signature
from stead.store import reviews
from stead.store.calls import CALLS, Call
from stead.store.runs import RunTx
from stead.tools.callee import Callee
from stead.tools.tool import AnyTool


async def open_if_gated(
    tx: RunTx, served: Served, proposal: Call, steps: list[Call], asks: dict[int, dict[str, Any]], marked: list[str]
) -> None:
    """`asks` holds, by call index, what the review of each gated literal step would have shown."""
    tools = {step.index: callee.tool for step in steps if (callee := served.find(step.tool, step.version))}
    if not asks and not any(step.needs and _gated(tools.get(step.index), step) for step in steps):
        return
    # One review has one set of deciders. A step that wants another set asks on its own.
    deciders = next((who for ask in asks.values() if any(who := (ask["reviewers"], ask["four_eyes"]))), (None, False))
    covered = {i: ask for i, ask in asks.items() if (ask["reviewers"], ask["four_eyes"]) in (deciders, (None, False))}
    shown = [
        PlanStep(
            covered=True,
            **{name: covered[step.index][name] for name in ("summary", "defaults", "preview", "risk", "why")},
        )
        if step.index in covered
        else PlanStep(
            summary=clean(signature(step.tool, step.arguments, 400)),
            why="It is judged when its turn comes, and may ask then." if step.needs or step.index in asks else None,
        )
        for step in steps
    ]
    opened = await reviews.open_review(
        tx,
        "plan",
        served.review_seconds,
        summary=f"A plan of {len(steps)} steps" + "".join(f"; {step.summary}" for step in shown if step.covered)[:2000],
        why=" ".join(dict.fromkeys(ask["why"] for ask in covered.values())) or "The plan holds gated steps.",
        arguments=proposal.arguments,
        input_schema=_editable(steps, tools),
        steps=shown,
        preview="\n".join(_line(number, step) for number, step in enumerate(shown, start=1)),
        reasoning=proposal.reasoning,
        risk=" ".join(dict.fromkeys(ask["risk"] for ask in covered.values())) or None,
        warnings=[warning for ask in covered.values() for warning in ask["warnings"]],
        taint=proposal.taint,
        untrusted_arguments=marked,
        reviewers=deciders[0],
        four_eyes=deciders[1],
    )
    tx.run.progress.review_id = opened.review.id
    for call in (proposal, *(step for step in steps if step.index in covered)):
        call.review_id = opened.review.id
        await CALLS.update(tx.connection, call)


def _gated(tool: AnyTool | None, step: Call) -> bool:
    if tool is None or callable(tool.approval):
        return False
    return policy.gate(tool.effect, tool.outbound, tool.approval, step.taint).asks is not None


def _line(number: int, step: PlanStep) -> str:
    note = " [you approve this]" if step.covered else " [may ask later]" if step.why else ""
    defaults = [f"With the defaults {dumps(step.defaults)}"] if step.defaults else []
    return "\n    ".join([f"{number}. {step.summary}{note}", *defaults, *(step.preview or "").splitlines()])


def _editable(steps: list[Call], tools: dict[int, AnyTool]) -> dict[str, Any]:
    """An edit may change literal arguments, and nothing else."""

    def closed(**properties: Any) -> dict[str, Any]:
        return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}

    def arguments(step: Call) -> dict[str, Any]:
        if step.needs or step.index not in tools:
            return {"const": step.arguments}
        # The id keeps the references inside each tool's schema pointing into that schema.
        return {**Callee(tools[step.index]).review_schema, "$id": f"urn:step:{step.plan_step}"}

    items = [closed(tool={"const": step.tool}, arguments=arguments(step)) for step in steps]
    return closed(steps={"type": "array", "prefixItems": items, "items": False, "minItems": len(items)})
