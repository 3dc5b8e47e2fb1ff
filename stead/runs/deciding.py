"""The one way in which a review is decided, whether by the API or by a raw signal."""

from pydantic import ValidationError

from stead.core import blocks, events, quorum
from stead.core.budget import Budget, edit_shortfall, overlaid
from stead.core.errors import Conflict, Forbidden, Invalid, NotFound, Refused
from stead.core.policy import Caller, check_decider, check_ruling, decides_as_the_user
from stead.core.records import Approval, Decision, Ending, Review, Ruling
from stead.core.schema import edit_complaints, explain
from stead.core.text import digest
from stead.runs import handoffs, outcomes, reviewing
from stead.runs.idempotency import Once
from stead.runs.stopping import stop_run
from stead.runs.waiting import announce
from stead.store import approvals, effects, origins, reviews, runs, transcript, upkeep
from stead.store.database import Database
from stead.store.runs import RunTx
from stead.temporal import Temporal
from stead.threads import off_loop


async def check_edit(review: Review, arguments: object) -> str | None:
    """What is wrong with edited arguments. A large edit takes seconds, so call it before taking the run's lock."""
    if not isinstance(arguments, dict) or review.input_schema is None:
        return None
    return await off_loop(edit_complaints, review.input_schema, arguments)


async def decide_through_api(
    db: Database, temporal: Temporal, caller: Caller, review: Review, ruling: Ruling, key: str | None
) -> Review:
    """Record a ruling and, if it settles the review, tell its workflow to look. It holds even if that signal is lost.

    `review` is as the request found it.
    """
    edit_problem = await check_edit(review, ruling.arguments)
    request = ruling.model_dump()
    # So that a request hashes as it did before these fields existed.
    if not ruling.untrusted:
        del request["untrusted"]
    if ruling.revision is None:
        del request["revision"]
    if ruling.revision is None and ruling.arguments is None:  # Its sender cannot have seen an edit that comes after it.
        ruling = ruling.model_copy(update={"revision": review.revision})
    async with runs.locked(db, review.run_id) as tx:
        once = Once(tx.run.tenant, key, digest("decision", review.id, caller.key_id, request))
        if await once.is_repeat(tx.connection, tx.run.id):
            review = (await reviews.get(tx.connection, review.id)).review
        else:
            review = await decide(tx, review.id, ruling, caller, edit_problem)
    if review.decision and not tx.run.ended_at:
        await temporal.signal(review.run_id, review.id, review.decision.verdict)
    return review


async def decide(tx: RunTx, review_id: str, ruling: Ruling, caller: Caller | None, edit_problem: str | None) -> Review:
    """Record a ruling, and apply what follows from it. Raises `Refused` before anything has changed.

    The review that it returns is still open if more must approve. No caller means a raw signal. `edit_problem` is
    what `check_edit` found.
    """
    stored = await reviews.get(tx.connection, review_id)
    review = stored.review
    if review.run_id != tx.run.id:
        raise NotFound("That review belongs to another run.")
    check_decider(review, ruling.by, caller, user=tx.run.user, keys=tx.run.progress.people.speakers)
    if review.status != "open":
        raise _too_late(review)
    by_end_user = caller is not None and decides_as_the_user(review, caller)
    if by_end_user and ruling.arguments is not None:
        raise Forbidden("The user may confirm or decline this call, but not edit it.")
    check_ruling(review, ruling, edit_problem)
    if caller and caller.kind == "token":
        ruling = ruling.model_copy(update={"untrusted": True})
    raised = await _raised_budget(tx, review, ruling)
    decision = _as_decision(tx, ruling, caller)

    approval = None
    if ruling.verdict == "approve":
        approval = quorum.approval_of(review, decision, ruling.revision)
        if approval is None:
            return review
        counted = quorum.counted([*review.approvals, approval])
        if len(counted) < review.count:
            return await _count(tx, review_id, approval)
        decision.arguments = quorum.edit_of(counted)
    if not await reviewing.settle(tx, review_id, decision):
        raise _too_late((await reviews.get(tx.connection, review_id)).review)
    if approval and not by_end_user:
        await approvals.add(tx.connection, review_id, approval)

    if raised:
        tx.run.budget = raised
    elif review.kind == "budget":
        await stop_run(tx, Ending(reason="budget_exhausted", detail=_in_words(decision, "did not raise the budget")))
    elif ruling.stop:
        detail = _in_words(decision, f"rejected {review.tool or 'the plan'}")
        await stop_run(tx, Ending(reason="approval_refused", detail=detail))
    elif review.kind == "question":
        await _take_answer(tx, review, ruling, caller)
    elif stored.effect_id:
        await _take_outcome(tx, stored.effect_id, decision)
    if by_end_user and ruling.text:
        tx.run.progress.people.untrusted_answers.append(review.id)
        await origins.add_words(tx, origins.MESSAGE, ruling.text, untrusted=True)
    return (await reviews.get(tx.connection, review_id)).review


