"""A worker's background checks: that its loop for async tools is not blocked, and that Temporal has its janitor."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from stead.core.errors import SteadError
from stead.engine.services import Services
from stead.temporal import TemporalAway
from stead.tools.runner import Runner

log = logging.getLogger(__name__)

_JANITOR_CHECK_SECONDS = 5


@asynccontextmanager
async def watched(services: Services, queue: str) -> AsyncIterator[None]:
    tasks = [asyncio.create_task(_report_blocked_loop(services.runner))]
    if services.settings.janitor_seconds:
        tasks.append(asyncio.create_task(_keep_janitor(services, queue)))
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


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


async def _keep_janitor(services: Services, queue: str) -> None:
    """Restore the janitor's schedule whenever Temporal has lost it.

    The janitor restarts the runs that Temporal has lost, but its own schedule is lost with them.
    """
    while True:
        await asyncio.sleep(_JANITOR_CHECK_SECONDS)
        try:
            if await services.temporal.restore_janitor(queue, services.settings.janitor_seconds):
                log.warning("Temporal had lost the janitor's schedule. It is back, and will restart any lost runs.")
        except TemporalAway as error:
            log.debug("Temporal is away: %s", error)
        except SteadError as error:
            log.warning("The janitor's schedule is missing. %s", error)
