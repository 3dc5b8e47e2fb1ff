"""Opens and closes the waits that are not reviews, and keeps the status of a run and its ancestors in step."""

from datetime import timedelta

from stead.core import events
from stead.core.errors import WaitKind
from stead.core.events import EventData
from stead.store import callbacks, reviews, runs, waits
from stead.store.runs import RunTx
from stead.store.waits import WAITS, Closing, StoredWait


async def open_wait(tx: RunTx, wait_id: str, kind: WaitKind, summary: str, seconds: float) -> StoredWait:
    """Make the run wait, for at most so many seconds. `wait_id` starts with the kind and an underscore."""
    wait = StoredWait(wait_id, tx.run.id, kind, summary, tx.now, tx.now + timedelta(seconds=seconds))
    await WAITS.insert(tx.connection, [wait])
    await announce(tx, events.WaitOpened(wait_id=wait_id, kind=kind, summary=summary, until=wait.until.isoformat()))
    return wait


async def close_wait(tx: RunTx, wait_id: str, how: Closing) -> bool:
    """Close a wait. False unless it was open. After the commit, signal the run: the janitor repeats a lost signal."""
    wait = await waits.get(tx.connection, wait_id)
    if wait is None or wait.status != "open":
        return False
    wait.status = how
    wait.closed_at = tx.now
    wait.delivered = how == "withdrawn"
    await WAITS.update(tx.connection, wait)
    await announce(tx, events.WaitClosed(wait_id=wait_id, kind=wait.kind, how=how))
    return True


async def withdraw_all(tx: RunTx) -> None:
    """Close a stopped run's waits. Its accepted writes go on listening for their callbacks."""
    withdrawn = await waits.open_ids(tx.connection, tx.run.id)
    if not withdrawn:
        return
    for wait_id in withdrawn:
        await close_wait(tx, wait_id, "withdrawn")
    await callbacks.close_reads(tx.connection, withdrawn)


async def announce(tx: RunTx, event: EventData) -> None:
    """Show an event of a wait on its run and on that run's ancestors, and update whether each is waiting."""
    ancestors = [await runs.lock(tx.connection, ancestor) for ancestor in tx.run.ancestors]
    for member in (tx, *ancestors):
        member.emit(event)
        if not member.run.halted:
            family = [member.run.id]
            held_up = await reviews.still_open(tx.connection, family) or await waits.still_open(tx.connection, family)
            member.run.status = "waiting" if held_up else "running"
    for ancestor in ancestors:
        await ancestor.flush()
