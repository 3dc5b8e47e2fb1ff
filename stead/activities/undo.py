"""Undoes an ended run's effects, newest first. Each undo is a write of its own, with no key."""

from stead.activities import grants, ledger
from stead.activities.ledger import Write
from stead.activities.services import Services
from stead.core.errors import ToolError
from stead.core.ledger import Entry
from stead.core.records import NotUndone
from stead.store import effects, runs
from stead.store.effects import ENTRIES
from stead.store.runs import RunRow
from stead.tools.results import Rendered


async def undo_next(services: Services, run_id: str) -> bool:
    """Deal with one effect. False when none is left."""
    async with runs.locked(services.db, run_id) as tx:
        undo = tx.run.undo
        if undo is None or undo.status == "finished":
            return False
        entries = await effects.of_families(tx.connection, [run_id])
        passed = {left.effect_id for left in undo.not_undone} | set(tx.run.inherited)
        left = [e for e in entries if not e.undoes and e.outcome not in ("failed", "undone") and e.id not in passed]
        if not left:
            undo.status = "finished"
            tx.emit("undo_finished", undone=len(undo.undone), not_undone=len(undo.not_undone))
            return False
        target = left[-1]
        entry = ledger.new_entry(
            tx, (target.id, undo.round), target.step, target.tool, target.version, target.arguments
        )
        entry.undoes = target.id
        owner = await runs.get(tx.connection, target.run_id)
        obstacle = _obstacle(services, owner, target, entry, entries)
        begun = any(other.id == entry.id for other in entries)
        if obstacle and not begun:
            undo.not_undone.append(NotUndone(effect_id=target.id, tool=target.tool, why=obstacle))
            return True
        if not begun:
            await ENTRIES.insert(tx.connection, [entry])

    write = Write() if obstacle else await _prepare(services, owner, target, entry, entries)
    entry = await ledger.drive(services, entry, write)
    async with runs.locked(services.db, run_id) as tx:
        settled, undo = await effects.get(tx.connection, entry.id), tx.run.undo
        assert settled and undo
        if settled.outcome != "done" and all(left.effect_id != target.id for left in undo.not_undone):
            why = f"The undo's outcome is {settled.outcome}. {settled.detail or ''}".strip()
            undo.not_undone.append(NotUndone(effect_id=target.id, tool=target.tool, why=why))
    return True


def _obstacle(services: Services, run: RunRow, target: Entry, entry: Entry, entries: list[Entry]) -> str | None:
    """Why an effect cannot be undone."""
    callee = services.served(run).find(target.tool, target.version)
    if target.outcome not in ("done", "partial"):
        return "Nobody knows whether it happened. Settle its outcome review, and undo again."
    if any(e.undoes == target.id and e.id != entry.id and e.outcome != "failed" for e in entries):
        return "An earlier undo may have reversed all or part of it. Settle its outcome review, if it has one."
    if callee is None:
        return f"Version {target.version} of the tool is no longer deployed."
    if "undo" not in callee.hooks:
        return "The tool has no undo hook."
    try:
        callee.parse(target.arguments)
    except ToolError as error:
        return f"Its arguments no longer fit the tool: {error}"
    return None


async def _prepare(services: Services, run: RunRow, target: Entry, entry: Entry, entries: list[Entry]) -> Write:
    callee = services.served(run).find(target.tool, target.version)
    assert callee
    parsed = callee.parse(target.arguments)
    result = callee.revive(Rendered.load(target.result).value) if target.result else None
    ctx = await grants.context(
        services, run, callee, [e.effect for e in entries if not e.undoes], key=entry.idempotency_key
    )
    return Write(
        start=lambda: services.runner.start(callee.hooks["undo"], ctx, parsed, result),
        timeout=callee.tool.timeout,
        reviewers=callee.tool.reviewers,
    )
