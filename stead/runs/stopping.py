"""Stops runs. A stopped run starts nothing new; a worker then lets its writes finish, and ends it."""

from stead.core.errors import Conflict
from stead.core.policy import Caller
from stead.core.records import Ending, Review
from stead.runs import reviewing, waiting
from stead.store import family, runs
from stead.store.database import Database
from stead.store.runs import RunTx
from stead.temporal import Temporal


async def stop_run(tx: RunTx, ending: Ending) -> None:
    """Let nothing new start, and withdraw what waits for an answer. The first ending that is asked for holds."""
    if tx.run.halted:
        return
    tx.run.stopping = ending
    tx.run.status = "running"
    await reviewing.withdraw_all(tx)
    await waiting.withdraw_all(tx)


async def stop_whatever_was_asked(tx: RunTx, ending: Ending) -> None:
    """Stop a run with an ending that replaces any earlier one, because a write may have happened unseen."""
    await stop_run(tx, ending)
    tx.run.stopping = ending


async def stop_undecided(tx: RunTx, review: Review) -> None:
    await stop_run(tx, Ending(reason="review_expired", detail=f"Nobody decided: {review.summary}"))


async def cancel(db: Database, temporal: Temporal, caller: Caller, run_id: str) -> None:
    """Stop a run and its sub-agents, and interrupt its workflow."""
    async with runs.locked(db, run_id, caller.scope) as tx:
        if tx.run.ended_at and tx.run.reason != "cancelled":
            raise Conflict(f"The run has already ended, as {tx.run.status}.")
        await stop_run(tx, Ending(reason="cancelled", detail=f"Cancelled by {caller.name}."))
    if tx.run.ended_at:
        return
    async with db.connection() as connection:
        descendants = await family.descendants(connection, [run_id])
    for child_id in descendants:
        async with runs.locked(db, child_id) as child:
            await stop_run(child, Ending(reason="cancelled", detail="Its parent was cancelled."))
    await temporal.cancel(run_id)
