"""What the `stead` fixture gives a test. The API and the workers have a thread of their own, so it needs no asyncio."""

import secrets
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import urlsplit

import asyncpg
import httpx2
from anyio.from_thread import start_blocking_portal

from stead.agent import Agent
from stead.client import Client
from stead.core.errors import SteadError
from stead.core.records import Review, Run, Verdict, WaitingFor
from stead.evals.servers import Api, Servers, serving_api
from stead.gateway.declaration import Gateway
from stead.model.protocol import ModelClient
from stead.model.router import FakeRouter
from stead.testing import gateway_calls
from stead.testing.model import FakeModel

_LOOK_SECONDS = 0.25


class Rig:
    def __init__(self, model: FakeModel, client: Client, serve: Callable[[Agent | Gateway], object]) -> None:
        self.model = model
        self.client = client
        """It has the operator's key."""
        self.timeout: float = 60
        """The seconds that `run`, `decide` and `wait` wait, before they raise `TimeoutError`."""
        self._serve = serve
        self._served: dict[str, Agent | Gateway] = {}
        self._callers: dict[str, str] = {}

    def run(self, agent: Agent, goal: str, **options: Any) -> Run:
        """Submit a run, with the options of `Client.submit`, and `wait` for it."""
        self.serve(agent)
        if agent.tenants is None or "default" in agent.tenants:
            return self.wait(self.client.submit(agent.name, goal, **options))
        app = {"tenant": agent.tenants[0], "name": "test app", "roles": ["submit"]}
        with Client(self.client.url, self.client.request("POST", "keys", body=app)["key"]) as client:
            return self.wait(client.submit(agent.name, goal, **options))

    def call(self, gateway: Gateway, tool: str, /, **arguments: Any) -> Run:
        """Call a gateway's tool over MCP, always as the same caller, and `wait` for the call's run."""
        self.serve(gateway)
        tenant = gateway.tenants[0] if gateway.tenants else "default"
        if tenant not in self._callers:
            caller = {"tenant": tenant, "name": "test caller", "roles": ["submit"]}
            self._callers[tenant] = self.client.request("POST", "keys", body=caller)["key"]
        url = f"{self.client.url}/mcp/{gateway.name}"
        return self.wait(self.client.get(gateway_calls.start(url, self._callers[tenant], tool, arguments)))

    def serve(self, agent: Agent | Gateway) -> None:
        """Start the worker of an agent, so that its triggers work, or of a gateway. `run` and `call` do so too."""
        if not isinstance(agent, Agent | Gateway):
            raise TypeError(f"Give the Agent itself, not {agent!r}.")
        if agent.name not in self._served:
            self._serve(agent)
        if self._served.setdefault(agent.name, agent) is not agent:
            raise SteadError(f"This test has already run another agent called {agent.name}. Give them two names.")

    def decide(self, review: Review, verdict: Verdict, **options: Any) -> Run:
        """Settle a review as a second person who may, with the options of `Client.decide`, and `wait` for its run.

        Where several must approve, the others agree with the first. For a sub-agent's review, the run is the top one.
        """
        run = self.client.get(review.run_id)
        roles = ["submit"] if review.user else ["review"]
        groups = [review.reviewers] if review.reviewers else []
        reviewer = {"tenant": run.tenant, "name": "test reviewer", "roles": roles, "groups": groups}
        for _ in range(review.count):
            with Client(self.client.url, self.client.request("POST", "keys", body=reviewer)["key"]) as client:
                review = client.decide(review, verdict, **options)
            if review.decision:
                break
            options = {}
        while run.parent_id:
            run = self.client.get(run.parent_id)
        return self.wait(run)

    def wait(self, run: Run) -> Run:
        """The run once it has ended or needs the test: for a review, a callback, a pause, or a sleep past `timeout`.

        The test fails here if the script could not answer.
        """
        __tracebackhide__ = True
        deadline = datetime.now(UTC) + timedelta(seconds=self.timeout)
        try:
            while True:
                with suppress(TimeoutError):
                    return self.client.wait(run, timeout=_LOOK_SECONDS, for_review=True)
                run = self.client.get(run)
                if any(_needs_the_test(wait, deadline) for wait in self._waits_of(run)):
                    return run
                if datetime.now(UTC) > deadline:
                    return self.client.wait(run, timeout=0, for_review=True)
        finally:
            if refused := self.model.refused[:]:
                self.model.refused.clear()
                raise AssertionError("\n".join(refused))

    def _waits_of(self, run: Run) -> list[WaitingFor]:
        """A queued run waits for whatever the run that has its concurrency key does."""
        if all(wait.kind != "queue" for wait in run.waiting_for):
            return run.waiting_for
        others = self.client.runs(agent=run.agent, tenant=run.tenant, status="waiting", limit=None)
        return [wait for other in others if other.concurrency_key == run.concurrency_key for wait in other.waiting_for]


def _needs_the_test(wait: WaitingFor, deadline: datetime) -> bool:
    if wait.kind == "sleep":
        return wait.until is not None and wait.until > deadline
    return wait.kind in ("review", "callback", "pause")


@contextmanager
def rigged(servers: Servers) -> Iterator[Rig]:
    with ExitStack() as stack:
        fake = stack.enter_context(FakeModel())
        portal = stack.enter_context(start_blocking_portal())
        api, model = stack.enter_context(portal.wrap_async_context_manager(_serving(servers, fake)))

        def serve(agent: Agent | Gateway) -> None:
            stack.enter_context(portal.wrap_async_context_manager(api.worker([agent], model)))

        yield Rig(fake, stack.enter_context(Client(api.url, api.key)), serve)


@asynccontextmanager
async def _serving(servers: Servers, fake: FakeModel) -> AsyncIterator[tuple[Api, ModelClient]]:
    async with (
        _empty_database(servers.database_url) as url,
        serving_api(replace(servers, database_url=url), encryption_key=secrets.token_hex(32)) as api,
        # A proxy that the environment names cannot reach this machine's loopback.
        httpx2.AsyncClient(trust_env=False, timeout=600) as http,
    ):
        yield api, FakeRouter(fake.url, http)


@asynccontextmanager
async def _empty_database(url: str) -> AsyncIterator[str]:
    """Create a database for one test, so that it meets no other test's memories, spending or business ids."""
    name = f"test_{secrets.token_hex(8)}"
    connection = await asyncpg.connect(url)
    try:
        await connection.execute(f"CREATE DATABASE {name}")
        yield urlsplit(url)._replace(path=f"/{name}").geturl()
    finally:
        await connection.close()
