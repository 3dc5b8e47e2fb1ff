"""Writes a run's ending, and the handoff that goes with it, from the record. The ledger needs it too, after the run."""

from stead.core.handoff import write_handoff
from stead.core.records import Ending
from stead.core.text import signature
from stead.store import calls, effects, reviews
from stead.store.runs import RunTx


async def conclude(tx: RunTx, ending: Ending) -> None:
    run = tx.run
    changed = await effects.listed(tx.connection, run.id)
    unknown = [signature(e.tool, e.arguments) for e in changed if e.outcome == "unknown"]
    if unknown and ending.reason != "outcome_unknown":
        detail = f"Nobody knows whether {unknown[0]} happened. The run had stopped as {ending.reason or 'resolved'}."
        ending = Ending(reason="outcome_unknown", detail=detail)
    if ending.status != "resolved":
        tried = await calls.tried(tx.connection, run.id)
        unanswered = await reviews.unanswered(tx.connection, run.id)
        run.handoff = write_handoff(ending, run.progress.account, tried, changed, unanswered)
    record(tx, ending)


def record(tx: RunTx, ending: Ending) -> None:
    run = tx.run
    run.status, run.reason, run.detail = ending.status, ending.reason, ending.detail
    run.stopping, run.ended_at = None, run.ended_at or tx.now
    tx.emit(
        "run_ended", status=run.status, reason=run.reason, detail=run.detail, usage=run.usage.model_dump(mode="json")
    )
