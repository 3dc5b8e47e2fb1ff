"""The agents on offer, and the service's health."""

from fastapi import APIRouter

from stead.api.backend import Back, Cursor, Page, Who
from stead.api.listing import During, OptionalLimit, TenantFilter, page_of_list
from stead.api.routing import Route
from stead.core.errors import NotFound
from stead.core.policy import Caller
from stead.core.records import AgentCard
from stead.store import views, workers

router = APIRouter(tags=["service"], route_class=Route)


@router.get("/v1/agents")
async def list_agents(
    back: Back, who: Who, tenant: TenantFilter, during: During, cursor: Cursor = None, limit: OptionalLimit = None
) -> Page[AgentCard]:
    """Those that the key may run. `since` and `until` go by when a worker last served one."""
    async with back.db.connection() as connection:
        cards = await workers.agents(connection)
        names = await views.agents_last_served(connection, during)
    if tenant:
        cards = [card for card in cards if card.is_for(tenant)]
    return page_of_list([_shown(card, who) for card in cards if card.name in names and who.sees(card)], cursor, limit)


@router.get("/v1/agents/{name}")
async def get_agent(name: str, back: Back, who: Who) -> AgentCard:
    async with back.db.connection() as connection:
        card = await workers.agent(connection, name)
    if card is None or not who.sees(card):
        raise NotFound("There is no such agent.")
    return _shown(card, who)


def _shown(card: AgentCard, who: Caller) -> AgentCard:
    """One tenant must not learn the names of the others."""
    if who.operator:
        return card
    card = card.model_copy(deep=True)
    card.tenants = card.tenants and [who.tenant]
    if card.gateway:
        card.gateway.agents = card.gateway.agents_for(who.tenant)
        for agent in card.gateway.agents:
            agent.tenants = agent.tenants and [who.tenant]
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
