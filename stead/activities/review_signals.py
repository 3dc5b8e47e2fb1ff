"""What a run's workflow does about a review: look at it after a signal, or give up on it when its timer fires."""

import json

from pydantic import ValidationError

from stead.activities.services import Services
from stead.core.errors import RecordBehind, Refused
from stead.core.protocol import RawDecision, ReviewRef, ReviewReport
from stead.core.records import Ending, Review, Ruling
from stead.core.redact import preview
from stead.core.schema import explain
from stead.core.text import clean, flaw
from stead.store import decisions, reviews, runs
from stead.store.runs import RunTx


async def read_decision(services: Services, signal: RawDecision) -> ReviewReport:
    """The API settles a review before it signals. Any other signal has to win the same compare-and-set here."""
    edit_problem = await _check_edit(services, signal)
    async with runs.locked(services.db, signal.run_id) as tx:
        review = refused = None
        try:
            payload = _parse(signal.payload)
            review = await _named(tx, payload.pop("review_id"))
            if payload and not (review.decision and payload == {"verdict": review.decision.verdict}):
                if services.settings.api_decisions_only:
                    raise Refused(403, "This deployment takes decisions only through its API.")
                review = await decisions.decide(tx, review.id, _ruling(payload), None, edit_problem)
        except Refused as error:
            refused = clean(str(error))
            tx.emit("signal_refused", review_id=review and review.id, why=refused)
        if review is None:
            return ReviewReport("unknown", refused=refused and preview(refused), stopped=tx.run.halted)
        if review.status == "expired":
            await _give_up(tx, review)
        await reviews.mark_delivered(tx.connection, review.id)
        return ReviewReport(review.status, review.id, refused and preview(refused), tx.run.halted)


async def _check_edit(services: Services, signal: RawDecision) -> str | None:
    try:
        payload = _parse(signal.payload)
        if "arguments" not in payload:
            return None
        async with services.db.connection() as connection:
            stored = await reviews.get(connection, str(payload["review_id"]))
    except Refused:
        return None  # It is refused again, and recorded, under the lock.
    return await decisions.check_edit(stored.review, payload["arguments"])


async def expire_review(services: Services, ref: ReviewRef) -> ReviewReport:
    async with runs.locked(services.db, ref.run_id) as tx:
        try:
            review = await _named(tx, ref.review_id)
        except Refused as error:
            raise RecordBehind(f"it lacks the review {ref.review_id}") from error
        if review.status in ("open", "expired"):
            await _give_up(tx, review)
        await reviews.mark_delivered(tx.connection, review.id)
        return ReviewReport("decided" if review.decision else "expired", review.id, stopped=tx.run.halted)


async def _give_up(tx: RunTx, review: Review) -> None:
    if review.kind == "outcome":
        await reviews.stop_run(tx, Ending(reason="outcome_unknown", detail=f"Nobody answered: {review.summary}"))
    else:
        await reviews.expire(tx, review.id)
        await reviews.stop_undecided(tx, review)


def _parse(text: str) -> dict[str, object]:
    try:
        payload = json.loads(text)
    except (ValueError, RecursionError):
        payload = None
    if not isinstance(payload, dict) or not isinstance(payload.get("review_id"), str):
        raise Refused(422, "A decide signal takes a JSON object of up to 200 KB, with `review_id` and `verdict`.")
    if problem := flaw(payload):
        raise Refused(422, f"The signal cannot be stored: {problem}.")
    return payload


async def _named(tx: RunTx, review_id: object) -> Review:
    review = (await reviews.get(tx.connection, str(review_id), tx.run.tenant)).review
    if review.run_id != tx.run.id:
        raise Refused(404, "That review belongs to another run.")
    return review


def _ruling(payload: dict[str, object]) -> Ruling:
    try:
        return Ruling.model_validate(payload)
    except ValidationError as error:
        raise Refused(422, explain(error.errors())) from error
