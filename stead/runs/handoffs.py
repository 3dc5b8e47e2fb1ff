"""Keeps an ended run's handoff in step with its ledger."""

from stead.core.handoff import write_handoff
from stead.core.records import Ending
from stead.store import effects, reviews
from stead.store.runs import RunTx


async def refresh(tx: RunTx) -> None:
    """Rewrite what the handoff says of the run's writes, after one has been settled or undone."""
    run = tx.run
    if run.handoff is None:
        return
    changed = await effects.listed(tx.connection, run.id)
    unanswered = await reviews.unanswered(tx.connection, run.id)
    # Once no write is in doubt, the reviewer is no longer told to go and check one.
    reason = None if run.reason == "outcome_unknown" else run.reason
    fresh = write_handoff(Ending(reason=reason), None, [], changed, unanswered)
    run.handoff = run.handoff.model_copy(update=fresh.model_dump(include={"changed", "unfinished", "decision_needed"}))
