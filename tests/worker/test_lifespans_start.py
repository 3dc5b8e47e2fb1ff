"""How toolsets start."""

import asyncio
import logging
from contextlib import asynccontextmanager

import pytest

from stead import SteadError
from stead.engine.deployed_agent import DeployedAgent
from stead.tools.runner import Runner
from stead.tools.toolset import Toolset
from stead.worker import lifespans
from tests.harness import make_agent


class Starting(Toolset):
    _hidden = ("s3cret-token",)
    left = False

    def __init__(self, start):
        self._start = start

    @asynccontextmanager
    async def _serving(self):
        await self._start()
        yield
        self.left = True


async def enter(*toolsets):
    runner = Runner()
    try:
        agents = [DeployedAgent(make_agent(toolset, name=f"a{n}")) for n, toolset in enumerate(toolsets)]
        async with asyncio.timeout(30), lifespans.entered(runner, agents):
            pass
    finally:
        await runner.close()


async def test_toolsets_start_side_by_side_with_their_credentials_masked(caplog):
    both = asyncio.Barrier(2)

    async def start():
        logging.getLogger("library").warning("Connecting with s3cret-token.")
        await both.wait()

    toolsets = [Starting(start), Starting(start)]
    await enter(*toolsets)

    assert all(toolset.left for toolset in toolsets)
    assert caplog.messages == ["Connecting with [secret]."] * 2


async def test_failed_start_names_its_agent_and_stops_the_others():
    async def fail():
        raise OSError("no disk")

    fine = Starting(lambda: asyncio.sleep(0))
    with pytest.raises(SteadError, match=r"Agent a1 could not start.*no disk"):
        await enter(fine, Starting(fail), Starting(asyncio.Event().wait))
    assert fine.left
