"""What every activity shares: heartbeats, patience with outages, and a limit on bugs."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import Any, get_type_hints

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from stead.activities.services import Services
from stead.core.errors import Later
from stead.core.redact import preview
from stead.store.database import persistently
from stead.telemetry import logs

log = logging.getLogger(__name__)

_BEAT_SECONDS = 2
"""Each heartbeat is a write in Temporal, and with a slow model they outnumber all its other writes."""


def as_activity(services: Services, body: Callable[[Services, Any], Awaitable[Any]]) -> Callable[..., Any]:
    async def run(argument: Any) -> Any:
        logs.run_id.set(activity.info().workflow_id)
        beating = asyncio.create_task(_beat())
        try:
            return await persistently(lambda: body(services, argument))
        except Later as later:
            raise ApplicationError(
                preview(str(later), 300),
                type="Waiting",
                next_retry_delay=timedelta(seconds=later.seconds),
                category=ApplicationErrorCategory.BENIGN,
            ) from None
        except Exception as error:
            log.exception("%s failed on %r", body.__name__, activity.info().workflow_id)
            # The message may quote a run's content, which stays out of Temporal.
            message = f"{type(error).__name__} inside Stead. The worker's log has the traceback."
            raise ApplicationError(message, type="InternalError", non_retryable=True) from None
        finally:
            beating.cancel()

    _, argument_type, result_type = get_type_hints(body).values()
    run.__annotations__ = {"argument": argument_type, "return": result_type}
    return activity.defn(name=body.__name__)(run)


async def _beat() -> None:
    while True:
        await asyncio.sleep(_BEAT_SECONDS)
        activity.heartbeat()
