"""Secrets for tools. The API stores them, and never returns their values."""

from typing import Annotated

from fastapi import APIRouter, Path, Query
from pydantic import BaseModel, ConfigDict, Field

from stead.api.backend import Back, Cursor, OtherTenant, Page, Who
from stead.api.listing import During, OptionalLimit, page_of_list
from stead.api.routing import Route
from stead.core.errors import Conflict, NotFound
from stead.store import secrets
from stead.store.secrets import Secret

router = APIRouter(prefix="/v1/secrets", tags=["tenants"], route_class=Route)

Name = Annotated[str, Path(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,127}$")]
User = Annotated[str | None, Query(min_length=1, max_length=200, description="Without it, the whole tenant's.")]


class SecretValue(BaseModel):
    model_config = ConfigDict(extra="forbid")

    value: str = Field(min_length=4, max_length=20_000)


@router.put("/{name}", status_code=204)
async def set_secret(
    name: Name, body: SecretValue, back: Back, who: Who, user: User = None, tenant: OtherTenant = None
) -> None:
    tenant = who.administered(tenant)
    if not back.db.cipher:
        raise Conflict("Secrets are stored encrypted. Set STEAD_ENCRYPTION_KEY for the API and the workers.")
    async with back.db.connection() as connection:
        await secrets.put(connection, back.db.cipher, tenant, user, name, body.value)


@router.get("")
async def list_secrets(
    back: Back, who: Who, during: During, tenant: OtherTenant = None, cursor: Cursor = None, limit: OptionalLimit = None
) -> Page[Secret]:
    """`since` and `until` go by `updated_at`."""
    async with back.db.connection() as connection:
        found = await secrets.listed(connection, who.administered(tenant))
    return page_of_list([secret for secret in found if secret.updated_at in during], cursor, limit)


@router.delete("/{name}", status_code=204)
async def delete_secret(name: Name, back: Back, who: Who, user: User = None, tenant: OtherTenant = None) -> None:
    async with back.db.connection() as connection:
        if not await secrets.delete(connection, who.administered(tenant), user, name):
            raise NotFound("There is no such secret.")
