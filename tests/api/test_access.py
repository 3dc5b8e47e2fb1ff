"""Walks every route: no key, a key without the role and another tenant all get nothing, by key or by cookie."""

import json
from contextlib import AsyncExitStack
from dataclasses import dataclass
from types import SimpleNamespace

import httpx2
import pytest
from fastapi.routing import iter_route_contexts

from stead.api.app import create_app
from stead.testing import FakeModel
from tests.api.world import ROLES, furnish, give_consent
from tests.harness import Harness, unique
from tests.loopback import Site

READ, ADMIN, OPERATOR = ("submit", "review"), ("admin",), ()


@dataclass
class Ask:
    """One way to call a route about the first tenant's things. `<name>` stands for one of them."""

    roles: tuple
    stranger: int = 404
    """What another tenant gets. A success must hold nothing of the first tenant's, and change nothing of it."""
    query: str = ""
    body: dict | None = None
    accept: str = "application/json"
    ids: dict | None = None


def by_tenant(stranger, query="", **ask):
    """A route about the key's own tenant, unless the request names another."""
    return [Ask(ADMIN, stranger, query, **ask), Ask(ADMIN, 404, f"tenant=<tenant>&{query}", **ask)]


WAITING, SECRET = {"run_id": "waiting_id"}, {"name": "secret"}
STREAM = "text/event-stream"

