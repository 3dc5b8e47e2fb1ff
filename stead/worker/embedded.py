"""A worker inside the user's own process."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from stead.agent import Agent
from stead.core.errors import DefinitionError
from stead.gateway.declaration import Gateway
from stead.settings import Settings
from stead.worker.serve import serving

log = logging.getLogger(__name__)


@asynccontextmanager
async def serve(
    agents: Agent | Gateway | Sequence[Agent | Gateway], *, queue: str | None = None
) -> AsyncIterator[None]:
    """Serve agents until the block ends, then drain. It reads the variables that `stead worker` does.

    `queue` is the task queue, by default `stead-` and the first agent's name. Your own workers must not poll it.
    """
    if isinstance(agents, Agent | Gateway):
        agents = [agents]
    if not (isinstance(agents, Sequence) and agents and all(isinstance(each, Agent | Gateway) for each in agents)):
        raise DefinitionError("serve takes an Agent or a Gateway, or a list of one or more.")
    async with serving(agents, queue or f"stead-{agents[0].name}", Settings.load()) as running:
        running.polling.add_done_callback(_report_failure)
        yield


def _report_failure(polling: "asyncio.Task[None]") -> None:
    if not polling.cancelled() and (error := polling.exception()):
        log.critical("Stead's worker has lost Temporal for good, and serves no more runs.", exc_info=error)
