"""The tools that servers listed for a run's own user. Any worker can then serve the run without asking again."""

from typing import Any

from stead.store.database import Connection

Listings = dict[str, list[dict[str, Any]] | None]
"""Each server's tools, by its toolset's key. None for a server that the run goes on without."""


async def save(connection: Connection, run_id: str, listings: Listings) -> None:
    await connection.execute("INSERT INTO tool_listings VALUES ($1, $2) ON CONFLICT DO NOTHING", run_id, listings)


async def load(connection: Connection, run_id: str) -> Listings | None:
    found: Listings | None = await connection.fetchval("SELECT listings FROM tool_listings WHERE run_id = $1", run_id)
    return found
