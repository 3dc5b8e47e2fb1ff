"""The outbox of webhooks. A row is written with its event, and claimed for one attempt at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal

from pydantic import BaseModel, Field

from stead.store.database import Connection
from stead.store.time_range import TimeRange
from stead.store.webhooks import EventType, Format

KEPT = timedelta(days=7)

# Each webhook's queue is read by itself, so that one with a long backlog neither hides nor slows the others.
_CLAIM = """
UPDATE deliveries SET attempts = attempts + 1, last_attempt_at = now(), next_attempt_at = now() + $4
FROM webhooks WHERE webhooks.id = webhook_id AND deliveries.id = ANY(ARRAY(
    SELECT due.id FROM webhooks hook,
    LATERAL (SELECT cardinality(array_positions($1::text[], hook.id)) AS busy) load,
    LATERAL (
        SELECT id FROM deliveries WHERE webhook_id = hook.id AND next_attempt_at <= now()
        ORDER BY next_attempt_at LIMIT $2 - busy FOR NO KEY UPDATE SKIP LOCKED) due
    WHERE disabled_at IS NULL ORDER BY busy LIMIT $3))
RETURNING deliveries.id, webhook_id, type, deliveries.created_at, attempts, format, data, url, secret"""


class Delivery(BaseModel):
    id: str = Field(description="The `webhook-id` header of every attempt.")
    type: EventType
    run_id: str
    status: Literal["pending", "delivered", "failed"]
    attempts: int
    response_status: int | None = Field(description="The endpoint's answer to the latest attempt.")
    error: str | None
    created_at: datetime
    last_attempt_at: datetime | None
    next_attempt_at: datetime | None


@dataclass(frozen=True)
class Claim:
    id: str
    webhook_id: str
    type: EventType
    created_at: datetime
    attempts: int
    format: Format
    data: dict[str, Any]
    url: str = field(repr=False)
    secret: str = field(repr=False)


async def add(connection: Connection, tenant: str, run_id: str, type: EventType, data: dict[str, Any]) -> None:
    # The lock skips a webhook that is being deleted. The foreign key alone would fail the run's transaction.
    await connection.execute(
        "INSERT INTO deliveries (webhook_id, run_id, type, data) SELECT id, $2, $3, $4 FROM webhooks"
        " WHERE tenant = $1 AND $3 = ANY(events) AND disabled_at IS NULL FOR KEY SHARE",
        *(tenant, run_id, type, data),
    )


async def any_due(connection: Connection) -> bool:
    select = "SELECT min(next_attempt_at) <= now() FROM deliveries WHERE status = 'pending'"
    return bool(await connection.fetchval(select))


async def claim(connection: Connection, busy: Sequence[str], each: int, most: int, lease: timedelta) -> list[Claim]:
    """Claim up to `most` due deliveries for one attempt, so that no webhook has more than `each` in flight.

    `busy` names a webhook once for each attempt that the caller already has in flight.
    """
    return [Claim(*record) for record in await connection.fetch(_CLAIM, busy, each, most, lease)]


async def save_outcome(
    connection: Connection, claim: Claim, response_status: int | None, error: str | None, retry_in: timedelta | None
) -> None:
    """Record how an attempt went. A success always counts, and a failure only if no later attempt has been claimed."""
    if error is None:
        status = "delivered"
    elif retry_in is None:
        status = "failed"
    else:
        status = "pending"
    await connection.execute(
        "UPDATE deliveries SET status = $3, response_status = $4, error = $5, next_attempt_at = now() + $6"
        " WHERE id = $1 AND ($3 = 'delivered' OR attempts = $2 AND status = 'pending')",
        *(claim.id, claim.attempts, status, response_status, error, retry_in),
    )


async def recent(
    connection: Connection, webhook_id: str, before: int, limit: int, during: TimeRange
) -> list[tuple[int, Delivery]]:
    condition, values = during.narrow("created_at", "webhook_id = $1 AND seq < $2", [webhook_id, before, limit])
    select = f"SELECT seq, {', '.join(Delivery.model_fields)} FROM deliveries WHERE {condition}"
    records = await connection.fetch(f"{select} ORDER BY seq DESC LIMIT $3", *values)
    return [(record["seq"], Delivery.model_validate(dict(record))) for record in records]


async def prune(connection: Connection) -> None:
    await connection.execute(
        "DELETE FROM deliveries WHERE id = ANY(ARRAY("
        " SELECT id FROM deliveries WHERE created_at < now() - $1::interval ORDER BY created_at"
        " LIMIT 10000 FOR UPDATE SKIP LOCKED))",
        KEPT,
    )
