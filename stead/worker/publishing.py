"""Tells the API which agents there are, and again when a toolset's tools change."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from stead.activities.services import Services
from stead.store import workers
from stead.store.database import DatabaseAway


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
        while True:
            await asyncio.sleep(0.5)
            with suppress(DatabaseAway):
                await publish()

    await publish()
    keeping = asyncio.create_task(keep_current())
    try:
        yield
    finally:
        keeping.cancel()
        await asyncio.wait([keeping])
