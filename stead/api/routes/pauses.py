"""Pausing agents and tools."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query
from pydantic import BaseModel, ConfigDict, Field

from stead.api.backend import Back, Cursor, Limit, Page, Who, position
from stead.api.listing import NEWEST, During, TenantFilter
from stead.api.routing import Route
from stead.core.errors import NotFound
from stead.core.incidents import Pause
from stead.core.policy import Caller
from stead.core.text import clip, visible
from stead.runs import pausing
from stead.store import pauses
from stead.store.keys import TENANT_PATTERN

router = APIRouter(prefix="/v1/pauses", tags=["pauses"], route_class=Route)


class NewPause(BaseModel):
    model_config = ConfigDict(extra="forbid")

    reason: str | None = Field(default=None, max_length=1000, description="Shown to everyone whom the pause affects.")


async def _paused_for(
    who: Who,
    tenant: Annotated[
        str | None, Query(pattern=TENANT_PATTERN, description="For the operator. By default, every tenant.")
    ] = None,
) -> str | None:
    who.administered(tenant)
    return tenant or who.scope


PausedFor = Annotated[str | None, Depends(_paused_for)]


@router.get("")
async def list_pauses(
    back: Back,
    who: Who,
    tenant: TenantFilter,
    during: During,
    history: Annotated[bool, Query(description="Include those that have been lifted.")] = False,
    cursor: Cursor = None,
    limit: Limit = 100,
) -> Page[Pause]:
    """The pauses in force, newest first. A tenant's include the operator's for every tenant."""
    async with back.db.connection() as connection:
        among = None if who.operator else await pausing.known_to(connection, who)
        found = await pauses.search(
            connection,
            position(cursor, NEWEST),
            limit + 1,
            during,
            tenant=tenant,
            lifted_too=history,
            among=among,
            all_its_own=who.agents is None,
        )
    return Page.of(found, limit)


@router.put("/agents/{name}")
async def pause_agent(name: str, back: Back, who: Who, tenant: PausedFor, body: NewPause | None = None) -> Pause:
    """Once this has answered, its runs and their sub-agents begin no model call and no tool call. They wait."""
    _require_agent(who, name)
    return await pausing.pause(back.db, who, "agent", name, tenant, body.reason if body else None)


@router.delete("/agents/{name}", status_code=204)
async def unpause_agent(name: str, back: Back, who: Who, tenant: PausedFor) -> None:
    _require_agent(who, name)
    await pausing.unpause(back.db, back.temporal, who, "agent", name, tenant)


@router.put("/tools/{name}")
async def pause_tool(name: str, back: Back, who: Who, tenant: PausedFor, body: NewPause | None = None) -> Pause:
    """Once this has answered, no call of it begins, in any agent, approved or not. A call in flight finishes."""
    return await pausing.pause(back.db, who, "tool", name, tenant, body.reason if body else None)


@router.delete("/tools/{name}", status_code=204)
async def unpause_tool(name: str, back: Back, who: Who, tenant: PausedFor) -> None:
    await pausing.unpause(back.db, back.temporal, who, "tool", name, tenant)


def _require_agent(who: Caller, name: str) -> None:
    if not who.may_use(name):
        raise NotFound(f"There is no agent {clip(visible(name), 80)}.")
