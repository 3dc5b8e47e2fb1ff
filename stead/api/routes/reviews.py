"""Reviews."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from stead.api.backend import Back, Cursor, IdempotencyKey, Limit, Page, Who, position
from stead.api.bodies import Exact
from stead.api.listing import During, Numbered, TenantFilter, read_page
from stead.api.routing import Route
from stead.core.records import Review, ReviewKind, ReviewStatus, Ruling
from stead.runs import deciding, inbox
from stead.store import reviews

router = APIRouter(prefix="/v1/reviews", tags=["reviews"], route_class=Route)


@router.get("", response_model=Page[Review])
async def list_reviews(
    back: Back,
    who: Who,
    tenant: TenantFilter,
    during: During,
    status: ReviewStatus | None = None,
    kind: ReviewKind | None = None,
    run_id: str | None = None,
    mine: Annotated[bool, Query(description="Only open reviews that you may decide, and have not approved.")] = False,
    cursor: Cursor = None,
    limit: Limit = 100,
) -> Response:
    """Oldest first."""
    who.require("submit", "review")

    async def fetch(after: int, count: int) -> Numbered:
        async with back.db.connection() as connection:
            if not mine:
                found = await reviews.search(
                    connection,
                    after,
                    count,
                    run_id,
                    during,
                    who.agents,
                    who.only_calls_of,
                    tenant=tenant,
                    status=status,
                    kind=kind,
                )
            elif status in (None, "open"):
                found = await inbox.waiting_for(connection, who, after, count, run_id, during, tenant=tenant, kind=kind)
            else:
                found = []
        return [(stored.seq, stored.review) for stored in found]

    return await read_page(fetch, position(cursor, 0), limit)


@router.get("/{review_id}")
async def get_review(review_id: str, back: Back, who: Who) -> Review:
    who.require("submit", "review")
    async with back.db.connection() as connection:
        return (await reviews.get(connection, review_id, who.scope)).review


@router.post("/{review_id}/decision")
async def decide_review(
    review_id: str, body: Exact[Ruling], back: Back, who: Who, idempotency_key: IdempotencyKey = None
) -> Review:
    """Decide a review. It holds whether or not a worker is up. The review stays open while more must approve.

    409 when it is already settled or expired, or has been edited since `revision`.
    """
    review = await get_review(review_id, back, who)
    return await deciding.decide_through_api(back.db, back.temporal, who, review, body, idempotency_key)
