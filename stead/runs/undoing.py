"""Records that an ended run's writes are to be undone, and starts the workflow that does it."""

import contextlib

from stead.core import events
from stead.core.errors import Conflict, Forbidden, Refused
from stead.core.policy import Caller, describe_groups, in_its_groups
from stead.core.records import Undo
from stead.core.text import digest
from stead.runs.idempotency import Once
from stead.store import effects, reviews, runs, workers
from stead.store.database import Connection, Database
from stead.store.runs import RunRow
from stead.temporal import Temporal, TemporalAway


async def request(db: Database, temporal: Temporal, caller: Caller, run_id: str, key: str | None) -> None:
    async with runs.locked(db, run_id, caller.scope) as tx:
        await _check(tx.connection, tx.run, caller)
        is_repeat = await Once(tx.run.tenant, key, digest("undo", run_id)).is_repeat(tx.connection, run_id)
        if not (is_repeat or tx.run.undoing):
            earlier = tx.run.undo
            tx.run.undo = Undo(round=earlier.round + 1, undone=earlier.undone) if earlier else Undo()
            tx.emit(events.UndoRequested(by=caller.name, key_id=caller.key_id))
    if tx.run.undoing:
        with contextlib.suppress(TemporalAway):  # It is on record, so the janitor will start it.
            await temporal.start_undo(tx.run)


async def undoable(connection: Connection, run: RunRow, caller: Caller) -> list[str]:
    """The ids of the writes that an undo by this caller would try to reverse, as far as the workers have published."""
    try:
        await _check(connection, run, caller)
    except Refused:
        return []
    card = await workers.agent(connection, run.agent)
    hooks = card.undo_hooks if card else {}
    agent_of = {run.id: run.agent}
    found = []
    for entry in await effects.of_families(connection, [run.id]):
        if entry.undoes or entry.id in run.inherited or entry.outcome not in ("done", "partial"):
            continue
        if entry.run_id not in agent_of:
            agent_of[entry.run_id] = (await runs.get(connection, entry.run_id)).agent
        tools = hooks.get(agent_of[entry.run_id])
        if tools is None or entry.tool in tools:  # An older worker does not say.
            found.append(entry.id)
    return found


async def _check(connection: Connection, run: RunRow, caller: Caller) -> None:
    """Refuse an undo that cannot be, or that this caller may not ask for."""
    run.require_content()
    if run.ancestors:
        raise Conflict(f"A sub-agent's effects are undone with its parent's: undo {run.root_id}.")
    if not run.ended_at:
        raise Conflict("The run has not ended. Cancel it first.")
    for review in await reviews.decided(connection, run.id):
        if not in_its_groups(review, caller.groups):
            raise Forbidden(f"Only {describe_groups(review)} may undo what that group decided.")
