"""Gives a write its outcome, whether a worker saw it, a callback brought it or a person checked."""

from stead.core import events
from stead.core.ledger import Entry
from stead.core.records import Decision, Ending, Outcome, Verdict
from stead.core.text import clip, signature
from stead.runs import conclusion, reviewing
from stead.runs.stopping import stop_whatever_was_asked
from stead.store import calls, effects, reviews
from stead.store.effects import ENTRIES
from stead.store.runs import RunTx


async def settle(tx: RunTx, entry: Entry, outcome: Outcome, detail: str | None = None) -> None:
    entry.outcome = outcome
    entry.detail = detail
    await ENTRIES.update(tx.connection, entry)
    event = events.UndoSettled if entry.undoes else events.EffectSettled
    tx.emit(event(effect_id=entry.undoes or entry.id, step=entry.step, tool=entry.tool, outcome=outcome, detail=detail))
    if entry.undoes and outcome == "done":
        await _mark_undone(tx, entry.undoes)


async def settle_with_its_review(tx: RunTx, entry: Entry, outcome: Outcome, detail: str | None) -> None:
    """Settle an entry, and with it the review that asked about it, if there is one."""
    await settle(tx, entry, outcome, detail)
    if entry.outcome_review_id:
        verdict: Verdict = "not_happened" if outcome == "failed" else "happened"
        await reviewing.settle(tx, entry.outcome_review_id, Decision(verdict=verdict, at=tx.now, via="late_result"))


async def take_result(tx: RunTx, entry: Entry, stored: str, missing: str | None) -> None:
    """Record that a write has given a result, however late. Doing this twice changes nothing."""
    if entry.outcome in ("done", "partial", "undone"):  # A person or a hook knew already.
        entry.result = entry.result or stored
        await ENTRIES.update(tx.connection, entry)
        return
    was_ruled_out = entry.outcome == "failed"
    entry.result = stored
    if missing is None:
        await settle_with_its_review(tx, entry, "done", None)
    else:
        await settle_with_its_review(tx, entry, "partial", f"Not done: {clip(missing, 2000)}")
    if was_ruled_out:
        await escalate_duplicate(tx, entry, "finished late")


async def ask_a_person(tx: RunTx, entry: Entry, cause: str, reviewers: str | None, review_seconds: float) -> None:
    """Mark the entry `unknown`, and ask a person whether it happened."""
    call = signature(entry.tool, entry.arguments, 400)
    if entry.undoes:
        call = f"the undoing of {call}"
    group = await _group_that_approved(tx, entry)
    opened = await reviewing.open_review(
        tx,
        "outcome",
        review_seconds,
        effect_id=entry.id,
        summary=f"Did {call} happen?",
        why=f"The call began and gave no clear outcome, so it is not run again. {cause}",
        tool=entry.tool,
        arguments=entry.arguments,
        preview=f"Idempotency key: {entry.idempotency_key}",
        risk="Check the target first. If you wrongly say that it did not happen, the agent may do it again.",
        reviewers=group or reviewers,
    )
    entry.outcome_review_id = opened.review.id
    await settle(tx, entry, "unknown", cause)


async def _group_that_approved(tx: RunTx, entry: Entry) -> str | None:
    """The group that the write needed, or the write that this entry undoes."""
    write = await effects.get(tx.connection, entry.undoes) if entry.undoes else entry
    if write is None or write.review_id is None:
        return None
    review = (await reviews.get(tx.connection, write.review_id)).review
    call = await calls.of_effect(tx.connection, write)
    if review.steps and call and call.plan_step:
        return review.steps[call.plan_step - 1].reviewers
    return review.reviewers


async def escalate_duplicate(tx: RunTx, entry: Entry, what_then: str) -> None:
    """Escalate a run whose model was told that this write did not happen, and may have made it again."""
    others = await effects.of_conversation(tx.connection, tx.run, entry.fingerprint)
    if any(other.id != entry.id and other.idempotency_key == entry.idempotency_key for other in others):
        return  # It was asked for again under the same key, so the target has seen one write.
    ending = Ending(
        reason="outcome_unknown",
        detail=f"{signature(entry.tool, entry.arguments)} was thought not to have happened, and then {what_then}."
        " Check for a duplicate.",
    )
    if tx.run.ended_at:
        await conclusion.conclude(tx, ending)
    else:
        await stop_whatever_was_asked(tx, ending)


async def _mark_undone(tx: RunTx, effect_id: str) -> None:
    await effects.mark_undone(tx.connection, effect_id)
    if undo := tx.run.undo:
        undo.not_undone = [left for left in undo.not_undone if left.effect_id != effect_id]
        undo.undone = [*(done for done in undo.undone if done != effect_id), effect_id]
