"""Holds each key and each person to their tenant's `requests_per_minute`."""

from typing import Literal

from stead.core.errors import LimitReached
from stead.store.database import Connection

_TABLES = {"key": "keys", "person": "people"}


async def count(connection: Connection, kind: Literal["key", "person"], principal_id: str, limit: int | None) -> None:
    """Count a request, and refuse one past the limit."""
    if not limit:
        return
    ((made, left),) = await connection.fetch(
        f"UPDATE {_TABLES[kind]} SET"
        " window_requests = CASE WHEN window_start > now() - interval '1 min' THEN window_requests + 1 ELSE 1 END,"
        " window_start = CASE WHEN window_start > now() - interval '1 min' THEN window_start ELSE now() END"
        " WHERE id = $1 RETURNING window_requests, window_start + interval '1 min' - now()",
        principal_id,
    )
    if made > limit:
        raise LimitReached(f"This {kind} may make {limit} requests a minute.", retry_after=left.total_seconds())
