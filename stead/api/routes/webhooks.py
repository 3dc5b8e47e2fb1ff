"""Webhooks, and what became of their deliveries."""

from fastapi import APIRouter

from stead.api.backend import Back, Cursor, Limit, OtherTenant, Page, Who, position
from stead.api.listing import NEWEST, During, OptionalLimit, TenantFilter, page_of_list
from stead.api.routing import Route
from stead.core.errors import Invalid
from stead.net import Blocked
from stead.store import deliveries, webhooks
from stead.store.deliveries import Delivery
from stead.store.webhooks import CreatedWebhook, NewWebhook, Webhook
from stead.webhooks import addresses

router = APIRouter(prefix="/v1/webhooks", tags=["webhooks"], route_class=Route)


@router.post("", status_code=201)
async def create_webhook(body: NewWebhook, back: Back, who: Who, tenant: OtherTenant = None) -> CreatedWebhook:
    """It gets the tenant's events from now on, signed with the `secret` in this answer."""
    tenant = who.administered(tenant)
    try:
        addresses.check(back.settings, body.url)
    except Blocked as error:
        hint = "A private address, or http://, needs an entry in the operator's STEAD_WEBHOOK_ALLOW."
        raise Invalid(f"url: {error} {hint}") from error
    async with back.db.transaction() as connection:
        return await webhooks.create(connection, tenant, body)


@router.get("")
async def list_webhooks(
    back: Back, who: Who, during: During, tenant: OtherTenant = None, cursor: Cursor = None, limit: OptionalLimit = None
) -> Page[Webhook]:
    async with back.db.connection() as connection:
        found = await webhooks.of_tenant(connection, who.administered(tenant))
    return page_of_list([webhook for webhook in found if webhook.created_at in during], cursor, limit)


@router.get("/{webhook_id}")
async def get_webhook(webhook_id: str, back: Back, who: Who) -> Webhook:
    who.require("admin")
    async with back.db.connection() as connection:
        return await webhooks.get(connection, webhook_id, who.scope)


@router.delete("/{webhook_id}", status_code=204)
async def delete_webhook(webhook_id: str, back: Back, who: Who) -> None:
    """Its deliveries go with it, the pending ones too."""
    webhook = await get_webhook(webhook_id, back, who)
    async with back.db.connection() as connection:
        await webhooks.delete(connection, webhook)


@router.get("/{webhook_id}/deliveries")
async def list_deliveries(
    webhook_id: str,
    back: Back,
    who: Who,
    tenant: TenantFilter,
    during: During,
    cursor: Cursor = None,
    limit: Limit = 50,
) -> Page[Delivery]:
    """Those of the last 7 days, newest first."""
    who.require("admin")
    async with back.db.connection() as connection:
        webhook = await webhooks.get(connection, webhook_id, tenant)
        found = await deliveries.recent(connection, webhook.id, position(cursor, NEWEST), limit + 1, during)
    return Page.of(found, limit)
