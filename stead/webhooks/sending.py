"""Sends the deliveries in the webhooks' outbox. Every worker does so, and none needs to know of the others."""

import asyncio
import logging
import random
import time
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from functools import partial

from stead import background
from stead.core import retry_after
from stead.core.text import clip, visible
from stead.net import Blocked, NoAnswer, Response, Unreachable
from stead.net.client import system_resolver
from stead.settings import Settings
from stead.store import deliveries, webhooks
from stead.store.database import Database, DatabaseAway
from stead.store.deliveries import Claim
from stead.webhooks import addresses, formats

log = logging.getLogger(__name__)

_MINUTE = 60
_HOUR = 3600
_BACKOFF = (5, 30, 2 * _MINUTE, 10 * _MINUTE, 30 * _MINUTE, _HOUR, 2 * _HOUR, 4 * _HOUR, 8 * _HOUR, 8 * _HOUR)
_LEASE = timedelta(seconds=addresses.ATTEMPT_SECONDS * 2)
_POLL_SECONDS = 1.0
_AT_ONCE_FOR_A_WEBHOOK = 4
_AT_ONCE = 400


@asynccontextmanager
async def delivering(db: Database, settings: Settings) -> AsyncIterator[None]:
    # A name server that does not answer must not use up the few threads that the rest of the process shares.
    lookups = ThreadPoolExecutor(_AT_ONCE, "webhook-lookup")
    sender = _Sender(db, settings, lookups)
    try:
        async with background.running(sender.poll()):
            yield
    finally:
        await sender.drain(min(settings.drain_seconds, 3))
        lookups.shutdown(wait=False)


def retry_in(attempts: int, header: str = "") -> timedelta | None:
    """How long to wait for the next attempt, or None after the last. Jitter spreads out what one outage failed."""
    if attempts > len(_BACKOFF):
        return None
    asked = min(retry_after.seconds(header) or 0, _HOUR)
    return timedelta(seconds=max(_BACKOFF[attempts - 1], asked) * random.uniform(1, 1.1))


class _Sender:
    def __init__(self, db: Database, settings: Settings, lookups: ThreadPoolExecutor) -> None:
        self._db = db
        self._public_url = settings.public_url
        self._guard = addresses.guard(settings)
        self._guard.resolve = partial(system_resolver, threads=lookups)
        self._in_flight: dict[asyncio.Task[None], str] = {}
        self._attempt_ended = asyncio.Event()

    async def poll(self) -> None:
        while True:
            self._attempt_ended.clear()
            try:
                for claim in await self._claim():
                    task = asyncio.create_task(self._deliver(claim))
                    self._in_flight[task] = claim.webhook_id
                    task.add_done_callback(self._on_attempt_done)
            except DatabaseAway as error:
                log.debug("Webhooks wait for Postgres: %s", error)
            except Exception:
                log.exception("Could not read the webhooks' outbox")
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS):
                    await self._attempt_ended.wait()

    async def drain(self, seconds: float) -> None:
        """Wait for the attempts in flight, then cancel the rest. Those are sent again when their claims lapse."""
        await background.drain(self._in_flight, seconds)

    async def _claim(self) -> list[Claim]:
        async with self._db.connection() as connection:
            if not await deliveries.any_due(connection):
                return []
        # In a transaction, so that a row which this process cannot unseal loses no attempt.
        async with self._db.transaction() as connection:
            busy = list(self._in_flight.values())
            return await deliveries.claim(connection, busy, _AT_ONCE_FOR_A_WEBHOOK, _AT_ONCE - len(busy), _LEASE)

    def _on_attempt_done(self, task: "asyncio.Task[None]") -> None:
        webhook_id = self._in_flight.pop(task)
        self._attempt_ended.set()
        if not task.cancelled() and (error := task.exception()):
            log.warning("The outcome of a delivery to %s was not recorded, so it is sent again: %s", webhook_id, error)

    async def _deliver(self, claim: Claim) -> None:
        response, error = await self._attempt(claim)
        status = None
        header = ""
        if response:
            status = response.status
            header = response.headers.get("retry-after", "")
        wait = retry_in(claim.attempts, header) if error else None
        if error and wait is None:
            log.warning("Gave up on the delivery %s to the webhook %s", claim.id, claim.webhook_id)
        async with self._db.connection() as connection:
            await deliveries.save_outcome(connection, claim, status, error, wait)
        if status == 410:
            async with self._db.transaction() as connection:
                await webhooks.disable(connection, claim.webhook_id)

    async def _attempt(self, claim: Claim) -> tuple[Response | None, str | None]:
        try:
            content = formats.body(claim, self._public_url)
            headers = formats.headers(claim, content, time.time())
            response = await self._guard.request("POST", claim.url, headers=headers, content=content)
        except Blocked as error:
            return None, f"{error} See STEAD_WEBHOOK_ALLOW."
        except (Unreachable, NoAnswer) as error:
            return None, clip(visible(str(error)), 300)
        except Exception:
            log.exception("Could not send the delivery %s", claim.id)
            return None, "Stead met a bug of its own. The worker's log has the traceback."
        if 200 <= response.status < 300:
            return response, None
        problem = f"The endpoint answered {response.status}."
        if 300 <= response.status < 400:
            problem += " Redirects are not followed."
        return response, problem
