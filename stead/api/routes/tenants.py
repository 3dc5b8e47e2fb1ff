"""Keys and limits."""

from typing import Annotated

from fastapi import APIRouter, Path

from stead.api.backend import Back, Cursor, Limit, Page, Who, position
from stead.api.bodies import Exact
from stead.api.listing import During, TenantFilter
from stead.api.routing import Route
from stead.core.errors import Forbidden
from stead.store import keys, limits
from stead.store.keys import IssuedKey, Key, NewKey
from stead.store.limits import Limits

router = APIRouter(prefix="/v1", tags=["tenants"], route_class=Route)

Tenant = Annotated[str, Path(pattern=keys.TENANT_PATTERN)]


@router.post("/keys", status_code=201)
async def create_key(body: NewKey, back: Back, who: Who) -> IssuedKey:
    who.require("admin")
    if who.scope not in (None, body.tenant):
        raise Forbidden(f"This key can make keys only for the tenant {who.tenant}.")
    who.check_new_key(body.agents, body.expires_at)
    async with back.db.transaction() as connection:
        return await keys.issue(connection, body)


@router.get("/keys")
async def list_keys(
    back: Back, who: Who, tenant: TenantFilter, during: During, cursor: Cursor = None, limit: Limit = 100
) -> Page[Key]:
    who.require("admin")
    async with back.db.connection() as connection:
        return Page.of(await keys.search(connection, tenant, who.agents, position(cursor, 0), limit + 1, during), limit)


@router.delete("/keys/{key_id}", status_code=204)
async def revoke_key(key_id: str, back: Back, who: Who) -> None:
    who.require("admin")
    async with back.db.connection() as connection:
        await keys.revoke(connection, key_id, who.scope, who.agents)


@router.get("/tenants/{tenant}/limits")
async def get_limits(tenant: Tenant, back: Back, who: Who) -> Limits:
    async with back.db.connection() as connection:
        return await limits.get(connection, who.administered(tenant))


@router.put("/tenants/{tenant}/limits")
async def set_limits(tenant: Tenant, body: Exact[Limits], back: Back, who: Who) -> Limits:
    """Replace all of a tenant's limits."""
    if not who.operator:
        raise Forbidden("Only the operator's key sets limits.")
    async with back.db.connection() as connection:
        await limits.put(connection, tenant, body)
    return body
