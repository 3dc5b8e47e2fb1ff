"""The text that an agent's `instructions` function wrote for a run."""

from stead.store.database import Connection


async def save(connection: Connection, run_id: str, text: str) -> None:
    await connection.execute("INSERT INTO instructions VALUES ($1, $2)", run_id, text)


async def load(connection: Connection, run_id: str) -> str | None:
    """Return None for a run whose agent had fixed instructions, and for one that has been erased."""
    text: str | None = await connection.fetchval("SELECT body FROM instructions WHERE run_id = $1", run_id)
    return text
