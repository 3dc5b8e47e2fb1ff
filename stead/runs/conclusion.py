"""Writes a run's ending, and the handoff that goes with it, from the record."""

from stead.core import events
from stead.core.handoff import write_handoff
from stead.core.records import Ending
from stead.core.text import signature
from stead.store import calls, effects, reviews
from stead.store.runs import RunTx


async def conclude(tx: RunTx, ending: Ending) -> None:
    """End a run, or end it anew. Whatever it stopped for, a write in doubt makes it `outcome_unknown`."""
    run = tx.run
    changed = await effects.listed(tx.connection, run.id)
    unknown = [signature(effect.tool, effect.arguments) for effect in changed if effect.outcome == "unknown"]
    if unknown and ending.reason != "outcome_unknown":
        detail = f"Nobody knows whether {unknown[0]} happened. The run had stopped as {ending.reason or 'resolved'}."
        ending = Ending(reason="outcome_unknown", detail=detail)
    if ending.status != "resolved":
        tried = await calls.tried(tx.connection, run.id)
        unanswered = await reviews.unanswered(tx.connection, run.id)
        run.handoff = write_handoff(
            ending, run.progress.account, tried, changed, unanswered, can_go_on=not run.gateway_caller
        )
    mark_ended(tx, ending)


def mark_ended(tx: RunTx, ending: Ending) -> None:
    """Set the run's status, and tell its trace and its webhooks."""
    run = tx.run
    run.status = ending.status
    run.reason = ending.reason
    run.detail = ending.detail
    run.stopping = None
    run.ended_at = run.ended_at or tx.now
    usage = run.usage.model_dump(mode="json")
    tx.emit(events.RunEnded(status=run.status, reason=run.reason, detail=run.detail, usage=usage))
    tx.notify("run.ended", {"status": run.status, "reason": run.reason, "usage": usage}, {"detail": run.detail})
