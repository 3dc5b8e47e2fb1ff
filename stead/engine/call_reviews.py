"""Finds a call's review, and what that review approves."""

from typing import Any

from stead.core.calls import Call
from stead.core.records import Review
from stead.engine.services import Services
from stead.store import reviews
from stead.store.database import Connection


async def review_of(services: Services, connection: Connection, call: Call) -> Review | None:
    if call.review_id is None:
        return None
    review = (await reviews.get(connection, call.review_id)).review
    if call.is_part:
        return services.runtime_tools.owner_of_parts.review_of_part(review, call)
    return review


def approved_arguments(review: Review, call: Call) -> dict[str, Any]:
    """What a person approved for this call. Raises unless the stored review is an approval of exactly this call."""
    decision = review.decision
    same_call = (review.run_id, review.tool, review.arguments) == (call.run_id, call.tool, call.arguments)
    if not (same_call and review.kind == "call" and decision and decision.verdict == "approve"):
        raise AssertionError(f"Review {review.id} does not approve this call.")
    if decision.arguments is None:
        return call.arguments
    return decision.arguments
