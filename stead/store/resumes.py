"""Which run resumes which."""

from collections.abc import Sequence

from stead.store import family
from stead.store.database import Connection
from stead.store.runs import RunTx


async def add(connection: Connection, run_id: str, resumed_from: str) -> None:
    await connection.execute(
        "INSERT INTO resumes VALUES ($1, $2, array_append((SELECT chain FROM resumes WHERE run_id = $2), $2))",
        *(run_id, resumed_from),
    )


async def links(connection: Connection, run_ids: Sequence[str]) -> dict[str, str]:
    """From each resumed run to the one that resumes it, where either is among these."""
    select = "SELECT resumed_from, run_id FROM resumes WHERE run_id = ANY($1) OR resumed_from = ANY($1)"
    return {record["resumed_from"]: record["run_id"] for record in await connection.fetch(select, run_ids)}


async def chain_of(connection: Connection, run_id: str) -> list[str]:
    """The runs that this one resumes, directly or not. Oldest first."""
    return list(await connection.fetchval("SELECT chain FROM resumes WHERE run_id = $1", run_id) or ())


async def earlier_runs(connection: Connection, run_id: str) -> set[str]:
    """The runs of its chain, with their sub-agents' runs."""
    chain = await chain_of(connection, run_id)
    if not chain:
        return set()
    return {*chain, *await family.descendants(connection, chain)}


async def adopt_mail(tx: RunTx) -> None:
    """Make what the resumed runs left unread this run's own, so that its first mail is the goal."""
    await tx.connection.execute(
        "UPDATE inbox SET run_id = $1 WHERE run_id IN (SELECT unnest(chain) FROM resumes WHERE run_id = $1)", tx.run.id
    )
