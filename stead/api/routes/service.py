"""The agents on offer, and the service's health."""

from fastapi import APIRouter

from stead.api.backend import Back, Cursor, Page, Who
from stead.api.listing import During, OptionalLimit, TenantFilter, page_of_list
from stead.api.routing import Route
from stead.core.errors import NotFound
from stead.core.records import AgentCard
from stead.store import views, workers

router = APIRouter(tags=["service"], route_class=Route)


@router.get("/v1/agents")
async def list_agents(
    back: Back, tenant: TenantFilter, during: During, cursor: Cursor = None, limit: OptionalLimit = None
) -> Page[AgentCard]:
    """Every tenant has the same agents. `since` and `until` go by when a worker last served one."""
    async with back.db.connection() as connection:
        cards = await workers.agents(connection)
        names = await views.agents_last_served(connection, during)
    return page_of_list([card for card in cards if card.name in names], cursor, limit)


@router.get("/v1/agents/{name}")
async def get_agent(name: str, back: Back, who: Who) -> AgentCard:
    async with back.db.connection() as connection:
        card = await workers.agent(connection, name)
    if card is None:
        raise NotFound("There is no such agent.")
    return card


@router.get("/healthz")
async def health() -> dict[str, str]:
    """The process is alive."""
    return {"status": "ok"}


@router.get("/readyz")
async def readiness(back: Back) -> dict[str, str]:
    """Postgres and Temporal both answer."""
    await back.db.ping()
    await back.temporal.ping()
    return {"status": "ok"}
