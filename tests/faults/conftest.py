"""`stead api` and `stead worker` as real processes, on servers that a test may take away."""

import asyncio
import threading

import pytest

from chaos.cluster import Cluster, start
from chaos.target import Target
from stead.testing import Call, FakeModel, Reply
from tests.harness import Api, eventually, unique


class Site(Api):
    """The operator's view. Workers serve the chaos harness's tools, under an agent name of the test's own."""

    def __init__(self, cluster, model, target):
        super().__init__(cluster.api.url, cluster.key)
        self.cluster, self.model, self.target = cluster, model, target
        self.agent = unique("agent")
        self.release = threading.Event()

    async def worker(self, agents="chaos.agents", **env):
        env = {"CHAOS_TARGET": self.target.url, "CHAOS_AGENT": self.agent, "CHAOS_TIMEOUT": "200", **env}
        worker = self.cluster.worker(agents, self.model.url, self.agent, **env)
        await asyncio.to_thread(start, worker)
        return worker

    async def call(self, tool, token, **arguments):
        """Submit a run that makes one call."""
        self.model.script([Reply(Call(tool, token=token, **arguments)), "Done."], match=f"({token})")
        return await self.submit(self.agent, f"({token})")

    async def hold(self, tool, token):
        """A run whose write has been committed, and gets no answer until `release` is set."""
        self.target.traps.append(lambda visit: visit.token == token and self.release.wait(200))
        run = await self.call(tool, token)
        await eventually(lambda: self.target.commits(token))
        return run

    async def ever(self, run):
        """Every outcome that the run's ledger has had."""
        return [event["outcome"] for event in await self.events(run, "effect")]


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running


@pytest.fixture
async def site(cluster, tmp_path):
    await asyncio.to_thread(start, cluster.postgres, cluster.temporal)  # A test that failed may have left one down.
    with FakeModel() as model, Target(tmp_path / "target.jsonl") as target:
        site = Site(cluster, model, target)
        yield site
        for worker in cluster.workers:
            worker.kill()
        site.release.set()
        await site.http.aclose()
        assert model.refused == []
