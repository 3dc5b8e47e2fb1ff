"""Finds the deliveries that this worker has handlers for. No worker needs to know of the others."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import timedelta
from typing import Any

from stead import background
from stead.engine.services import Services
from stead.engine.triggers import handling
from stead.store import inbound_deliveries
from stead.store.database import DatabaseAway
from stead.store.inbound_deliveries import HookName
from stead.triggers import declarations

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.25
_CLAIM = timedelta(seconds=handling.HANDLER_SECONDS * 2)
_IN_ORDER_SECONDS = 1.0
"""How long the next delivery waits for the one before it. A slow handler holds up no others for longer."""
_AT_ONCE_FOR_A_HOOK = 30


@asynccontextmanager
async def handling_deliveries(services: Services) -> AsyncIterator[None]:
    handlers = {
        (agent, name): handler
        for agent, deployed in services.agents.items()
        for name, handler in declarations.handlers(deployed.agent.triggers).items()
        if deployed.public
    }
    if not handlers:
        yield
        return
    poller = _Poller(services, handlers)
    try:
        async with background.running(poller.poll()):
            yield
    finally:
        await poller.drain(min(services.settings.drain_seconds, 3))


class _Poller:
    def __init__(self, services: Services, handlers: dict[HookName, Callable[..., Any]]) -> None:
        self._services = services
        self._handlers = handlers
        self._claiming: dict[HookName, asyncio.Task[None]] = {}
        self._in_flight: dict[HookName, set[asyncio.Task[None]]] = {hook: set() for hook in handlers}

    async def poll(self) -> None:
        while True:
            idle = [hook for hook in self._handlers if hook not in self._claiming or self._claiming[hook].done()]
            try:
                async with self._services.db.connection() as connection:
                    with_work = await inbound_deliveries.hooks_with_work(connection, idle)
                for hook in with_work:
                    self._claiming[hook] = asyncio.create_task(self._claim_all(hook))
            except DatabaseAway as error:
                log.debug("Deliveries wait for Postgres: %s", error)
            except Exception:
                log.exception("Could not look for deliveries")
            await asyncio.sleep(_POLL_SECONDS)

    async def drain(self, seconds: float) -> None:
        """Wait for the deliveries in flight, then cancel the rest. Another worker takes those over."""
        for task in self._claiming.values():
            task.cancel()
        await background.drain({*self._claiming.values()}.union(*self._in_flight.values()), seconds)

    async def _claim_all(self, hook: HookName) -> None:
        """Handle a webhook's deliveries, oldest first, until none is due."""
        services = self._services
        in_flight = self._in_flight[hook]
        # Without its lease, this worker's own claims would look abandoned.
        while len(in_flight) < _AT_ONCE_FOR_A_HOOK and services.lease.held:
            try:
                # In a transaction, so that a row which this process cannot unseal stays unclaimed.
                async with services.db.transaction() as connection:
                    claim = await inbound_deliveries.claim(connection, hook, services.lease.worker, _CLAIM)
            except DatabaseAway as error:
                log.debug("Deliveries wait for Postgres: %s", error)
                return
            if claim is None:
                return
            task = asyncio.create_task(handling.handle(services, claim, self._handlers[hook]))
            in_flight.add(task)
            task.add_done_callback(in_flight.discard)
            await asyncio.wait([task], timeout=_IN_ORDER_SECONDS)
