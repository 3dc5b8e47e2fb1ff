"""The ledger's rows."""

from collections.abc import Sequence

from stead.core.ledger import Entry
from stead.core.records import Effect, Outcome
from stead.store import gateway_calls
from stead.store.database import Connection
from stead.store.family import MEMBERS
from stead.store.runs import RunRow
from stead.store.table import Table

ENTRIES = Table("effects", Entry)

_OWN = f"run_id = ANY(ARRAY{MEMBERS})"
_INHERITED = "id = ANY(ARRAY(SELECT unnest(inherited) FROM runs WHERE id = ANY($1)))"


async def get(connection: Connection, effect_id: str) -> Entry | None:
    return next(iter(await ENTRIES.select(connection, "WHERE id = $1", effect_id, to_change=True)), None)


async def outcome_of(connection: Connection, effect_id: str) -> Outcome | None:
    outcome: Outcome | None = await connection.fetchval("SELECT outcome FROM effects WHERE id = $1", effect_id)
    return outcome


async def of_runs(connection: Connection, run_ids: Sequence[str]) -> list[Entry]:
    """Every entry, those of undo hooks included, oldest first. Only `get` reads an entry's result."""
    return await ENTRIES.select(connection, "WHERE run_id = ANY($1) ORDER BY seq", run_ids, without="result")


async def of_families(connection: Connection, run_ids: Sequence[str], fingerprint: str | None = None) -> list[Entry]:
    """As `of_runs`, with their sub-agents' entries and those that a fork has inherited."""
    if fingerprint is None:
        return await ENTRIES.select(connection, f"WHERE {_OWN} OR {_INHERITED} ORDER BY seq", run_ids, without="result")
    clause = f"WHERE {_OWN} AND fingerprint = $2 OR {_INHERITED} AND fingerprint = $2 ORDER BY seq"
    return await ENTRIES.select(connection, clause, run_ids, fingerprint, without="result")


async def listed(connection: Connection, run_id: str) -> list[Effect]:
    """The writes of a run and of its sub-agents."""
    return [entry.effect for entry in await of_families(connection, [run_id]) if entry.undoes is None]


async def of_conversation(connection: Connection, run: RunRow, fingerprint: str | None = None) -> list[Entry]:
    """The writes of the whole conversation that this run, or its root, is part of.

    A gateway's caller has no conversation, so a write with this `fingerprint` is also looked for in its other calls.
    """
    select = "SELECT id FROM runs WHERE conversation_id = (SELECT conversation_id FROM runs WHERE id = $1)"
    run_ids = [record["id"] for record in await connection.fetch(select, run.root_id)]
    if fingerprint and run.gateway_caller:
        run_ids += await gateway_calls.with_twins(connection, run, fingerprint)
    return [entry for entry in await of_families(connection, run_ids, fingerprint) if entry.undoes is None]


async def latest_id(connection: Connection, run_id: str) -> str | None:
    """The newest write of a run or its sub-agents that may have changed something."""
    found: str | None = await connection.fetchval(
        f"""SELECT latest.id FROM {MEMBERS} AS members (member), LATERAL (
            SELECT id, seq FROM effects WHERE run_id = member AND outcome != 'failed' ORDER BY seq DESC LIMIT 1
        ) latest ORDER BY latest.seq DESC LIMIT 1""",
        [run_id],
    )
    return found


async def mark_undone(connection: Connection, effect_id: str) -> None:
    await connection.execute("UPDATE effects SET outcome = 'undone' WHERE id = $1", effect_id)
