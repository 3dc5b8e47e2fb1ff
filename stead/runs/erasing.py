"""Erases runs, on request or by retention, and holds runs back from that."""

from collections.abc import Sequence

from stead.core import events
from stead.core.errors import Conflict
from stead.core.policy import Caller
from stead.core.progress import Opening, Progress
from stead.store import erasure, runs
from stead.store.database import Connection
from stead.store.runs import RunTx


async def erase(connection: Connection, run_ids: Sequence[str], *, by: Caller | None) -> list[str]:
    """Erase these runs and every copy of their content, all or nothing. Call it in a transaction.

    `by` is None for retention, which leaves memories to their own expiry.
    """
    related = await erasure.related(connection, run_ids)
    locked = [await runs.lock(connection, run_id) for run_id in related]
    if await erasure.related(connection, run_ids) != related:
        raise Conflict("The conversation has just gone on. Try again when it has ended.")
    for tx in locked:
        if not tx.run.erased_at:  # Retention may have erased some already, and left their memories.
            _blank(tx, by)
            await tx.flush()
    conversations = list({tx.run.conversation_id for tx in locked})
    await erasure.delete_content(connection, related, conversations, on_request=by is not None)
    return related


def set_hold(tx: RunTx, caller: Caller, *, held: bool) -> None:
    if tx.run.erased_at:
        raise Conflict("The run has already been erased.")
    tx.run.held = held
    tx.emit(events.HoldChanged(held=held, by=caller.name, key_id=caller.key_id))


def _blank(tx: RunTx, by: Caller | None) -> None:
    run = tx.run
    if run.held:
        raise Conflict(f"Nothing was erased: {run.id} is on hold.")
    if run.undoing or not run.ended_at:
        raise Conflict(f"Nothing was erased: {run.id} is still at work.")
    run.erased_at = tx.now
    run.goal = ""
    run.progress = Progress(step=run.progress.step, opening=Opening(prompt=run.progress.opening.prompt))
    run.input = run.output = run.notes = run.detail = run.handoff = run.user = run.taint = run.undo = None
    if by:
        tx.emit(events.Erased(by=by.name, key_id=by.key_id))
    else:
        tx.emit(events.Erased(by="retention", key_id=None))
