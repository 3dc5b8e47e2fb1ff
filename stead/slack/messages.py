"""Writes a review as Slack messages. No I/O.

Only Stead's own words go where Slack reads markup. Everyone else's go in `plain_text`.
"""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from stead.core.policy import VERDICTS
from stead.core.records import Review
from stead.core.redact import redact
from stead.core.text import clip
from stead.slack.details import details, is_edited_in_deciding
from stead.store.slack_messages import Kind
from stead.webhooks.formats import SLACK_TITLES, console_link, slack_link, slack_text

Block = dict[str, Any]

_OUTCOMES = {
    "approve": "Approved",
    "reject": "Rejected",
    "answer": "Answered",
    "happened": "The write happened",
    "not_happened": "The write did not happen",
    "expired": "Expired before anyone decided",
    "withdrawn": "Withdrawn, because its run stopped",
}
_SIDE_TEXT = 500


@dataclass(frozen=True)
class Subject:
    """A review, and what its message says about its run."""

    review: Review
    agent: str
    business_id: str | None
    erased: bool


def marker(review_id: str, kind: Kind) -> str:
    """The id of a message's first block, by which it can be found in its channel."""
    return f"{review_id}:{kind}"


def takes_presses(review: Review) -> bool:
    return "approve" in VERDICTS[review.kind] and details(review) is not None


def card(subject: Subject, public_url: str, *, link_only: bool = False) -> dict[str, Any]:
    """The review as it is now. It has buttons only while it is open, and only if it is shown in full."""
    review = subject.review
    title = _title(review)
    blocks: list[Block] = [{"type": "header", "block_id": marker(review.id, "card"), "text": slack_text(title)}]
    shown = None if subject.erased or link_only else details(review)
    if subject.erased:
        texts = ["This run's content has been erased."]
    elif shown is None:
        texts = ["This review cannot be shown here in full. Open it in Stead."]
    else:
        texts = [*_introduction(review), *shown]
    if decided_by := _decided_by(review):
        texts.append(decided_by)
    blocks += [{"type": "section", "text": slack_text(text)} for text in texts]
    blocks.append({"type": "context", "elements": _facts(subject)})
    if review.status == "open" and shown is not None and "approve" in VERDICTS[review.kind]:
        buttons = [_button(review, "approve", "primary"), _button(review, "reject", "danger")]
        blocks.append({"type": "actions", "elements": buttons})
    blocks.append(slack_link(console_link(public_url, {"review_id": review.id})))
    return {"text": title, "blocks": blocks}


def reminder(review: Review, public_url: str) -> dict[str, Any]:
    """A reply to the card. It holds none of the run's content, so it never has to change."""
    title = f"Reminder: {SLACK_TITLES[review.kind]}"
    text = f"{title}."
    if review.escalated_to:
        text += f" The group {review.escalated_to} may now decide too."
    blocks = [
        {"type": "section", "block_id": marker(review.id, "reminder"), "text": slack_text(text)},
        slack_link(console_link(public_url, {"review_id": review.id})),
    ]
    return {"text": title, "blocks": blocks}


def notice(title: str, why: str) -> dict[str, Any]:
    """What one presser is told. `title` must be Stead's own words."""
    return {"text": title, "blocks": [{"type": "section", "text": slack_text(f"{title} {why}")}]}


def _title(review: Review) -> str:
    if review.status == "open":
        return SLACK_TITLES[review.kind]
    return _OUTCOMES[review.decision.verdict if review.decision else review.status]


def _introduction(review: Review) -> list[str]:
    lines = {"Why: ": review.why, "Risk: ": review.risk}
    texts = [label + _side_text(text) for label, text in lines.items() if text]
    if review.summary.strip() and not is_edited_in_deciding(review):
        texts.insert(0, _side_text(review.summary))
    return texts


def _side_text(text: str) -> str:
    return clip(redact(text[: _SIDE_TEXT * 4]), _SIDE_TEXT)


def _decided_by(review: Review) -> str | None:
    approvers = ", ".join(approval.by or "a signal" for approval in review.approvals)
    decision = review.decision
    if decision is None:
        return f"Approved so far by {approvers}." if approvers else None
    if review.user and not (decision.key_id or "").startswith("person_"):
        return "Decided outside Slack. Stead has who did."  # The name may be the end user's.
    if decision.verdict == "approve":
        return f"Approved by {approvers}."
    if decision.via == "late_result":
        return "Settled by a late result."
    return f"Decided by {decision.by or 'a signal'}."


def _facts(subject: Subject) -> list[Block]:
    review = subject.review
    facts = {"Agent": subject.agent, "Tool": review.tool, "Group": review.reviewers}
    facts["Escalated to"] = review.escalated_to
    if subject.business_id and not subject.erased:
        facts["Business id"] = redact(subject.business_id)
    if review.status == "open":
        if review.count > 1:
            facts["Approvals"] = f"{len(review.approvals)} of {review.count}"
        facts["Expires"] = _moment(review.expires_at)
    elif review.decision:
        facts["Decided"] = _moment(review.decision.at)
    return [slack_text(f"{name}: {fact}") for name, fact in facts.items() if fact]


def _moment(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def _button(review: Review, verdict: str, style: str) -> Block:
    """The value names the revision of the arguments that are shown above it."""
    value = f"{review.id}:{review.revision}"
    return {"type": "button", "action_id": verdict, "value": value, "style": style, "text": slack_text(verdict.title())}
