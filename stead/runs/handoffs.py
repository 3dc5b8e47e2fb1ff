"""Keeps an ended run's handoff in step with its ledger."""

from stead.core.handoff import write_handoff
from stead.core.records import Ending
from stead.store import effects, reviews, runs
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
    fresh = write_handoff(Ending(reason=reason), None, [], changed, unanswered, can_go_on=not run.gateway_caller)
    run.handoff = run.handoff.model_copy(update=fresh.model_dump(include={"changed", "unfinished", "decision_needed"}))


async def refresh_with_ancestors(tx: RunTx) -> None:
    """As `refresh`, and for the ancestors of an ended sub-agent, whose handoffs list its writes too."""
    await refresh(tx)
    if not tx.run.ended_at:
        return
    for ancestor_id in tx.run.ancestors:
        ancestor = await runs.lock(tx.connection, ancestor_id)
        await refresh(ancestor)
        await ancestor.flush()