# The owner makes these requests in this order, so what destroys comes last.
GUARDED = {
    "GET /v1/runs": [
        Ask(READ, 200, query) for query in ("", "business_id=<mark>", "conversation_id=<run_id>", "user=<user>")
    ],
    "GET /v1/runs/{run_id}": [Ask(READ), Ask(READ, query="wait=1")],
    "GET /v1/runs/{run_id}/files": [Ask(READ)],
    "GET /v1/runs/{run_id}/files/{file_id}": [Ask(READ)],
    "GET /v1/runs/{run_id}/events": [
        Ask(READ, query=query, accept=accept) for query in ("", "view=messages") for accept in ("*/*", STREAM)
    ]
    + [Ask(READ, query="view=conversation")],
    "GET /v1/runs/{run_id}/audit": [Ask(ADMIN)],
    "GET /v1/reviews": [Ask(READ, 200), Ask(READ, 200, "run_id=<waiting_id>")],
    "GET /v1/reviews/{review_id}": [Ask(READ)],
    "GET /v1/console/reviews/{review_id}": [Ask(READ)],
    "GET /v1/console/runs/{run_id}/undoable": [Ask(("review",))],
    "GET /v1/effects": [Ask(ROLES, 200), Ask(ROLES, 200, "format=csv")],
    "GET /v1/pauses": [Ask(ROLES, 200), Ask(ROLES, 200, "history=true")],
    "GET /v1/keys": [Ask(ADMIN, 200)],
    "GET /v1/people": [Ask(ADMIN, 200)],
    "GET /v1/secrets": by_tenant(200),
    "GET /v1/consents": by_tenant(200),
    "GET /v1/memories": [
        *by_tenant(200),
        *by_tenant(200, "user=<user>&q=<mark>"),
        Ask(ADMIN, query="run_id=<run_id>"),
    ],
    "GET /v1/memories/{memory_id}": [Ask(ADMIN)],
    "GET /v1/webhooks": by_tenant(200),
    "GET /v1/webhooks/{webhook_id}": [Ask(ADMIN)],
    "GET /v1/webhooks/{webhook_id}/deliveries": [Ask(ADMIN)],
    "GET /v1/schedules": [Ask(ROLES, 200)],
    "GET /v1/deliveries": [Ask(ADMIN, 200)],
    "GET /v1/deliveries/{delivery_id}": [Ask(ADMIN)],
    "GET /v1/tenants/{tenant}/limits": [Ask(ADMIN)],
    "GET /v1/tenants/{tenant}/retention": [Ask(ADMIN)],
    "GET /v1/stats": [Ask(ROLES, 200, "agent=<agent>")],
    "GET /v1/agents": [Ask(ROLES, 200)],
    "GET /v1/agents/{name}": [Ask(ROLES, 200, ids={"name": "agent"})],
    "POST /v1/sign-in-links": [Ask(ROLES, 201)],
    "POST /v1/runs": [Ask(("submit",), 202, body={"agent": "<agent>", "goal": "Help."})],
    "POST /v1/runs/{run_id}/messages": [Ask(("submit",), body={"text": "Hurry."}, ids=WAITING)],
    "POST /v1/runs/{run_id}/tokens": [Ask(("submit",), body={"seconds": 60})],
    "POST /v1/callbacks/{key}": [
        Ask(("submit",), 202, body={"result": 1}, ids={"key": "mark"}),
        Ask(("submit",), 404, "tenant=<tenant>", body={"result": 1}, ids={"key": "mark"}),
    ],
    "POST /v1/schedules/{agent}/{name}/trigger": [Ask(("submit",), ids={"name": "schedule"})],
    "POST /v1/deliveries/{delivery_id}/retry": [Ask(ADMIN)],
    "DELETE /v1/deliveries/{delivery_id}": [Ask(ADMIN)],
    "POST /v1/reviews/{review_id}/decision": [Ask(("review",), body={"verdict": "reject"})],
    "POST /v1/runs/{run_id}/cancel": [Ask(("submit",), ids=WAITING)],
    "POST /v1/runs/{run_id}/resume": [Ask(("submit",), ids={"run_id": "cancelled_id"})],
    "PUT /v1/pauses/agents/{name}": by_tenant(200, ids={"name": "agent"}),
    "DELETE /v1/pauses/agents/{name}": by_tenant(204, ids={"name": "agent"}),
    "PUT /v1/pauses/tools/{name}": by_tenant(200, ids={"name": "tool"}),
    "DELETE /v1/pauses/tools/{name}": by_tenant(204, ids={"name": "tool"}),
    "POST /v1/runs/{run_id}/fork": [Ask(("review",), body={"step": 0})],
    "POST /v1/runs/{run_id}/undo": [Ask(("review",))],
    "PUT /v1/runs/{run_id}/hold": [Ask(ADMIN)],
    "DELETE /v1/runs/{run_id}/hold": [Ask(ADMIN)],
    "POST /v1/keys": [Ask(ADMIN, 403, body={"tenant": "<tenant>", "name": "new", "roles": ["admin"]})],
    "PUT /v1/tenants/{tenant}/limits": [Ask(OPERATOR, 403, body={"active_runs": 1000})],
    "PUT /v1/tenants/{tenant}/retention": [Ask(ADMIN, body={"days": 1000})],
    "POST /v1/consents": [Ask(("submit",), 404, body={"ticket": "none", "user": "<user>"})],
    "DELETE /v1/consents": by_tenant(404, "user=<user>"),
    "DELETE /v1/secrets/{name}": by_tenant(404, ids=SECRET),
    "PUT /v1/secrets/{name}": by_tenant(204, body={"value": "another"}, ids=SECRET),
    "POST /v1/webhooks": by_tenant(201, body={"url": "<endpoint>"}),
    "POST /v1/memories": [
        Ask(ADMIN, 201, body={"agent": "<agent>", "text": "A fact."}),
        Ask(ADMIN, body={"tenant": "<tenant>", "user": "<user>", "text": "A fact."}),
        Ask(ADMIN, body={"user": "<user>", "run_id": "<run_id>"}),
    ],
    "POST /v1/memories/{memory_id}/confirm": [Ask(ADMIN)],
    "DELETE /v1/memories/{memory_id}": [Ask(ADMIN)],
    "DELETE /v1/memories": [*by_tenant(200, "user=<user>"), Ask(ADMIN, query="run_id=<run_id>")],
    "PUT /v1/people/{person_id}/disabled": [Ask(ADMIN)],
    "DELETE /v1/people/{person_id}/disabled": [Ask(ADMIN)],
    "PUT /v1/people/{person_id}/slack": [Ask(ADMIN, body={"team_id": "T01", "user_id": "U01"})],
    "DELETE /v1/people/{person_id}/slack": [Ask(ADMIN)],
    "DELETE /v1/keys/{key_id}": [Ask(ADMIN)],
    "DELETE /v1/webhooks/{webhook_id}": [Ask(ADMIN)],
    "DELETE /v1/runs/{run_id}": [Ask(ADMIN)],
    "DELETE /v1/users/{user}": by_tenant(200),
}
SESSION = {f"{method} /console/session" for method in ("POST", "GET", "DELETE")}
SIGNED = {"POST /callbacks/{tenant}/{key}/{signed}", "POST /hooks/{agent}/{name}", "POST /slack/actions"}
PUBLIC = {
    *(f"GET {path}" for path in ("/", "/docs", "/console/{name}", "/openapi.json", "/healthz", "/readyz", "/metrics")),
    *("HEAD /", "HEAD /openapi.json", "GET /console/sign-on"),
}
ASKS = [(route, ask) for route, asks in GUARDED.items() for ask in asks]


