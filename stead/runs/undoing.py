"""Records that an ended run's writes are to be undone, and starts the workflow that does it."""

import contextlib

from stead.core import events
from stead.core.errors import Conflict, Forbidden
from stead.core.policy import Caller, describe_groups, in_its_groups
from stead.core.records import Review, Undo
from stead.core.text import digest
from stead.runs.idempotency import Once
from stead.store import approvals, reviews, runs
from stead.store.database import Database
from stead.store.runs import RunTx
from stead.temporal import Temporal, TemporalAway


async def request(db: Database, temporal: Temporal, caller: Caller, run_id: str, key: str | None) -> None:
    """Start an undo. Where a write took several approvers, as many must ask: until then this raises `Conflict`."""
    async with runs.locked(db, run_id, caller.scope) as tx:
        decided = await _check(tx, caller)
        once = Once(tx.run.tenant, key, digest("undo", run_id))
        missing = 0
        if not (tx.run.undoing or await once.earlier_run(tx.connection)):
            missing = await _requests_missing(tx, caller, decided)
            tx.emit(events.UndoRequested(by=caller.name, key_id=caller.key_id, missing=missing or None))
            if not missing:
                earlier = tx.run.undo
                tx.run.undo = Undo(round=earlier.round + 1, undone=earlier.undone) if earlier else Undo()
        if missing:
            await once.let_go(tx.connection)
        else:
            await once.led_to(tx.connection, run_id)
    if missing:
        raise Conflict(
            "Nothing is undone yet: it takes as many people as had to approve. Your request is on record for a day,"
            f" and {missing} more must ask."
        )
    if tx.run.undoing:
        with contextlib.suppress(TemporalAway):  # It is on record, so the janitor will start it.
            await temporal.start_undo(tx.run)


async def _check(tx: RunTx, caller: Caller) -> list[Review]:
    """Refuse an undo that cannot be, or that this caller may not ask for. Returns the run's decided reviews."""
    run = tx.run
    run.require_content()
    if run.ancestors:
        raise Conflict(f"A sub-agent's effects are undone with its parent's: undo {run.root_id}.")
    if not run.ended_at:
        raise Conflict("The run has not ended. Cancel it first.")
    decided = await reviews.decided(tx.connection, run.id)
    for review in decided:
        if not in_its_groups(review, caller.groups):
            raise Forbidden(f"Only {describe_groups(review)} may undo what that group decided.")
    return decided


async def _requests_missing(tx: RunTx, caller: Caller, decided: list[Review]) -> int:
    """Count this request, and return how many more are needed."""
    approved = [review for review in decided if review.decision and review.decision.verdict == "approve"]
    count = max((review.count for review in approved), default=1)
    if count == 1:
        return 0
    caller.require("review")
    missing = max(count - await approvals.ask_for_undo(tx.connection, tx.run.id, caller.key_id), 0)
    if not missing:
        await approvals.forget_undo_requests(tx.connection, tx.run.id)
    return missing
