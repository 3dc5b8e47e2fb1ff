import asyncio
import inspect

import httpx2
import pytest

from stead import AsyncClient, Client
from tests.loopback import Site


class Either:
    """One face for both clients, so that each test runs against each."""

    def __init__(self, client):
        self.client = client

    def __getattr__(self, name):
        method = getattr(self.client, name)
        if inspect.iscoroutinefunction(method):
            return method
        return lambda *args, **kwargs: asyncio.to_thread(method, *args, **kwargs)

    async def streamed(self, *args, **kwargs):
        if isinstance(self.client, AsyncClient):
            return [item async for item in self.client.stream(*args, **kwargs)]
        return await asyncio.to_thread(list, self.client.stream(*args, **kwargs))


@pytest.fixture(params=[Client, AsyncClient])
async def connect(request):
    made = []

    def connect(url, key="a-key", **options):
        made.append(Either(request.param(url, key, **options)))
        return made[-1]

    yield connect
    for client in made:
        await client.close()


@pytest.fixture
def site():
    with Site() as site:
        yield site


@pytest.fixture
def lossy(site, stead):
    """`lossy(path, ...)` relays a route to the real API, and closes the connection in place of the first answer."""

    def relay(path, *, delivered=True, meanwhile=lambda: None):
        def page(handler):
            sent = site.requests[-1]
            first = [each.path for each in site.requests].count(sent.path) == 1
            if delivered or not first:
                answer = httpx2.request(
                    sent.method, stead.url + sent.path, headers=dict(sent.headers), content=sent.body
                )
            if first:
                meanwhile()
            else:
                handler.send(answer.status_code, {}, answer.content)

        site.pages[f"/v1/{path}"] = page

    return relay
