"""Finds the open reviews that are one principal's to decide."""

from stead.core.errors import Forbidden
from stead.core.policy import Caller, check_decider
from stead.core.records import Review
from stead.store import reviews, runs
from stead.store.database import Connection
from stead.store.reviews import Stored
from stead.store.time_range import TimeRange

_BATCH = 64


async def waiting_for(
    connection: Connection,
    caller: Caller,
    after: int,
    limit: int,
    run_id: str | None,
    during: TimeRange,
    **filters: str | None,
) -> list[Stored]:
    """As `reviews.search`. Who may decide is sealed with a review's content, so SQL cannot do the filtering."""
    found: list[Stored] = []
    while len(found) < limit:
        batch = await reviews.search(
            connection, after, _BATCH, run_id, during, caller.agents, caller.only_calls_of, status="open", **filters
        )
        found += [stored for stored in batch if await _waits_for(connection, stored.review, caller)]
        if len(batch) < _BATCH:
            break
        after = batch[-1].seq
    return found[:limit]


async def _waits_for(connection: Connection, review: Review, caller: Caller) -> bool:
    if any(approval.key_id == caller.key_id for approval in review.approvals):
        return False
    return await obstacle(connection, review, caller) is None


async def obstacle(connection: Connection, review: Review, caller: Caller) -> str | None:
    """Why the caller may not decide a review, or None if they may."""
    user = None
    speakers = []
    if review.four_eyes or review.user:
        run = await runs.get(connection, review.run_id)
        user = run.user
        speakers = run.progress.people.speakers
    try:
        check_decider(review, None, caller, user=user, keys=speakers)
    except Forbidden as refusal:
        return str(refusal)
    return None
