"""The agents on offer, and the service's health."""

from fastapi import APIRouter

from stead.api.backend import Back, Page, Who
from stead.core.errors import Refused
from stead.core.records import AgentCard
from stead.store import workers

router = APIRouter(tags=["service"])


@router.get("/v1/agents")
async def list_agents(back: Back, who: Who) -> Page[AgentCard]:
    async with back.db.connection() as connection:
        return Page(items=await workers.agents(connection))


@router.get("/v1/agents/{name}")
async def get_agent(name: str, back: Back, who: Who) -> AgentCard:
    async with back.db.connection() as connection:
        card = await workers.agent(connection, name)
    if card is None:
        raise Refused(404, "There is no such agent.")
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
