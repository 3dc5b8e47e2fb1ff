"""Records that an ended run's writes are to be undone, and starts the workflow that does it."""

import contextlib

from stead.core import events
from stead.core.errors import Conflict, Forbidden
from stead.core.policy import Caller, describe_groups, in_its_groups
from stead.core.records import Undo
from stead.core.text import digest
from stead.runs.idempotency import Once
from stead.store import reviews, runs
from stead.store.database import Database
from stead.store.runs import RunTx
from stead.temporal import Temporal, TemporalAway


async def request(db: Database, temporal: Temporal, caller: Caller, run_id: str, key: str | None) -> None:
    async with runs.locked(db, run_id, caller.scope) as tx:
        await _check(tx, caller)
        is_repeat = await Once(tx.run.tenant, key, digest("undo", run_id)).is_repeat(tx.connection, run_id)
        if not (is_repeat or tx.run.undoing):
            earlier = tx.run.undo
            tx.run.undo = Undo(round=earlier.round + 1, undone=earlier.undone) if earlier else Undo()
            tx.emit(events.UndoRequested(by=caller.name, key_id=caller.key_id))
    if tx.run.undoing:
        with contextlib.suppress(TemporalAway):  # It is on record, so the janitor will start it.
            await temporal.start_undo(tx.run)


async def _check(tx: RunTx, caller: Caller) -> None:
    run = tx.run
    run.require_content()
    if run.ancestors:
        raise Conflict(f"A sub-agent's effects are undone with its parent's: undo {run.root_id}.")
    if not run.ended_at:
        raise Conflict("The run has not ended. Cancel it first.")
    for review in await reviews.decided(tx.connection, run.id):
        if not in_its_groups(review, caller.groups):
            raise Forbidden(f"Only {describe_groups(review)} may undo what that group decided.")
