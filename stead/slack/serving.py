"""Starts and stops all that the API does for Slack."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from stead.slack import web
from stead.slack.config import Config
from stead.slack.posting import posting
from stead.slack.presses import Presses
from stead.slack.socket_mode import listening
from stead.store.database import Database
from stead.temporal import Temporal


@asynccontextmanager
async def serving_slack(config: Config, db: Database, temporal: Temporal, issuer: str | None) -> AsyncIterator[Presses]:
    client = web.connect(config)
    presses = Presses(db, temporal, config, client, issuer)
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(posting(db, config, client))
        stack.push_async_callback(presses.drain)
        if config.app_token:
            await stack.enter_async_context(listening(config.app_token, client, presses.accept))
        yield presses
