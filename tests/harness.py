"""A test's view of Stead: real Postgres, Temporal, API and worker, with a scripted model behind the real SDK."""

import asyncio
import inspect
import time
import uuid
from contextlib import AsyncExitStack

import httpx2

from stead import Agent
from stead.model.connecting import connect
from stead.model.router import Router
from stead.temporal import Temporal
from stead.worker.serve import serving

ENDED = ("resolved", "escalated", "abandoned")
OPERATOR_KEY = "the-operator-key-of-the-tests"


async def eventually(look, seconds=60, what=None):
    """Poll until `look` (sync or async) gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while True:
        found = look()
        found = await found if inspect.isawaitable(found) else found
        if found:
            return found
        assert time.monotonic() < deadline, f"Gave up waiting for {what or look}"
        await asyncio.sleep(0.05)


def unique(prefix):
    return f"{prefix}-{uuid.uuid4().hex[:10]}"


def make_agent(*tools, **options):
    defaults = {"name": unique("agent"), "model": "claude-sonnet-5-5", "instructions": "Help the customer."}
    return Agent(tools=list(tools), **{**defaults, **options})


class Api:
    """The REST API, as one key sees it. A run may be given as its document or its id."""

    def __init__(self, url, key):
        self.url = url
        self.key = key
        self.http = httpx2.AsyncClient(base_url=url, headers={"Authorization": f"Bearer {key}"}, timeout=90)

    async def get(self, path, **query):
        response = await self.http.get(f"/v1/{path}", params=query)
        assert response.status_code == 200, response.text
        return response.json()

    async def post(self, path, expect=(200, 201, 202), headers=None, **body):
        response = await self.http.post(f"/v1/{path}", json=body, headers=headers)
        assert response.status_code in (expect if isinstance(expect, tuple) else (expect,)), response.text
        return response.json()

    async def submit(self, agent, goal="Help me.", **body):
        return await self.post("runs", agent=getattr(agent, "name", agent), goal=goal, **body)

    async def run(self, run, **query):
        return await self.get(f"runs/{_id(run)}", **query)

    async def ended(self, run, seconds=90):
        async def look():
            now = await self.run(run, wait=2)
            return now if now["status"] in ENDED else None

        return await eventually(look, seconds, f"the end of {_id(run)}")

    async def reviews(self, run, count=1):
        """The run's open reviews, once there are `count`."""

        async def look():
            now = await self.run(run, wait=2)
            assert now["status"] not in ENDED or len(now["reviews"]) >= count, now
            return now["reviews"] if len(now["reviews"]) >= count else None

        return await eventually(look, what=f"a review of {_id(run)}")

    async def review(self, run):
        return (await self.reviews(run))[0]

    async def decide(self, review, verdict="approve", **body):
        return await self.post(f"reviews/{review['id']}/decision", verdict=verdict, **body)

    async def events(self, run, type=None):
        found, cursor = [], "0"
        while cursor:
            page = await self.get(f"runs/{_id(run)}/events", cursor=cursor)
            found, cursor = found + page["items"], page["next"]
        return [event for event in found if type in (None, event["type"])]


class Harness(Api):
    """The operator's view, with workers in this process on a task queue of the test's own."""

    def __init__(self, url, settings, temporal, model, db):
        super().__init__(url, OPERATOR_KEY)
        self.settings = settings
        self.temporal = temporal
        self.model = model
        self.db = db
        self.queue = unique("queue")
        self._workers = AsyncExitStack()
        self._serving = False
        self._clients = [self.http]

    async def serve(self, *agents, http_client=None, **settings):
        """Start a worker, with these settings changed. Returns its services."""

        def connect_to_fake(endpoint):
            if endpoint.base_url:
                return connect(endpoint)
            url = self.model.url if endpoint.api == "messages" else f"{self.model.url}/v1"
            return connect(endpoint, api_key="test", base_url=url, http_client=http_client)

        model = Router(connect_to_fake)
        self._workers.push_async_callback(model.close)
        # One Temporal client cannot serve a task queue twice.
        address = self.temporal.client.service_client.config.target_host
        temporal = await Temporal.connect(self.settings, address) if self._serving else self.temporal
        self._serving = True
        worker = serving(agents, self.queue, self.settings.model_copy(update=settings), temporal=temporal, model=model)
        return (await self._workers.enter_async_context(worker)).services

    async def stop_workers(self):
        await self._workers.aclose()
        self._serving = False

    async def start(self, agent, script, *, others=None, **body):
        """Serve an agent, script its model, and submit a run. `others` maps other goals to their scripts."""
        self.model.script(script)
        for goal, other in (others or {}).items():
            self.model.script(other, match=goal)
        await self.serve(agent)
        return await self.submit(agent, **body)

    async def play(self, agent, script, **body):
        """As `start`, through to the run's end."""
        return await self.ended(await self.start(agent, script, **body))

    async def key_for(self, tenant="default", roles=("submit", "review"), groups=(), name="someone", **more):
        issued = await self.post("keys", tenant=tenant, name=name, roles=list(roles), groups=list(groups), **more)
        api = Api(self.url, issued["key"])
        self._clients.append(api.http)
        return api

    def workflow(self, run):
        return self.temporal.client.get_workflow_handle(_id(run))

    async def sql(self, statement, *values):
        async with self.db.connection() as connection:
            return await connection.fetch(statement, *values)

    def results(self, request=-1):
        """The tool results that the model was shown in one of its requests."""
        return self.model.requests[request].results

    async def close(self):
        await self.stop_workers()
        for client in self._clients:
            await client.aclose()


def _id(run):
    return run if isinstance(run, str) else run["id"]
