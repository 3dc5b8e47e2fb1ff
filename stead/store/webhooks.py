"""A tenant's webhooks: where its events go."""

import base64
import secrets
from datetime import datetime
from typing import Any, Literal, get_args
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field

from stead.core.errors import Conflict, NotFound
from stead.store.database import Connection
from stead.store.table import new_id, where

EventType = Literal["review.opened", "review.reminder", "review.expired", "run.ended"]
Format = Literal["json", "slack"]

MAX_PER_TENANT = 20
_LOCK = 0x486F6F6B


class NewWebhook(BaseModel):
    model_config = ConfigDict(extra="forbid")

    url: str = Field(max_length=2000, pattern=r"^https?://[!-~]+$")
    events: list[EventType] = Field(default=list(get_args(EventType)), min_length=1, max_length=20)
    format: Format = "json"


class Webhook(BaseModel):
    id: str
    tenant: str
    url: str = Field(description="Without what is likely a credential: its query, and for Slack its path.")
    events: list[EventType]
    format: Format
    created_at: datetime
    disabled_at: datetime | None = Field(description="When the endpoint answered 410 Gone. Nothing more is sent.")


class CreatedWebhook(Webhook):
    secret: str = Field(description="Verifies signatures. Shown this once.")


async def create(connection: Connection, tenant: str, new: NewWebhook) -> CreatedWebhook:
    """Add a webhook, with a new signing secret. Call it in a transaction."""
    await connection.execute("SELECT pg_advisory_xact_lock($1, hashtext($2))", _LOCK, tenant)
    if await connection.fetchval("SELECT count(*) FROM webhooks WHERE tenant = $1", tenant) >= MAX_PER_TENANT:
        raise Conflict(f"A tenant may have {MAX_PER_TENANT} webhooks. Delete one first.")
    secret = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
    record = await connection.fetchrow(
        "INSERT INTO webhooks (id, tenant, url, secret, format, events) VALUES ($1, $2, $3, $4, $5, $6) RETURNING *",
        *(new_id("hook"), tenant, new.url, secret, new.format, list(dict.fromkeys(new.events))),
    )
    return CreatedWebhook(**dict(_load(record)), secret=secret)


async def of_tenant(connection: Connection, tenant: str) -> list[Webhook]:
    return list(map(_load, await connection.fetch("SELECT * FROM webhooks WHERE tenant = $1 ORDER BY seq", tenant)))


async def get(connection: Connection, webhook_id: str, tenant: str | None) -> Webhook:
    condition, values = where(id=webhook_id, tenant=tenant)
    record = await connection.fetchrow(f"SELECT * FROM webhooks WHERE {condition}", *values)
    if record is None:
        raise NotFound("There is no such webhook.")
    return _load(record)


async def delete(connection: Connection, webhook: Webhook) -> None:
    await connection.execute("DELETE FROM webhooks WHERE id = $1", webhook.id)


async def disable(connection: Connection, webhook_id: str) -> None:
    """Disable a webhook, and fail its pending deliveries. Call it in a transaction."""
    # Only this strongest lock waits for those who are adding a delivery, which would otherwise stay pending.
    await connection.execute("SELECT FROM webhooks WHERE id = $1 FOR UPDATE", webhook_id)
    await connection.execute("UPDATE webhooks SET disabled_at = coalesce(disabled_at, now()) WHERE id = $1", webhook_id)
    await connection.execute(
        "UPDATE deliveries SET status = 'failed', next_attempt_at = NULL, error = $2"
        " WHERE webhook_id = $1 AND status = 'pending'",
        *(webhook_id, "The endpoint answered 410 Gone, so the webhook was disabled."),
    )


def _load(record: Any) -> Webhook:
    """Make a `Webhook` from its row, without the parts of the URL that may be a credential."""
    url = urlsplit(record["url"])
    if record["format"] == "slack":
        path = "/…"
    elif url.query:
        path = f"{url.path}?…"
    else:
        path = url.path
    fields = {name: record[name] for name in Webhook.model_fields}
    return Webhook(**{**fields, "url": f"{url.scheme}://{url.netloc}{path}"})
