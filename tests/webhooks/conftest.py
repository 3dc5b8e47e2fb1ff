"""Endpoints on loopback, which the operator has allowed, for a tenant of the test's own."""

import json
import threading

import pytest
from standardwebhooks import Webhook

from stead.webhooks import sending
from tests.harness import eventually, unique
from tests.loopback import Site

OK = (204, {}, b"")


class Hooks:
    def __init__(self, stead, site, api, tenant):
        self.stead, self.site, self.api, self.tenant = stead, site, api, tenant
        self.release = threading.Event()

    async def add(self, path="/hook", page=OK, **body):
        self.site.pages[path.partition("?")[0]] = page
        return {**await self.api.post("webhooks", url=self.site.url + path, **body), "path": path}

    async def start(self, agent, script, **body):
        self.stead.model.script(script)
        self.services = await self.stead.serve(agent)
        return await self.api.submit(agent, **body)

    def hang(self, handler):
        """A page that answers only once `release` is set."""
        self.release.wait(120)
        handler.send(*OK)

    def requests(self, hook):
        return [request for request in self.site.requests if request.path == hook["path"]]

    async def received(self, hook, count):
        """The first payloads, each verified with the reference library, in the order in which they happened."""
        await eventually(lambda: len(self.requests(hook)) >= count, what=f"{count} deliveries")
        for request in (requests := self.requests(hook)):
            Webhook(hook["secret"]).verify(request.body, dict(request.headers))
        return sorted((json.loads(request.body) for request in requests), key=lambda sent: sent.get("timestamp", ""))

    async def deliveries(self, hook, holds=bool):
        async def look():
            found = (await self.api.get(f"webhooks/{hook['id']}/deliveries", limit=1000))["items"]
            return found if found and holds(found) else None

        return await eventually(look, what="the deliveries' outcome")

    async def let_time_pass(self, hook):
        update = "UPDATE deliveries SET next_attempt_at = now() WHERE webhook_id = $1 AND status = 'pending'"
        await self.stead.sql(update, hook["id"])


@pytest.fixture
async def hooks(stead, monkeypatch):
    tenant = unique("tenant")
    monkeypatch.setattr("http.server.ThreadingHTTPServer.request_queue_size", 128)  # Senders connect all at once.
    with Site() as site:
        monkeypatch.setattr(stead.settings, "webhook_allow", [site.host])
        monkeypatch.setattr(sending, "_POLL_SECONDS", 0.05)
        # Retries come when the test says so, however slow the machine.
        monkeypatch.setattr(sending, "_BACKOFF", (600,) * len(sending._BACKOFF))
        hooks = Hooks(stead, site, await stead.key_for(tenant, ["submit", "review", "admin"]), tenant)
        yield hooks
        await stead.sql("DELETE FROM webhooks WHERE tenant = $1", tenant)
        hooks.release.set()
        await stead.stop_workers()
