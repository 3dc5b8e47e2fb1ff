"""Lets one run with a concurrency key be at work at a time. The others wait, and go in the order that they came."""

from stead.runs import waiting
from stead.store import concurrency_keys, runs, waits
from stead.store.database import Database
from stead.store.runs import RunRow, RunTx
from stead.temporal import Temporal

LONGEST_WAIT_DAYS = 366
"""As long as a review of the run ahead can take."""


def wait_id(run_id: str) -> str:
    return f"queue_{run_id}"


def key_of(run: RunRow) -> str | None:
    if run.concurrency_key is None:
        return None
    return concurrency_keys.scoped(run.tenant, run.agent, run.concurrency_key)


async def enter(tx: RunTx, key: str) -> None:
    """Add a new run under its key, whose lock the transaction holds. It waits if another is live."""
    ahead = await concurrency_keys.last(tx.connection, key)
    await concurrency_keys.add(tx.connection, key, tx.run.id)
    if ahead:
        summary = f"It is behind {ahead}, which has the same concurrency key."
        await waiting.open_wait(tx, wait_id(tx.run.id), "queue", summary, LONGEST_WAIT_DAYS * 86_400)
        tx.run.progress.review_id = wait_id(tx.run.id)


async def still_waits(tx: RunTx) -> bool:
    """Whether a queued run must go on waiting. The run ahead may have ended too early to see this one."""
    key = key_of(tx.run)
    assert key
    if await concurrency_keys.first(tx.connection, key) != tx.run.id:
        return True
    await waiting.close_wait(tx, wait_id(tx.run.id), "settled")
    await waits.mark_delivered(tx.connection, wait_id(tx.run.id))
    return False


async def pass_on(db: Database, temporal: Temporal, ended: RunRow) -> None:
    """Give an ended run's key to the next. Call it once the ending has committed. The janitor makes up for a crash."""
    key = key_of(ended)
    if key is None:
        return
    async with db.connection() as connection:
        await concurrency_keys.remove(connection, ended.id)
        next_id = await concurrency_keys.first(connection, key)
    if next_id:
        await let_through(db, temporal, next_id)


async def let_through(db: Database, temporal: Temporal, run_id: str) -> bool:
    """End the wait of the run that has its key. False if it was not waiting."""
    try:
        async with runs.locked(db, run_id) as tx:
            was_waiting = await waiting.close_wait(tx, wait_id(run_id), "settled")
    except runs.NoSuchRun:  # The API has taken it back.
        return False
    if was_waiting:
        await temporal.signal(run_id, wait_id(run_id))
    return was_waiting
