"""Takes one delivery through its handler, and does what the handler returns."""

import logging
from collections.abc import Awaitable, Callable
from datetime import timedelta
from functools import partial
from typing import Any, Concatenate, ParamSpec, TypeVar

import httpx2

from stead.core.errors import Invalid, LimitReached, Refused, RetryLater, Unavailable
from stead.core.redact import preview
from stead.engine import user_code
from stead.engine.services import Services
from stead.engine.triggers import actions
from stead.engine.triggers.actions import Action
from stead.store import inbound_deliveries
from stead.store.database import Connection, retry_while_database_down
from stead.store.inbound_deliveries import Claim, Request
from stead.temporal import TemporalAway
from stead.threads import off_loop
from stead.triggers.handlers import InboundEvent
from stead.triggers.verifiers import parse_json

P = ParamSpec("P")
T = TypeVar("T")
log = logging.getLogger(__name__)

HANDLER_SECONDS = 60
_TRANSIENT_ATTEMPTS = 5
_LONGEST_PAUSE_FOR_A_LIMIT = 10.0
"""A daily cap lasts until midnight, but the operator may raise it sooner."""


async def handle(services: Services, claim: Claim, handler: Callable[..., Any]) -> None:
    """Make one attempt at a delivery, and record how it went."""
    try:
        await _attempt(services, claim, handler)
    except LimitReached as error:
        pause = timedelta(seconds=min(error.retry_after or 0, _LONGEST_PAUSE_FOR_A_LIMIT))
        await _store(services, inbound_deliveries.wait_for_limit, claim, str(error), pause)
    except RetryLater as later:
        await _store(services, inbound_deliveries.put_off, claim, str(later), timedelta(seconds=later.seconds))
    except TemporalAway:
        await _store(services, inbound_deliveries.put_off, claim, "Temporal is not answering.", timedelta(seconds=2))
    except Unavailable as error:
        await _store(services, inbound_deliveries.put_off, claim, str(error), timedelta(seconds=2))
    except Refused as error:
        log.warning("The delivery %s to the webhook %s of %s has failed.", claim.id, claim.inbound, claim.agent)
        await _store(services, inbound_deliveries.mark_failed, claim, str(error))
    except Exception:
        log.exception("Stead failed at the delivery %s", claim.id)
        why = "Stead met a bug of its own. The worker's log has the traceback."
        await _store(services, inbound_deliveries.mark_failed, claim, why)


async def _attempt(services: Services, claim: Claim, handler: Callable[..., Any]) -> None:
    stored = claim.action
    if stored is None:
        returned = await _call_handler(services, claim, handler)
        if returned is None:
            await _store(services, inbound_deliveries.mark_handled, claim, None)
            return
        stored = await off_loop(actions.to_json, returned, claim.agent)
    action: Action = await off_loop(actions.from_json, stored)
    if claim.action is None and not await _store(services, inbound_deliveries.save_action, claim, stored, action.user):
        return
    run_id = await retry_while_database_down(partial(action.carry_out, services, claim))
    await _store(services, inbound_deliveries.mark_handled, claim, run_id)


async def _call_handler(services: Services, claim: Claim, handler: Callable[..., Any]) -> object:
    event = await off_loop(_event_of, claim)
    name = f"the handler of {claim.inbound}"
    attempt = await user_code.run(services, claim.id, name, handler, event, timeout=HANDLER_SECONDS)
    if attempt.kind == "returned":
        return attempt.value
    if attempt.kind == "timeout":
        raise Invalid(f"The handler did not return within {HANDLER_SECONDS} s.")
    why = f"The handler raised {preview(attempt.message, 2000)}"
    if attempt.did_nothing:
        why = f"The handler said: {preview(attempt.message, 2000)}"
    if attempt.kind == "transient" and claim.attempts < _TRANSIENT_ATTEMPTS:
        raise RetryLater(why, 2 ** (claim.attempts - 1))
    if attempt.kind == "exception":
        log.error("The handler of the webhook %s of %s raised", claim.inbound, claim.agent, exc_info=attempt.error)
    raise Invalid(why)


def _event_of(claim: Claim) -> InboundEvent:
    request = Request.from_json(claim.request)
    headers = httpx2.Headers(request.headers, encoding="latin-1")
    return InboundEvent(claim.event_id, headers, request.body, parse_json(request.body))


async def _store(
    services: Services, write: Callable[Concatenate[Connection, P], Awaitable[T]], *args: P.args, **kwargs: P.kwargs
) -> T:
    async def once() -> T:
        async with services.db.connection() as connection:
            return await write(connection, *args, **kwargs)

    return await retry_while_database_down(once)
