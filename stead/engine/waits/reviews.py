"""A review as a wait."""

from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from stead.core.errors import Forbidden, Invalid, NotFound, RecordBehind
from stead.core.policy import is_restricted
from stead.core.protocol import ReviewRef, ReviewReport, Wait
from stead.core.records import Ending, Review, Ruling
from stead.core.redact import preview
from stead.core.schema import explain
from stead.engine.waits.kind import Unheard
from stead.runs import deciding, reviewing
from stead.runs.stopping import stop_run, stop_undecided
from stead.store import reviews, runs, upkeep
from stead.store.database import Connection, Database
from stead.store.runs import RunTx


@dataclass(frozen=True)
class ReviewWaits:
    db: Database
    api_decisions_only: bool

    def owns(self, wait_id: str) -> bool:
        return wait_id.startswith("rev_")

    async def pending(self, connection: Connection, wait_id: str) -> Wait | None:
        stored = await reviews.get(connection, wait_id)
        review = stored.review
        if review.decision:
            return None
        api_only = self.api_decisions_only or is_restricted(review)
        wait = Wait(review.id, review.kind, preview(review.summary), stored.wait_until.timestamp(), api_only)
        if review.remind_at and not review.reminded_at:
            wait.remind_at = review.remind_at.timestamp()
        return wait

    async def status(self, tx: RunTx, wait_id: str) -> str:
        return (await _review_of_run(tx, wait_id)).status

    async def check_signal(self, wait_id: str, payload: dict[str, Any]) -> str | None:
        if "arguments" not in payload:
            return None
        async with self.db.connection() as connection:
            stored = await reviews.get(connection, wait_id)
        return await deciding.check_edit(stored.review, payload["arguments"])

    async def take_signal(self, tx: RunTx, wait_id: str, payload: dict[str, Any], checked: str | None) -> str:
        """Decide a review by a raw signal. The API's own signal only repeats the verdict that is on record."""
        review = await _review_of_run(tx, wait_id)
        if review.decision and payload == {"verdict": review.decision.verdict}:
            return review.status
        if self.api_decisions_only:
            raise Forbidden("This deployment takes decisions only through its API.")
        try:
            ruling = Ruling.model_validate(payload)
        except ValidationError as error:
            raise Invalid(explain(error.errors())) from error
        return (await deciding.decide(tx, wait_id, ruling, None, checked)).status

    async def time_out(self, tx: RunTx, wait_id: str) -> None:
        """Stop the run. An outcome review stays open, since the ledger is wrong until someone answers it."""
        review = await _review_of_run(tx, wait_id)
        if review.kind == "outcome":
            await stop_run(tx, Ending(reason="outcome_unknown", detail=f"Nobody answered: {review.summary}"))
        else:
            await reviewing.expire(tx, review.id)
            await stop_undecided(tx, review)

    async def unheard(self, connection: Connection, queue: str, limit: int) -> list[Unheard]:
        return [Unheard(*row) for row in await upkeep.undelivered(connection, queue, limit)]

    async def mark_heard(self, connection: Connection, wait_id: str) -> None:
        await reviews.mark_delivered(connection, wait_id)


async def remind(db: Database, ref: ReviewRef) -> ReviewReport:
    """Send a review's reminder, once, if it is still open. Its signal or its other timer tells of anything else."""
    async with runs.locked(db, ref.run_id) as tx:
        try:
            review = await _review_of_run(tx, ref.review_id)
        except NotFound as error:
            raise RecordBehind(f"it lacks the review {ref.review_id}") from error
        if review.status == "open" and not review.reminded_at:
            await reviewing.remind(tx, review)
        return ReviewReport("open", review.id, stopped=tx.run.halted)


async def _review_of_run(tx: RunTx, review_id: str) -> Review:
    review = (await reviews.get(tx.connection, review_id, tx.run.tenant)).review
    if review.run_id != tx.run.id:
        raise NotFound("That review belongs to another run.")
    return review
