"""The API's part in an inbound webhook: verify the delivery, and store it. It runs none of the user's code."""

import hashlib
import logging
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass

from stead.core.errors import NotFound, Unavailable
from stead.core.text import clean, clip, digest
from stead.core.triggers import InboundCard
from stead.store import inbound_deliveries, secrets, triggers
from stead.store.database import Database
from stead.store.inbound_deliveries import Arrival, Request
from stead.threads import off_loop
from stead.triggers import verifiers
from stead.triggers.verifiers import Received

log = logging.getLogger(__name__)

_NOT_KEPT = ("authorization", "proxy-authorization", "cookie")


@dataclass(frozen=True)
class Hook:
    agent: str
    card: InboundCard
    secret: str


async def find(db: Database, agent: str, name: str) -> Hook:
    async with db.connection() as connection:
        card = await triggers.inbound(connection, clean(agent), clean(name))
        if card is None:
            raise NotFound("There is no such webhook. A worker must have served its agent.")
        stored = await secrets.values(connection, db.cipher, card.tenant, None, [card.secret])
    secret = stored.get(card.secret, os.environ.get(card.secret))
    if not secret:
        log.error(
            "The webhook %s of %s refuses deliveries. Set %s, as a secret of the tenant %s or a variable of the API.",
            *(name, agent, card.secret, card.tenant),
        )
        raise Unavailable("The webhook's secret is not set. The API's log names it.", retry_after=60)
    return Hook(agent, card, secret)


async def receive(db: Database, hook: Hook, headers: Mapping[str, str], body: bytes) -> dict[str, str]:
    """Store a delivery unless it is a repeat, and return the answer for its sender."""
    received = Received(headers, body, time.time())
    verified = await off_loop(verifiers.verify, hook.card.verify, hook.secret, received)
    if verified.challenge is not None:
        return {"challenge": clean(verified.challenge)}
    arrival = await off_loop(_arrival, hook, received, verified.event_id)
    async with db.connection() as connection:
        return {"id": await inbound_deliveries.add(connection, arrival)}


def _arrival(hook: Hook, received: Received, senders_id: str | None) -> Arrival:
    event_id = senders_id or hashlib.sha256(received.body).hexdigest()
    headers = {name: value for name, value in received.headers.items() if name not in _NOT_KEPT}
    return Arrival(
        tenant=hook.card.tenant,
        agent=hook.agent,
        inbound=hook.card.name,
        event_id=clean(clip(event_id, 255)),
        repeat_key=digest(event_id),
        has_senders_id=bool(senders_id),
        request=Request(headers, received.body).to_json(),
    )
