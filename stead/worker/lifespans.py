"""Enters agents' lifespans on the loop that their async tools run on."""

import asyncio
import concurrent.futures
import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from stead.activities.served import Served
from stead.core.errors import SteadError
from stead.tools.runner import Runner

log = logging.getLogger(__name__)


@asynccontextmanager
async def entered(runner: Runner, agents: Iterable[Served]) -> AsyncIterator[None]:
    """Agents that share a lifespan share what it yields. One task enters and leaves them all, as anyio requires."""
    ready: concurrent.futures.Future[None] = concurrent.futures.Future()
    leave: concurrent.futures.Future[None] = concurrent.futures.Future()
    current = ""

    async def hold() -> None:
        nonlocal current
        yielded: dict[int, Any] = {}
        async with AsyncExitStack() as stack:
            for served in agents:
                current, lifespan = served.agent.name, served.agent.lifespan
                if lifespan is not None and id(lifespan) not in yielded:
                    is_manager = hasattr(lifespan, "__aenter__") and not isinstance(lifespan, type)
                    yielded[id(lifespan)] = await stack.enter_async_context(lifespan if is_manager else lifespan())
                served.deps = yielded.get(id(lifespan))
                for toolset in served.toolsets:
                    if id(toolset) not in yielded:
                        yielded[id(toolset)] = await stack.enter_async_context(toolset.serving())
            ready.set_result(None)
            await asyncio.wrap_future(leave)

    holding = asyncio.ensure_future(runner.start(hold).wait())
    try:
        either: list[asyncio.Future[Any]] = [holding, asyncio.wrap_future(ready)]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not ready.done():
            raise SteadError(f"Agent {current} could not start: {holding.result().message}")
        yield
    finally:
        if not leave.cancelled():
            leave.set_result(None)
        await asyncio.wait([holding], timeout=10)
        if not holding.cancel() and ready.done() and holding.result().error:
            log.warning("A lifespan failed on the way out: %s", holding.result().message)
