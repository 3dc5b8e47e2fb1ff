"""Counts approvals towards a review that needs several, and shows it as edited meanwhile."""

from collections.abc import Sequence
from typing import Any

from stead.core.errors import Conflict
from stead.core.records import Approval, Decision, PlanStep, Review
from stead.core.text import clean, digest, signature


def is_edit(review: Review, arguments: dict[str, Any] | None) -> bool:
    # By digest, since Python takes True for 1.
    return arguments is not None and digest(arguments) != digest(review.arguments)


def approval_of(review: Review, decision: Decision, revision_seen: int | None) -> Approval | None:
    """The approval that a decision adds to an open review. None when its principal has approved these arguments."""
    if revision_seen not in (None, review.revision):
        raise Conflict("The arguments are no longer those that you saw. Read the review again, and then decide.")
    approval = Approval.model_validate(decision, from_attributes=True)
    if review.count == 1:
        return approval
    if is_edit(review, decision.arguments):
        return approval.model_copy(update={"revision": review.revision + 1})
    if any(earlier.key_id == decision.key_id for earlier in review.approvals):
        return None
    return approval.model_copy(update={"revision": review.revision, "arguments": None})


def counted(approvals: Sequence[Approval]) -> list[Approval]:
    """Those of a review's approvals, oldest first, that no edit has outdated."""
    return [approval for approval in approvals if approval.revision == approvals[-1].revision]


def edit_of(approvals: Sequence[Approval]) -> dict[str, Any] | None:
    """The edited arguments that the approvals of one revision are for. An edit is the first of its revision."""
    return approvals[0].arguments


def with_approvals(review: Review, approvals: Sequence[Approval]) -> Review:
    """Give a review those of its approvals that count. An open one shows the latest edit in place of the original."""
    current = counted(approvals)
    changes: dict[str, Any] = {"revision": approvals[-1].revision, "approvals": current}
    edit = edit_of(current)
    if review.status == "open" and edit is not None and is_edit(review, edit):
        changes |= _as_edited(review, edit, current[0].by)
    return review.model_copy(update=changes)


def _as_edited(review: Review, edit: dict[str, Any], editor: str | None) -> dict[str, Any]:
    """What replaces the summary and the preview. The tool's code made those, from other arguments."""
    assert review.arguments is not None
    changes: dict[str, Any] = {"arguments": edit, "preview": None}
    if review.kind == "plan":
        planned = zip(review.steps, review.arguments["steps"], edit["steps"], strict=True)
        steps = [_step_as_edited(step, before, after) for step, before, after in planned]
        changes |= {"steps": steps, "summary": plan_summary(steps)}
        asked = review.summary
    else:
        assert review.tool
        changes["summary"] = clean(signature(review.tool, edit, 400))
        changes["defaults"] = {name: value for name, value in review.defaults.items() if name not in edit}
        asked = clean(signature(review.tool, review.arguments, 400))
    changes["warnings"] = [f"{editor} edited the arguments. The agent had asked for: {asked}", *review.warnings]
    return changes


def _step_as_edited(step: PlanStep, before: dict[str, Any], after: dict[str, Any]) -> PlanStep:
    if digest(before) == digest(after):
        return step
    summary = clean(signature(after["tool"], after["arguments"], 400))
    return step.model_copy(update={"summary": summary, "preview": None})


def plan_summary(steps: Sequence[PlanStep]) -> str:
    return f"A plan of {len(steps)} steps" + "".join(f"; {step.summary}" for step in steps if step.covered)[:2000]
