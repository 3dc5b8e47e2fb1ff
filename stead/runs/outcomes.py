"""Gives a write its outcome, whether a worker saw it or a person checked."""

from stead.core import events
from stead.core.ledger import Entry
from stead.core.records import Outcome
from stead.store import effects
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


async def _mark_undone(tx: RunTx, effect_id: str) -> None:
    await effects.mark_undone(tx.connection, effect_id)
    if undo := tx.run.undo:
        undo.not_undone = [left for left in undo.not_undone if left.effect_id != effect_id]
        undo.undone = [*(done for done in undo.undone if done != effect_id), effect_id]