class Walk:
    def __init__(self, stead, owner, things, clients):
        self.stead, self.owner, self.things, self._clients = stead, owner, things, clients

    async def client(self, **headers):
        return await self._clients.enter_async_context(httpx2.AsyncClient(base_url=self.stead.url, headers=headers))

    async def signed_in(self, api):
        browser = await self.client()
        session = await browser.post("/console/session", headers={"Authorization": f"Bearer {api.key}"})
        browser.headers["X-CSRF-Token"] = session.json()["csrf"]
        return browser

    async def both_ways(self, tenant, roles):
        api = await self.stead.key_for(tenant, roles)
        return {"key": api.http, "cookie": await self.signed_in(api)}

    async def ask(self, client, route, ask):
        method, path = route.split()
        path = path.format(**self.things | {name: self.things[thing] for name, thing in (ask.ids or {}).items()})
        url, body = f"{path}?{ask.query}", json.dumps(ask.body) if ask.body else ""
        for name, thing in self.things.items():
            url, body = url.replace(f"<{name}>", thing), body.replace(f"<{name}>", thing)
        answer = await client.request(method, url, content=body, headers={"Accept": ask.accept})
        return SimpleNamespace(status=answer.status_code, text=answer.text, leaked=self.leaked(answer, url + body))

    def leaked(self, answer, asked=""):
        """A refusal may repeat the id that it was asked about."""
        private = [thing for name, thing in self.things.items() if name not in ("agent", "tool", "endpoint")]
        return [thing for thing in private if thing in answer.text and (answer.is_success or thing not in asked)]

    async def state(self):
        """The first tenant's rows, in every table that names a tenant."""
        tables = await self.stead.sql("SELECT table_name FROM information_schema.columns WHERE column_name = 'tenant'")
        select = "SELECT t::text FROM {} t WHERE tenant = $1 ORDER BY 1"
        return {name: await self.stead.sql(select.format(name), self.things["tenant"]) for (name,) in tables}


@pytest.fixture(scope="module")
async def walk(service):
    with FakeModel() as model, Site() as site, pytest.MonkeyPatch.context() as patch:
        patch.setattr(service.settings, "webhook_allow", [site.host])
        stead = Harness(service.url, service.settings, service.temporal, model, service.db)
        async with AsyncExitStack() as clients:
            clients.push_async_callback(stead.close)
            clients.push_async_callback(stead.sql, "DELETE FROM webhooks")
            owner, _, things = await furnish(stead, site.url)
            yield Walk(stead, owner, {**things, "endpoint": site.url}, clients)


def test_every_route_has_an_entry():
    routes = iter_route_contexts(create_app(None).routes)

    assert {f"{method} {route.path_format}" for route in routes for method in route.methods} == {
        *GUARDED,
        *SESSION,
        *SIGNED,
        "POST /console/sign-on",
        "POST /mcp/{name}",  # tests/gateway/test_access.py walks it.
        "GET /oauth/consent/{secret}",  # tests/mcp/test_oauth.py has these two.
        "GET /oauth/{issuer_hash}/callback",
        *PUBLIC,
    }


async def test_no_key_a_wrong_key_and_a_revoked_key_or_its_cookie_get_401(walk):
    revoked = await walk.stead.key_for(walk.things["tenant"], ROLES, name="revoked")
    browser = await walk.signed_in(revoked)
    await walk.stead.sql("UPDATE keys SET revoked_at = now() WHERE name = 'revoked'")
    nobody, before = await walk.client(), await walk.state()

    for client in (nobody, await walk.client(Authorization="Bearer wrong"), revoked.http, browser):
        for route, ask in [*ASKS, *((route, Ask(())) for route in sorted(SESSION, reverse=True))]:
            if (client, route) != (browser, "DELETE /console/session"):  # Anyone may end the session that they hold.
                answer = await walk.ask(client, route, ask)
                assert (answer.status, answer.leaked) == (401, []), route
    for method, path in map(str.split, PUBLIC):
        answer = await nobody.request(method, path.format(name="index.html"))
        assert (answer.status_code, walk.leaked(answer)) == (200, []), path
    assert await walk.state() == before


async def test_key_without_the_role_and_cookie_without_its_token_get_403(walk):
    tenant = walk.things["tenant"]
    others = {ask.roles: [role for role in ROLES if role not in ask.roles] for _, ask in ASKS}
    lacking = {roles: await walk.both_ways(tenant, held) for roles, held in others.items() if held}
    bare = await walk.signed_in(walk.owner)
    del bare.headers["X-CSRF-Token"]
    before = await walk.state()

    for route, ask in ASKS:
        for client in [*lacking.get(ask.roles, {}).values(), *([] if route.startswith("GET") else [bare])]:
            answer = await walk.ask(client, route, ask)
            assert (answer.status, answer.leaked) == (403, []), (route, ask)
    assert await walk.state() == before


