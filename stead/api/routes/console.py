"""What the console asks so that it offers only what can work, and says what came of it. These routes may change."""

from fastapi import APIRouter
from pydantic import BaseModel

from stead.api.backend import Back, Who
from stead.api.routing import Route
from stead.core.records import Outcome
from stead.runs import inbox, undoing
from stead.store import calls, effects, reviews, runs

router = APIRouter(prefix="/v1/console", include_in_schema=False, route_class=Route)


class ApprovedCall(BaseModel):
    tool: str
    outcome: Outcome | None
    """The ledger's, for a write. None for a call that has not begun, and for a write that never did."""


class ReviewStanding(BaseModel):
    review_id: str
    obstacle: str | None = None
    """Why the caller may not decide it."""
    calls: list[ApprovedCall] = []
    """The calls that it covers. One that has been sent to another review is not among them."""
    settled: bool = False
    """Nothing more will happen to those calls, short of a person's doing."""


class Undoable(BaseModel):
    run_id: str
    effect_ids: list[str]
    """The writes that an undo by the caller would try to reverse."""


@router.get("/reviews/{review_id}")
async def get_review_standing(review_id: str, back: Back, who: Who) -> ReviewStanding:
    who.require("submit", "review")
    async with back.db.connection() as connection:
        review = (await reviews.get(connection, review_id, who.scope)).review
        if review.status == "open":
            return ReviewStanding(review_id=review.id, obstacle=await inbox.obstacle(connection, review, who))
        run = await runs.get(connection, review.run_id)
        standing = ReviewStanding(review_id=review.id, settled=True)
        for call in await calls.under_review(connection, review.run_id, review.id):
            if review.kind == "plan" and call.plan_step is None:
                continue
            outcome: Outcome | None = None
            if call.effect_id:
                outcome = await effects.outcome_of(connection, call.effect_id)
            elif call.result is not None and not call.error:
                outcome = "done"
            elif call.began_at:
                outcome = "failed" if call.error else "pending"
            is_due = call.result is None and not run.ended_at
            if is_due or outcome in ("pending", "accepted", "unknown"):
                standing.settled = False
            standing.calls.append(ApprovedCall(tool=call.tool, outcome=outcome))
    return standing


@router.get("/runs/{run_id}/undoable")
async def get_undoable(run_id: str, back: Back, who: Who) -> Undoable:
    who.require("review")
    async with back.db.connection() as connection:
        run = await runs.get(connection, run_id, who.scope)
        return Undoable(run_id=run.id, effect_ids=await undoing.undoable(connection, run, who))
