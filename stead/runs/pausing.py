"""Pauses agents and tools, makes runs wait for a pause, and lets them go on afterwards.

A run's lock reads the pauses in the same statement, so a call is claimed only in a transaction that saw none. A change
to the pauses then outwaits the transactions that began before it, and no worker pays a round trip or takes a lock.
"""

import asyncio
import time
from contextlib import suppress

from stead.core.errors import Forbidden, NotFound, Paused, RetryLater, Unavailable
from stead.core.hints import suggest
from stead.core.incidents import Pause, PauseKind
from stead.core.ledger import FRESH_CLAIM_SECONDS
from stead.core.policy import Caller
from stead.core.text import clip, visible
from stead.runs import waiting
from stead.store import pauses, runs, waits, workers
from stead.store.database import Connection, Database
from stead.store.runs import RunTx
from stead.temporal import Temporal

LONGEST_WAIT_DAYS = 366
_SECONDS_FOR_TRANSACTIONS = 15
_SECONDS_TO_RELEASE = 5
_RELEASED_AT_ONCE = 4


async def pause(
    db: Database, caller: Caller, kind: PauseKind, name: str, tenant: str | None, reason: str | None
) -> Pause:
    """Pause for a tenant, or with None for all. Once this returns, no new call begins."""
    async with db.connection() as connection:
        await _require_known(connection, caller, kind, name)
        made = await pauses.add(connection, kind, name, tenant, reason, caller)
    if not await _outwait_transactions(db):
        raise Unavailable("The pause is on record, but one call may still begin. Send this again.", retry_after=1)
    await _outwait_claims(db, made)
    return made


async def unpause(
    db: Database, temporal: Temporal, caller: Caller, kind: PauseKind, name: str, tenant: str | None
) -> None:
    """Lift a pause, and wake its runs. The janitor wakes those for which there is no time here."""
    async with db.connection() as connection:
        if not await pauses.lift(connection, kind, name, tenant, caller):
            await _explain_missing(connection, caller, kind, name, tenant)
    await _outwait_transactions(db)
    await release(db, temporal, _SECONDS_TO_RELEASE)


async def release(db: Database, temporal: Temporal, seconds: float) -> int:
    """Wake the runs whose pause has been lifted, for about so many seconds at most. Returns how many."""

    async def wake(run_id: str, wait_id: str) -> None:
        with suppress(runs.NoSuchRun):
            async with runs.locked(db, run_id) as tx:
                await waiting.close_wait(tx, wait_id, "settled")
            await temporal.signal(run_id, wait_id)

    deadline = time.monotonic() + seconds
    woken = 0
    while time.monotonic() < deadline:
        async with db.connection() as connection:
            batch = await pauses.outlived_waits(connection, _RELEASED_AT_ONCE)
        if not batch:
            break
        await asyncio.gather(*(wake(run_id, wait_id) for run_id, wait_id in batch))
        woken += len(batch)
    return woken


def holds(tx: RunTx, tool: str | None = None) -> bool:
    """Whether a pause holds a call of this tool or, with None, the run's next step."""
    return pauses.holding(tx.pauses, tool) is not None


def require_unpaused(tx: RunTx, tool: str) -> None:
    if holds(tx, tool):
        raise Paused(tool)


async def hold(tx: RunTx, tool: str | None = None) -> str:
    """Make the run wait for the pause that `holds` it, and return the wait's id. Its calls share one wait."""
    pause_id = pauses.holding(tx.pauses, tool)
    assert pause_id
    wait_id = pauses.wait_id(pause_id, tx.run.id)
    wait = await waits.get(tx.connection, wait_id)
    if wait is None:
        found = await pauses.get(tx.connection, pause_id)
        summary = f"{found.paused_by} paused the {found.kind} {found.name}"
        summary += f": {found.reason}" if found.reason else "."
        await waiting.open_wait(tx, wait_id, "pause", summary, LONGEST_WAIT_DAYS * 86_400)
    elif wait.status != "open":
        raise RetryLater("The pause has just been lifted.", 0.05)
    return wait_id


async def known_to(connection: Connection, caller: Caller) -> set[tuple[str, str]]:
    """The kind and name of each agent and tool that the caller can see, those of sub-agents included."""
    known: set[tuple[str, str]] = set()
    for card in filter(caller.sees, await workers.agents(connection)):
        own = {card.name: [tool.name for tool in card.tools]}
        for agent, tools in (card.delegated_tools | own).items():
            known.add(("agent", agent))
            known.update(("tool", tool) for tool in tools)
    return known


async def _require_known(connection: Connection, caller: Caller, kind: PauseKind, name: str) -> None:
    """Refuse a misspelt name, whose pause would stop nothing. A card can lag behind a tool server, or lack a name."""
    names = sorted(each for of_kind, each in await known_to(connection, caller) if of_kind == kind)
    if name not in names and not await pauses.is_in_use(connection, kind, name, caller.scope):
        hint = clip(suggest(name, names), 500) if names else ""
        raise NotFound(f"There is no {kind} {clip(visible(name), 80)}. {hint}".strip())


async def _explain_missing(
    connection: Connection, caller: Caller, kind: PauseKind, name: str, tenant: str | None
) -> None:
    """Refuse an unpause that lifted nothing, if the caller would wrongly take the name to be free again."""
    await _require_known(connection, caller, kind, name)
    paused_for = await pauses.tenants_with(connection, kind, name)
    if None in paused_for:
        raise Forbidden(
            f"The {kind} {name} is paused for every tenant. Only the operator lifts that, with no `tenant`."
        )
    if paused_for and tenant is None:
        tenants = clip(", ".join(map(str, paused_for)), 300)
        raise NotFound(f"The {kind} {name} is paused only for these tenants: {tenants}. Name one with `tenant`.")


async def _outwait_transactions(db: Database) -> bool:
    """Wait for the transactions that may have read the pauses before they changed. False if one outlasts the wait."""
    deadline = time.monotonic() + _SECONDS_FOR_TRANSACTIONS
    async with db.connection() as connection:
        earlier = await pauses.transactions_on_runs(connection)
        while earlier and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
            earlier &= await pauses.transactions_on_runs(connection)
    return not earlier


async def _outwait_claims(db: Database, made: Pause) -> None:
    """Give the calls that were claimed before the pause the time to begin. A worker looks again at an older claim."""
    deadline = time.monotonic() + FRESH_CLAIM_SECONDS
    async with db.connection() as connection:
        while time.monotonic() < deadline:
            if not await pauses.has_claims(connection, made):
                return
            await asyncio.sleep(0.1)
