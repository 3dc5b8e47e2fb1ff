"""Runs the janitor. A queue's workers take turns in Postgres, since Temporal Cloud bills each activity and timer."""

import asyncio
import logging

from stead.core.errors import SteadError
from stead.engine import janitor
from stead.engine.services import Services
from stead.store import pollers
from stead.store.database import DatabaseAway
from stead.temporal import TemporalAway

log = logging.getLogger(__name__)

BACKSTOP_SECONDS = 600.0
"""How often Temporal's schedule sweeps as well, in case the worker that has the turn hangs."""
_SWEEPS_BETWEEN_CHECKS = 6


async def keep_sweeping(services: Services, queue: str) -> None:
    pause = services.settings.janitor_seconds
    worker = services.lease.worker
    while True:
        try:
            async with services.db.connection() as connection:
                has_turn = await pollers.claim_sweep(connection, queue, worker, pause)
            if has_turn:
                await janitor.sweep(services, queue)
                async with services.db.connection() as connection:
                    await pollers.finish_sweep(connection, queue, worker)
        except DatabaseAway as error:
            log.debug("The janitor waits for Postgres: %s", error)
        except Exception:
            log.exception("The janitor could not take its turn.")
        await asyncio.sleep(pause)


async def keep_backstop(services: Services, queue: str) -> None:
    """Make the janitor's schedule, and the search attributes, again whenever Temporal has lost them."""
    while True:
        await asyncio.sleep(services.settings.janitor_seconds * _SWEEPS_BETWEEN_CHECKS)
        try:
            if await services.temporal.restore_janitor(queue, BACKSTOP_SECONDS):
                log.warning("Temporal had lost the janitor's schedule. It is back.")
        except TemporalAway as error:
            log.debug("Temporal is away: %s", error)
        except SteadError as error:
            log.warning("The janitor's schedule is missing. %s", error)
