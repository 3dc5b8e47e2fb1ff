"""Tells the API which agents and triggers there are, and again when a toolset's tools change."""

import asyncio
import itertools
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from stead import background
from stead.core.records import AgentCard
from stead.engine.deployed_agent import DeployedAgent
from stead.engine.services import Services
from stead.engine.triggers import polling, syncing
from stead.store import workers
from stead.store.database import DatabaseAway

log = logging.getLogger(__name__)


@asynccontextmanager
async def published(services: Services, queue: str) -> AsyncIterator[None]:
    """Offer the public agents and their triggers until the block ends."""
    async with (
        _cards_published(services, queue),
        syncing.in_step(services, queue),
        polling.handling_deliveries(services),
    ):
        yield


@asynccontextmanager
async def _cards_published(services: Services, queue: str) -> AsyncIterator[None]:
    """Publish the public agents' cards, and keep them current until the block ends."""
    published_tools: dict[str, object] = {}

    async def publish(names: list[str]) -> None:
        current = {name: services.agents[name].tools for name in names}
        changed = [services.agents[name] for name, tools in current.items() if published_tools.get(name) is not tools]
        if changed:
            async with services.db.connection() as connection:
                await workers.publish(connection, [_card(services, deployed, queue) for deployed in changed])
            published_tools.update(current)

    async def keep_current() -> None:
        failing: set[str] = set()
        for tick in itertools.count(1):
            await asyncio.sleep(0.5)
            if tick % 10 == 0:
                with suppress(DatabaseAway):
                    await _heartbeat(services, queue, published_tools)
            for name in public:
                try:
                    await publish([name])
                    failing.discard(name)
                except DatabaseAway:
                    break
                except Exception:
                    if name not in failing:
                        log.exception("The changed tools of agent %s could not be published.", name)
                    failing.add(name)

    public = [name for name, deployed in services.agents.items() if deployed.public]
    async with services.db.connection() as connection:
        await workers.announce(connection, services.lease.worker, queue, list(services.agents))
    await publish(public)
    try:
        async with background.running(keep_current()):
            yield
    finally:
        with suppress(DatabaseAway):
            async with services.db.connection() as connection:
                await workers.withdraw(connection, services.lease.worker)


def _card(services: Services, deployed: DeployedAgent, queue: str) -> AgentCard:
    """An agent's card, which also names its sub-agents' tools: those agents may have no card of their own."""
    card = deployed.card(services.runtime_tools, queue)
    card.undo_hooks = deployed.undo_hooks(services.agents)
    below = list(deployed.agent.agents)
    while below:
        child = below.pop()
        if child.name not in card.delegated_tools:
            card.delegated_tools[child.name] = list(services.agents[child.name].tools)
            below += child.agents
    return card


async def _heartbeat(services: Services, queue: str, published_tools: dict[str, object]) -> None:
    """Say that this worker still serves its agents, and mark for publishing again those whose cards no longer hold."""
    async with services.db.connection() as connection:
        await workers.announce(connection, services.lease.worker, queue, list(services.agents))
        still_published = await workers.heartbeat_agents(connection, queue, list(published_tools))
        for forgotten in published_tools.keys() - still_published:
            del published_tools[forgotten]
