"""Opens and closes reviews, and tells the run's trace, its ancestors and its webhooks."""

from datetime import timedelta
from typing import Any

from stead.core import events
from stead.core.records import Approval, Decision, Review, ReviewKind
from stead.runs.waiting import announce
from stead.store import reviews
from stead.store.reviews import OUTCOME_LIFETIME, Stored
from stead.store.runs import RunTx
from stead.store.table import new_id
from stead.store.webhooks import EventType


async def open_review(
    tx: RunTx,
    kind: ReviewKind,
    seconds: float,
    *,
    effect_id: str | None = None,
    remind: float | None = None,
    **content: Any,
) -> Stored:
    """Open a review that the run waits for, for so many seconds. `content` has the other fields of `Review`."""
    wait_until = tx.now + timedelta(seconds=seconds)
    expires_at = wait_until
    if kind == "outcome":
        expires_at += OUTCOME_LIFETIME
    if remind is not None and remind < seconds:
        content["remind_at"] = tx.now + timedelta(seconds=remind)
    review = Review(id=new_id("rev"), run_id=tx.run.id, kind=kind, created_at=tx.now, expires_at=expires_at, **content)
    stored = await reviews.insert(tx.connection, tx.run.tenant, review, wait_until, effect_id)
    await announce(tx, events.ReviewOpened(review_id=review.id, kind=kind, summary=review.summary, why=review.why))
    _notify(tx, "review.opened", review)
    if kind == "question" and not review.staff:
        await announce(tx, events.MessageSent(role="assistant", text=review.summary, review_id=review.id))
    return stored


async def settle(tx: RunTx, review_id: str, decision: Decision) -> bool:
    """Record a decision. False when the review was already settled or its time is up."""
    # An ended run has no workflow to tell.
    if not await reviews.mark_decided(tx.connection, review_id, decision, delivered=tx.run.ended_at is not None):
        return False
    await announce(tx, events.ReviewDecided(review_id=review_id, **decision.model_dump(mode="json", exclude={"at"})))
    return True


async def announce_approval(tx: RunTx, review: Review, approval: Approval) -> None:
    """Tell of an approval that leaves its review open. `review` has it already."""
    said = approval.model_dump(mode="json", exclude={"at"})
    await announce(
        tx, events.ReviewApproved(review_id=review.id, approvals=len(review.approvals), count=review.count, **said)
    )


async def remind(tx: RunTx, review: Review) -> None:
    """Send the reminder, and let the group `escalate_to` decide from now on."""
    await reviews.mark_reminded(tx.connection, review.id, tx.now)
    await announce(tx, events.ReviewReminded(review_id=review.id, escalate_to=review.escalate_to))
    _notify(tx, "review.reminder", review)


async def expire(tx: RunTx, review_id: str) -> None:
    for review in await reviews.mark_expired(tx.connection, review_id):
        await _announce_closed(tx, review)


async def withdraw_all(tx: RunTx) -> None:
    """Close what waits for an answer that a stopped run no longer needs."""
    for review in await reviews.close_open(tx.connection, tx.run.id):
        await _announce_closed(tx, review)


async def withdraw(tx: RunTx, review_id: str) -> None:
    for review in await reviews.close_open(tx.connection, tx.run.id, review_id):
        await _announce_closed(tx, review)


async def _announce_closed(tx: RunTx, review: Review) -> None:
    if review.status == "expired":
        await announce(tx, events.ReviewExpired(review_id=review.id))
        _notify(tx, "review.expired", review)
    else:
        await announce(tx, events.ReviewWithdrawn(review_id=review.id))


def _notify(tx: RunTx, type: EventType, review: Review) -> None:
    names = review.model_dump(
        mode="json", include={"kind", "tool", "reviewers", "count", "user", "escalate_to", "expires_at"}
    )
    names["approvals"] = len(review.approvals)
    free_text = {"summary": review.summary, "why": review.why, "risk": review.risk}
    tx.notify(type, {"review_id": review.id, **names}, free_text)