async def _count(tx: RunTx, review_id: str, approval: Approval) -> Review:
    """Record an approval that is not yet the last one needed."""
    await approvals.add(tx.connection, review_id, approval)
    review = (await reviews.get(tx.connection, review_id)).review
    await reviewing.announce_approval(tx, review, approval)
    return review


def _as_decision(tx: RunTx, ruling: Ruling, caller: Caller | None) -> Decision:
    said = ruling.model_dump(exclude={"by", "untrusted", "revision"})
    if caller is None:
        return Decision(**said, by=ruling.by, at=tx.now, via="signal")
    return Decision(**said, by=ruling.by or caller.name, at=tx.now, via="api", key_id=caller.key_id)


def _in_words(decision: Decision, what: str) -> str:
    """A sentence that says who did what, with their comment."""
    who = decision.by or "A reviewer"
    if decision.text:
        return f"{who} {what}: {decision.text}"
    return f"{who} {what}."


async def _take_answer(tx: RunTx, review: Review, ruling: Ruling, caller: Caller | None) -> None:
    text = ruling.text or ""
    if caller:
        tx.spoken_to_by(caller.key_id)
    if ruling.untrusted:
        tx.run.progress.people.untrusted_answers.append(review.id)
    if not review.staff:
        await announce(tx, events.MessageSent(role="user", text=text, review_id=review.id))
    if review.id == tx.run.progress.review_id:  # No call waits for this answer, so the model gets it as a message.
        said = blocks.message(text, untrusted=ruling.untrusted)
        await transcript.post(tx, [blocks.notice(f"A person was asked: {review.summary} Their answer follows."), *said])
    await origins.add_words(tx, origins.MESSAGE, text, untrusted=ruling.untrusted)


async def _take_outcome(tx: RunTx, effect_id: str, decision: Decision) -> None:
    entry = await effects.get(tx.connection, effect_id)
    if entry is None:
        return
    if decision.verdict == "happened":
        await outcomes.settle(tx, entry, "done", _in_words(decision, "checked, and it happened"))
    else:
        await outcomes.settle(tx, entry, "failed", _in_words(decision, "checked, and it did not happen"))
    await handoffs.refresh(tx)


async def _raised_budget(tx: RunTx, review: Review, ruling: Ruling) -> Budget | None:
    if (review.kind, ruling.verdict) != ("budget", "approve"):
        return None
    try:
        asked = Budget.model_validate(review.arguments if ruling.arguments is None else ruling.arguments)
    except ValidationError as error:
        raise Invalid(f"The edited budget is not valid: {explain(error.errors())}") from error
    current = tx.run.budget
    raised = overlaid(asked, current)
    if raised.usd is None and current.usd is not None:
        raise Invalid("A review can raise the money cap, but not remove it.")
    if ruling.arguments is not None:
        seconds = await upkeep.seconds_used(tx.connection, tx.run)
        if shortfall := edit_shortfall(raised, current, tx.run.usage, seconds, review.arguments or ()):
            raise Invalid(f"The edited budget is not valid: {shortfall}")
    return raised


def _too_late(review: Review) -> Refused:
    if review.decision:
        return Conflict(f"Already decided: {review.decision.verdict}, by {review.decision.by or 'a signal'}.")
    if review.status == "withdrawn":
        return Conflict("This review was withdrawn, because its run stopped.")
    return Conflict(f"This review expired at {review.expires_at:%Y-%m-%d %H:%M:%S} UTC.")
