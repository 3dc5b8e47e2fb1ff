"""Tells the API which agents there are, and again when a toolset's tools change."""

import asyncio
import itertools
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from stead.activities.services import Services
from stead.store import workers
from stead.store.database import DatabaseAway

log = logging.getLogger(__name__)


@asynccontextmanager
async def published(services: Services, queue: str) -> AsyncIterator[None]:
    told: dict[str, object] = {}

    async def publish() -> None:
        current = {name: served.tools for name, served in services.agents.items() if served.public}
        if changed := [services.agents[name] for name, tools in current.items() if told.get(name) is not tools]:
            async with services.db.connection() as connection:
                await workers.publish(connection, [served.card(queue) for served in changed])
            told.update(current)

    async def keep_current() -> None:
        for tick in itertools.count(1):
            await asyncio.sleep(0.5)
            with suppress(DatabaseAway):
                if tick % 10 == 0:
                    await _vouch(services, queue, told, warn=tick == 40)
                await publish()

    await publish()
    keeping = asyncio.create_task(keep_current())
    try:
        yield
    finally:
        keeping.cancel()
        await asyncio.wait([keeping])


async def _vouch(services: Services, queue: str, told: dict[str, object], *, warn: bool) -> None:
    async with services.db.connection() as connection:
        for forgotten in told.keys() - await workers.vouch(connection, queue, list(told)):
            del told[forgotten]
        stranded = await workers.stranded(connection, queue) if warn else {}
    for other, count in stranded.items():
        log.warning(
            "%d runs wait on the queue %s, which no worker polls. Start one with --queue %s.", count, other, other
        )