@pytest.mark.parametrize("way", ["key", "cookie"])
async def test_another_tenant_sees_nothing_and_changes_nothing(walk, way):
    stranger, before = (await walk.both_ways(unique("tenant"), ROLES))[way], await walk.state()

    for route, ask in ASKS:
        answer = await walk.ask(stranger, route, ask)
        expected = 403 if (way, route) == ("cookie", "POST /v1/sign-in-links") else ask.stranger
        assert (answer.status, answer.leaked) == (expected, []), (route, ask)
        if route == "GET /v1/stats":  # Counts hold no id that could give them away.
            assert json.loads(answer.text)["items"] == []
    assert await walk.state() == before


@pytest.mark.parametrize("own", ["run_id", "waiting_id"])
async def test_token_reaches_only_its_own_conversations_chat(walk, own):
    """Each request is about one of two conversations, so each is made both with its token and with the other's."""
    issued = await walk.owner.post(f"runs/{walk.things[own]}/tokens")
    page, before = await walk.client(Authorization=f"Bearer {issued['token']}"), await walk.state()
    events, messages = "GET /v1/runs/{run_id}/events", "POST /v1/runs/{run_id}/messages"

    for route, ask in [*ASKS, *((route, Ask(())) for route in SESSION)]:
        await walk.stead.sql("UPDATE tokens SET window_requests = 0")
        about_its_own = (ask.ids or {}).get("run_id", "run_id") == own
        if route == messages and about_its_own:  # It may set nothing that a submission does.
            ask = Ask((), body={"text": "Hi.", "user": "another", "budget": {}, "tools": []}, ids=ask.ids)
        answer = await walk.ask(page, route, ask)
        if route == events and about_its_own and ask.query:
            assert (answer.status, set(answer.leaked)) == (200, {walk.things["mark"]}), ask  # The user's own words.
        elif route == "GET /v1/reviews":
            assert json.loads(answer.text)["items"] == []
        elif route == messages and about_its_own:
            assert answer.status == 422
        elif route in SESSION:
            assert answer.status == 401, route
        elif "/v1/reviews/{review_id}" in route or (route in (events, messages) and not about_its_own):
            assert (answer.status, answer.leaked) == (404, []), (route, ask)
        else:
            assert (answer.status, answer.leaked) == (403, []), (route, ask)
    assert await walk.state() == before


async def test_key_for_another_agent_sees_nothing_and_changes_nothing(walk):
    api = await walk.stead.key_for(walk.things["tenant"], ROLES, agents=["another"])
    browser = await walk.client()
    link = (await api.post("sign-in-links"))["path"].rpartition("/")[2]
    session = await browser.post("/console/session", headers={"Authorization": f"Link {link}"})
    browser.headers["X-CSRF-Token"] = session.json()["csrf"]
    before = await walk.state()

    for route, ask in [*ASKS, ("GET /v1/reviews", Ask(READ, query="mine=true"))]:
        for client in (api.http, browser):
            answer = await walk.ask(client, route, ask)
            if ask.query == "format=csv":
                assert (answer.status, len(answer.text.splitlines())) == (200, 1)
            elif answer.status == 200 and route != "GET /v1/keys":
                assert json.loads(answer.text)["items"] == [], (route, ask)
            elif route == "GET /v1/keys":
                assert [key["agents"] for key in json.loads(answer.text)["items"]] == [["another"]]
            elif route != "POST /v1/sign-in-links":
                assert (answer.status in (403, 404, 422), answer.leaked) in (
                    (True, []),
                    (True, [walk.things["tenant"]]),
                ), (route, ask)
    assert await walk.state() == before


async def test_the_same_requests_work_with_just_the_role(walk):
    """Otherwise a typo in the table would pass for a refusal."""
    holders = {role: (await walk.stead.key_for(walk.things["tenant"], [role])).http for role in ROLES}
    shared = ("GET /v1/agents", "GET /v1/stats", "GET /v1/tenants")

    for route, ask in ASKS:
        if route == "DELETE /v1/consents":
            await give_consent(walk.stead, walk.things["tenant"], walk.things["user"])
        if route == "DELETE /v1/secrets/{name}":
            await walk.owner.http.put(f"/v1/secrets/{walk.things['secret']}", json={"value": "again"})
        answer = await walk.ask(holders[ask.roles[-1]] if ask.roles else walk.stead.http, route, ask)
        if route in ("DELETE /v1/runs/{run_id}", "DELETE /v1/users/{user}"):
            assert (answer.status, "still at work" in answer.text) == (409, True)  # The fork has no worker.
        elif route == "POST /v1/consents":  # A real ticket takes a provider, which tests/mcp/test_oauth.py has.
            assert "no such ticket" in answer.text
        else:
            assert answer.status < 300, (route, ask, answer.text)
        if route.startswith("GET") and not route.startswith(shared) and ask.query != "run_id=<run_id>":
            assert answer.leaked, (route, ask)
