"""Enters agents' lifespans on the loop that their async tools run on."""

import asyncio
import concurrent.futures
import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from stead.core.errors import SteadError
from stead.engine.deployed_agent import DeployedAgent
from stead.tools.log_mask import LogMask
from stead.tools.runner import Runner
from stead.tools.toolset import Toolset, serving

log = logging.getLogger(__name__)


@asynccontextmanager
async def entered(runner: Runner, agents: Iterable[DeployedAgent]) -> AsyncIterator[None]:
    """Hold the agents' lifespans and toolsets open until the block ends.

    Agents that share a lifespan share what it yields. One task enters and leaves them all, as anyio requires.
    """
    ready: concurrent.futures.Future[None] = concurrent.futures.Future()
    leave: concurrent.futures.Future[None] = concurrent.futures.Future()
    agents = list(agents)
    starting_agent = ""
    # Toolsets connect before the worker's own mask is in place, and before any call has told it their credentials.
    log_mask = LogMask()
    log_mask.add(value for deployed in agents for value in deployed.hidden)

    async def hold() -> None:
        nonlocal starting_agent
        yielded: dict[int, Any] = {}
        async with AsyncExitStack() as stack:
            for deployed in agents:
                starting_agent = deployed.agent.name
                lifespan = deployed.agent.lifespan
                if lifespan is not None and id(lifespan) not in yielded:
                    is_manager = hasattr(lifespan, "__aenter__") and not isinstance(lifespan, type)
                    manager = lifespan if is_manager else lifespan()
                    yielded[id(lifespan)] = await stack.enter_async_context(manager)
                deployed.deps = yielded.get(id(lifespan))
            # Side by side, so that the waits for servers which hang do not add up.
            toolsets = {id(toolset): (deployed, toolset) for deployed in agents for toolset in deployed.toolsets}
            starting = [(deployed, _serve(stack, toolset)) for deployed, toolset in toolsets.values()]
            for deployed, started in starting:
                starting_agent = deployed.agent.name
                await started
            ready.set_result(None)
            await asyncio.wrap_future(leave)

    with log_mask.applied():
        holding = asyncio.ensure_future(runner.start(hold, name="a lifespan or a toolset").wait())
        try:
            either: list[asyncio.Future[Any]] = [holding, asyncio.wrap_future(ready)]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not ready.done():
                raise SteadError(f"Agent {starting_agent} could not start: {holding.result().message}")
            yield
        finally:
            if not leave.cancelled():
                leave.set_result(None)
            await asyncio.wait([holding], timeout=10)
            if not holding.cancel() and ready.done() and holding.result().error:
                log.warning("A lifespan failed on the way out: %s", holding.result().message)


def _serve(stack: AsyncExitStack, toolset: Toolset) -> "asyncio.Future[None]":
    """Serves a toolset in a task of its own until the stack closes. The future tells how its start went."""
    started: asyncio.Future[None] = asyncio.get_running_loop().create_future()
    leave = asyncio.Event()

    async def hold() -> None:
        try:
            async with serving(toolset):
                started.set_result(None)
                await leave.wait()
        except Exception as error:
            if started.done():
                raise
            started.set_exception(error)
            started.exception()  # Another toolset's failure may be reported instead.

    async def stop() -> None:
        leave.set()
        if started.done() and not started.cancelled():
            await holding
        else:
            holding.cancel()
            await asyncio.wait([holding])

    holding = asyncio.create_task(hold())
    stack.push_async_callback(stop)
    return started
