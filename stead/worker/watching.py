"""What a worker does in the background, beside its workflows and activities."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from stead import background
from stead.activities.heartbeats import Heartbeats
from stead.engine.services import Services
from stead.store import pollers
from stead.store.database import DatabaseAway
from stead.tools.runner import Runner
from stead.worker import rescuing, sweeping

log = logging.getLogger(__name__)


@asynccontextmanager
async def watched(services: Services, queue: str, heartbeats: Heartbeats) -> AsyncIterator[None]:
    jobs = [
        _report_blocked_loop(services.runner),
        heartbeats.watch_for_stops(),
        rescuing.keep_rescuing(services, queue),
        _allow_quick_reads(services),
    ]
    if services.settings.janitor_seconds:
        jobs += [sweeping.keep_sweeping(services, queue), sweeping.keep_backstop(services, queue)]
    async with background.running(*jobs):
        yield


async def _report_blocked_loop(runner: Runner) -> None:
    reported = None
    while True:
        await asyncio.sleep(1)
        blocker = runner.blocker
        if blocker and blocker != reported:
            log.error(
                "The event loop of async tools is blocked by %s. This worker is not ready until that ends. Make the"
                " function a plain `def`, or await what it waits for. It is here:\n%s",
                blocker,
                runner.stack(),
            )
        elif reported and not blocker:
            log.info("The event loop of async tools turns again.")
        reported = blocker


async def _allow_quick_reads(services: Services) -> None:
    """Wait until no worker of the first release is left. None can come back, since it refuses this schema."""
    while True:
        with suppress(DatabaseAway):
            async with services.db.connection() as connection:
                if await pollers.all_known(connection):
                    break
        await asyncio.sleep(10)
    services.quick_reads.are_allowed = True
