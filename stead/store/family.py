"""A run together with its sub-agents' runs, at any depth."""

from collections.abc import Sequence

from stead.store.database import Connection

MEMBERS = (
    """(SELECT unnest($1::text[]) UNION SELECT id FROM runs WHERE ancestors != '{}' AND ancestors && $1::text[])"""
)
"""A subquery: the runs in the parameter $1, and their descendants."""


def under_agents(run_id: str, place: int) -> str:
    """A condition: the root of the run in the column `run_id` is a run of one of the agents in this parameter."""
    return f"({_root_agent(run_id)}) = ANY(${place})"


async def root_agent(connection: Connection, run_id: str) -> str | None:
    """The agent of a run's topmost ancestor, or of the run itself. None if there is no such run."""
    agent: str | None = await connection.fetchval(_root_agent("$1"), run_id)
    return agent


def _root_agent(run_id: str) -> str:
    return (
        "SELECT root.agent FROM runs member"
        " JOIN runs root ON root.id = coalesce(member.ancestors[cardinality(member.ancestors)], member.id)"
        f" WHERE member.id = {run_id}"
    )


async def descendants(connection: Connection, run_ids: Sequence[str]) -> dict[str, list[str]]:
    """Each descendant of these runs, with its ancestors."""
    select = "SELECT id, ancestors FROM runs WHERE ancestors != '{}' AND ancestors && $1::text[] ORDER BY seq"
    return {record["id"]: record["ancestors"] for record in await connection.fetch(select, run_ids)}


async def live_children(connection: Connection, run_id: str) -> list[str]:
    select = "SELECT id FROM runs WHERE ancestors != '{}' AND ancestors && ARRAY[$1::text] AND ancestors[1] = $1"
    return [record["id"] for record in await connection.fetch(f"{select} AND ended_at IS NULL", run_id)]


async def started_by(connection: Connection, run_id: str, step: int) -> list[str]:
    """The descendants that a run had started by a step."""
    select = "SELECT child_id FROM calls WHERE run_id = $1 AND step <= $2 AND child_id IS NOT NULL"
    children = [record["child_id"] for record in await connection.fetch(select, run_id, step)]
    return [*children, *await descendants(connection, children)]
