"""Opens and finds a call's review, and says what that review approves."""

from typing import Any

from stead.core.calls import Call
from stead.core.records import Review, ReviewKind
from stead.engine.deployed_agent import DeployedAgent
from stead.engine.judgements import ReviewTerms
from stead.engine.services import Services
from stead.runs import reviewing
from stead.store import reviews
from stead.store.database import Connection
from stead.store.runs import RunTx


async def review_of(services: Services, connection: Connection, call: Call) -> Review | None:
    if call.review_id is None:
        return None
    review = (await reviews.get(connection, call.review_id)).review
    if call.is_part:
        return services.runtime_tools.owner_of_parts.review_of_part(review, call)
    return review


async def open_on_terms(
    tx: RunTx, deployed: DeployedAgent, kind: ReviewKind, terms: ReviewTerms, content: dict[str, Any]
) -> Review:
    seconds = terms.timeout or deployed.review_seconds
    opened = await reviewing.open_review(tx, kind, seconds, remind=terms.remind, **vars(terms.deciders), **content)
    return opened.review


def arguments_to_run(review: Review | None, call: Call) -> dict[str, Any]:
    """Those that were approved, if the call has a review."""
    return approved_arguments(review, call) if review else call.arguments


def approved_arguments(review: Review, call: Call) -> dict[str, Any]:
    """What a person approved for this call. Raises unless the stored review is an approval of exactly this call."""
    decision = review.decision
    same_call = (review.run_id, review.tool, review.arguments) == (call.run_id, call.tool, call.arguments)
    if not (same_call and review.kind == "call" and decision and decision.verdict == "approve"):
        raise AssertionError(f"Review {review.id} does not approve this call.")
    if decision.arguments is None:
        return call.arguments
    return decision.arguments
