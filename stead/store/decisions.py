"""The one way in which a review is decided, whether by the API or by a raw signal."""

from pydantic import ValidationError

from stead.core import blocks
from stead.core.budget import Budget, overlaid
from stead.core.errors import Refused
from stead.core.policy import Caller, check_decider, check_ruling
from stead.core.records import Decision, Ending, Review, Ruling
from stead.core.schema import edit_complaints, explain
from stead.store import effects, handoffs, reviews, transcript
from stead.store.runs import RunTx
from stead.threads import off_loop


async def check_edit(review: Review, arguments: object) -> str | None:
    """What is wrong with edited arguments. A large edit takes seconds, so call it before taking the run's lock."""
    if not isinstance(arguments, dict) or review.input_schema is None:
        return None
    return await off_loop(edit_complaints, review.input_schema, arguments)


async def decide(tx: RunTx, review_id: str, ruling: Ruling, caller: Caller | None, edit_problem: str | None) -> Review:
    """Settle a review and apply what follows from it. Raises `Refused` before anything has changed."""
    stored = await reviews.get(tx.connection, review_id)
    review = stored.review
    if review.run_id != tx.run.id:
        raise Refused(404, "That review belongs to another run.")
    check_decider(review, ruling.by, caller, user=tx.run.user, keys=tx.run.progress.speakers)
    if review.status != "open":
        raise _too_late(review)
    check_ruling(review, ruling, edit_problem)
    raised = _raised_budget(tx.run.budget, review, ruling)

    decision = Decision(
        **ruling.model_dump(exclude={"by", "untrusted"}),
        by=ruling.by or (caller.name if caller else None),
        at=tx.now,
        via="api" if caller else "signal",
        key_id=caller.key_id if caller else None,
    )
    if not await reviews.settle(tx, review_id, decision):
        raise _too_late((await reviews.get(tx.connection, review_id)).review)

    who = decision.by or "A reviewer"
    comment = f": {ruling.text}" if ruling.text else "."
    if raised:
        tx.run.budget = raised
    elif review.kind == "budget":
        await reviews.stop_run(tx, Ending(reason="budget_exhausted", detail=f"{who} did not raise the budget{comment}"))
    elif ruling.stop:
        await reviews.stop_run(
            tx, Ending(reason="approval_refused", detail=f"{who} rejected {review.tool or 'the plan'}{comment}")
        )
    elif review.kind == "question":
        await _take_answer(tx, review, ruling, caller)
    elif stored.effect_id and (entry := await effects.get(tx.connection, stored.effect_id)):
        happened = ruling.verdict == "happened"
        checked = f"{who} checked, and it {'happened' if happened else 'did not happen'}{comment}"
        await effects.settle(tx, entry, "done" if happened else "failed", checked)
        await handoffs.refresh(tx)
    return review.model_copy(update={"status": "decided", "decision": decision})


async def _take_answer(tx: RunTx, review: Review, ruling: Ruling, caller: Caller | None) -> None:
    if caller:
        tx.spoken_to_by(caller.key_id)
    if ruling.untrusted:
        tx.run.progress.untrusted_answers.append(review.id)
    if not review.staff:
        tx.emit("message", role="user", text=ruling.text, review_id=review.id)
    if review.id == tx.run.progress.review_id:  # No call waits for this answer, so the model gets it as a message.
        said = blocks.message(ruling.text or "", untrusted=ruling.untrusted)
        await transcript.post(tx, [blocks.notice(f"A person was asked: {review.summary} Their answer follows."), *said])
    if ruling.untrusted:
        tx.taint("a message")


def _raised_budget(current: Budget, review: Review, ruling: Ruling) -> Budget | None:
    if (review.kind, ruling.verdict) != ("budget", "approve"):
        return None
    try:
        asked = Budget.model_validate(review.arguments if ruling.arguments is None else ruling.arguments)
    except ValidationError as error:
        raise Refused(422, f"The edited budget is not valid: {explain(error.errors())}") from error
    raised = overlaid(asked, current)
    if raised.usd is None and current.usd is not None:
        raise Refused(422, "A review can raise the money cap, but not remove it.")
    return raised


def _too_late(review: Review) -> Refused:
    if review.decision:
        return Refused(409, f"Already decided: {review.decision.verdict}, by {review.decision.by or 'a signal'}.")
    if review.status == "withdrawn":
        return Refused(409, "This review was withdrawn, because its run stopped.")
    return Refused(409, f"This review expired at {review.expires_at:%Y-%m-%d %H:%M:%S} UTC.")
