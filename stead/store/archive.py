"""A conversation's messages across all its segments."""

from typing import Any

from stead.store.database import Connection


async def latest(connection: Connection, conversation_id: str, count: int) -> list[dict[str, Any]]:
    """Oldest first."""
    select = "SELECT body FROM messages WHERE conversation_id = $1 ORDER BY seq DESC LIMIT $2"
    return [record["body"] for record in reversed(await connection.fetch(select, conversation_id, count))]
