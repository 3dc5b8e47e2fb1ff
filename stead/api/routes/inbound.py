"""Inbound webhooks, and their deliveries."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect

from stead.api.backend import Back, Cursor, Limit, Page, Who, position
from stead.api.guard import read_body
from stead.api.listing import NEWEST, During, TenantFilter
from stead.api.routing import Route
from stead.core.errors import Malformed
from stead.core.triggers import DeliveryStatus, InboundDelivery
from stead.store import inbound_deliveries
from stead.threads import off_loop
from stead.triggers import receiving

router = APIRouter(tags=["triggers"], route_class=Route)


# Not in the OpenAPI document: each sender has its own body and headers, and sends no API key.
@router.post("/hooks/{agent}/{name}", include_in_schema=False)
async def receive_delivery(agent: str, name: str, request: Request, back: Back) -> Response:
    hook = await receiving.find(back.db, agent, name)
    try:
        body = await read_body(request, back.settings.max_body_bytes)
    except ClientDisconnect as error:
        raise Malformed("The sender hung up before the end of the body.") from error
    answer = await receiving.receive(back.db, hook, dict(request.headers), body)
    return JSONResponse(answer, 200 if "challenge" in answer else 202)


@router.get("/v1/deliveries")
async def list_inbound_deliveries(
    back: Back,
    who: Who,
    tenant: TenantFilter,
    during: During,
    agent: str | None = None,
    inbound: str | None = None,
    status: DeliveryStatus | None = None,
    cursor: Cursor = None,
    limit: Limit = 50,
) -> Page[InboundDelivery]:
    """What inbound webhooks have received, newest first."""
    who.require("admin")
    filters = {"tenant": tenant, "agent": agent, "inbound": inbound, "status": status}
    async with back.db.connection() as connection:
        found = await inbound_deliveries.search(
            connection, position(cursor, NEWEST), limit + 1, during, who.agents, **filters
        )
    return Page.of(found, limit)


@router.get("/v1/deliveries/{delivery_id}")
async def get_inbound_delivery(delivery_id: str, back: Back, who: Who) -> InboundDelivery:
    """With its headers and its body."""
    who.require("admin")
    async with back.db.connection() as connection:
        delivery = await inbound_deliveries.get(connection, delivery_id, who.scope)
        stored = await inbound_deliveries.stored_request(connection, delivery_id)
    if stored:
        request = await off_loop(inbound_deliveries.Request.from_json, stored)
        delivery.headers = request.headers
        delivery.body = request.body.decode(errors="replace")
    return delivery


@router.post("/v1/deliveries/{delivery_id}/retry", status_code=202)
async def retry_inbound_delivery(delivery_id: str, back: Back, who: Who) -> InboundDelivery:
    """Give a failed delivery to the handler that is deployed now. One that is pending or waiting stays as it is."""
    who.require("admin")
    async with back.db.connection() as connection:
        await inbound_deliveries.retry(connection, await inbound_deliveries.get(connection, delivery_id, who.scope))
        return await inbound_deliveries.get(connection, delivery_id, who.scope)


@router.delete("/v1/deliveries/{delivery_id}", status_code=204)
async def erase_inbound_delivery(delivery_id: str, back: Back, who: Who) -> None:
    """Erase its content, but not that of its run. One that is not handled yet fails. A repeat still starts nothing."""
    who.require("admin")
    async with back.db.connection() as connection:
        delivery = await inbound_deliveries.get(connection, delivery_id, who.scope)
        await inbound_deliveries.erase(connection, delivery.id)
