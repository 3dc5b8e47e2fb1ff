"""Undoes an ended run's effects, newest first. Each undo is a write of its own, with no key."""

import dataclasses
import inspect

from stead.core import events
from stead.core.errors import Paused, ToolError
from stead.core.ledger import Entry
from stead.core.records import Ending, NotUndone
from stead.engine import tool_context, tool_results, user_code
from stead.engine.ledger import driver, entries
from stead.engine.ledger.write import Write
from stead.engine.services import Services
from stead.runs import handoffs
from stead.store import delays, effects, family, pauses, runs
from stead.store.database import Connection
from stead.store.effects import ENTRIES
from stead.store.runs import RunRow
from stead.tools.context import Context


class _CannotUndo(Exception):
    """Says why an effect cannot be undone."""


async def undo_next(services: Services, run_id: str, *, give_up_because: str | None = None) -> bool:
    """Deal with one effect. False when none is left."""
    async with runs.locked(services.db, run_id) as tx:
        undo = tx.run.undo
        if undo is None or undo.status == "finished":
            return False
        ledger = await effects.of_families(tx.connection, [run_id])
        passed = {left.effect_id for left in undo.not_undone} | set(tx.run.inherited)
        left = [e for e in ledger if not e.undoes and e.outcome not in ("failed", "undone") and e.id not in passed]
    if not left:
        await _finish(services, run_id)
        return False

    target = left[-1]
    entry = entries.new(tx, (target.id, undo.round), target.step, target.tool, target.version, target.arguments)
    entry.undoes = target.id
    obstacle = give_up_because
    write = Write()
    try:
        if obstacle is None:
            write = await _prepare(services, target, entry, ledger)
    except _CannotUndo as error:
        obstacle = str(error)

    async with runs.locked(services.db, run_id) as tx:
        begun = await effects.get(tx.connection, entry.id) is not None
        if obstacle and not begun:
            _list_as_not_undone(tx.run, target, obstacle)
            return True
        if not begun:
            await ENTRIES.insert(tx.connection, [entry])
    await driver.drive(services, entry, write)
    async with runs.locked(services.db, run_id) as tx:
        settled = await entries.get(tx.connection, entry.id)
        if settled.outcome != "done":
            why = f"The undo's outcome is {settled.outcome}. {settled.detail or ''}"
            _list_as_not_undone(tx.run, target, why.strip())
    return True


async def give_up(services: Services, run_id: str, ending: Ending) -> bool:
    """Finish an undo that cannot go on, with the cause beside each effect that is left."""
    while await undo_next(services, run_id, give_up_because=ending.detail):
        pass
    return False


async def _finish(services: Services, run_id: str) -> None:
    async with services.db.connection() as connection:
        children = await family.descendants(connection, [run_id])
    for child_id in children:
        async with runs.locked(services.db, child_id) as tx:
            await handoffs.refresh(tx)
    async with runs.locked(services.db, run_id) as tx:
        undo = tx.run.undo
        if undo and undo.status == "running":
            undo.status = "finished"
            await handoffs.refresh(tx)
            await delays.clear_all(tx.connection, run_id)
            tx.emit(events.UndoFinished(undone=len(undo.undone), not_undone=len(undo.not_undone)))


def _list_as_not_undone(run: RunRow, target: Entry, why: str) -> None:
    assert run.undo
    if all(left.effect_id != target.id for left in run.undo.not_undone):
        run.undo.not_undone.append(NotUndone(effect_id=target.id, tool=target.tool, why=why))


async def _prepare(services: Services, target: Entry, entry: Entry, ledger: list[Entry]) -> Write:
    """Bind an effect to its `undo` hook. Raises `_CannotUndo`."""
    if target.outcome == "accepted":
        raise _CannotUndo("Its target has accepted it, and not finished. Undo again once it is settled.")
    if target.outcome not in ("done", "partial"):
        raise _CannotUndo("Nobody knows whether it happened. Settle its outcome review, and undo again.")
    if any(e.undoes == target.id and e.id != entry.id and e.outcome != "failed" for e in ledger):
        raise _CannotUndo(
            "An earlier undo may have reversed all or part of it. Settle its outcome review, if it has one."
        )
    async with services.db.connection() as connection:
        run = await runs.get(connection, target.run_id)
        target = await entries.get(connection, target.id)
    bound = services.deployed(run).find(target.tool, target.version)
    if bound is None:
        raise _CannotUndo(f"Version {target.version} of the tool is no longer deployed.")
    if "undo" not in bound.hooks:
        raise _CannotUndo("The tool has no undo hook.")
    try:
        parsed = await user_code.parse(services, run, bound, target.arguments)
    except ToolError as error:
        raise _CannotUndo(f"Its arguments no longer fit the tool: {error}") from error
    result = await tool_results.result_of(target)
    ctx = await tool_context.context(services, run, bound, key=entry.idempotency_key)
    ctx = dataclasses.replace(ctx, effects=tuple(e.effect for e in ledger if not e.undoes))
    hook = bound.hooks["undo"]
    if inspect.iscoroutinefunction(hook) and services.runner.blocker:
        raise user_code.loop_is_blocked(services)

    def undo(ctx: Context) -> object:
        return hook(ctx, parsed.values, bound.revive(result.value) if result else None)

    async def admit(connection: Connection) -> None:
        """The undo is recorded under the topmost run, whose lock does not see a pause of a sub-agent."""
        if pauses.holding(await pauses.over_run(connection, target.run_id), target.tool):
            raise Paused(target.tool)

    return Write(
        admit=admit,
        start=lambda: services.runner.start(undo, ctx, name=f"the undo hook of {target.tool}"),
        timeout=bound.tool.timeout,
        reviewers=bound.tool.reviewers,
    )
