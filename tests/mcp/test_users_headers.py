"""`{NAME}` in a header is the run's own secret."""

import json

import pytest

from stead import Gateway, SteadError
from stead.mcp import personal
from stead.testing import Call, Reply, make_context
from stead.tools.toolset import put_in_a_gateway
from tests.harness import eventually, make_agent, unique
from tests.mcp_client import connected

HEADERS = {"Authorization": "Bearer {MAIL_TOKEN}"}
WHOAMI = [Reply(Call("whoami")), "Done."]


async def give_token(api, hosted, user, subject=None):
    token = hosted.provider.issue(subject or user).access_token
    answer = await api.http.put("/v1/secrets/MAIL_TOKEN", params={"user": user} if user else {}, json={"value": token})
    assert answer.status_code == 204
    return token


@pytest.fixture
async def app(stead):
    return await stead.key_for(unique("tenant"), ("submit", "review", "admin"))


def offered(stead, goal):
    request = next(request for request in stead.model.requests if goal in json.dumps(request.body["messages"]))
    return {tool["name"] for tool in request.body["tools"] if tool["name"].startswith(("only_", "whoami"))}


@pytest.mark.parametrize("is_legacy", [False, True])
async def test_each_user_lists_and_calls_with_their_own_token_and_connection(stead, hosted, app, is_legacy):
    hosted.is_legacy = is_legacy
    tokens = [await give_token(app, hosted, user) for user in ("ann", "bob")]
    tokens.append(await give_token(app, hosted, None, "tenant"))
    agent = make_agent(hosted.toolset(headers=HEADERS))
    stead.model.script(WHOAMI)
    await stead.serve(agent)

    runs = [await app.submit(agent, f"I am {user}.", user=user) for user in ("ann", "bob", "cy")]
    ended = [await app.ended(run) for run in runs]

    assert [run["status"] for run in ended] == ["resolved"] * 3
    assert offered(stead, "I am ann.") == {"whoami", "only_ann"}
    assert offered(stead, "I am bob.") == {"whoami", "only_bob"}
    assert offered(stead, "I am cy.") == {"whoami", "only_tenant"}
    assert sorted(subject for subject, _, _ in hosted.calls) == ["ann", "bob", "tenant"]
    assert all(len(subjects) == 1 for subjects in hosted.connections.values())
    shown = json.dumps([request.body for request in stead.model.requests])
    assert "ann with [secret]" in shown
    assert not any(token in shown for token in tokens)


async def test_another_worker_makes_the_approved_call_as_the_user(stead, hosted, app):
    await give_token(app, hosted, "ann")
    name = unique("agent")
    stead.model.script([Reply(Call("send")), "Sent."])

    def deploy():
        return make_agent(hosted.toolset(headers=HEADERS, options={"send": {}}), name=name)

    await stead.serve(deploy())
    run = await app.submit(name, user="ann", tools=["send"])
    review = await app.review(run)
    await stead.stop_workers()
    await stead.serve(deploy())
    await app.decide(review)

    assert [effect["outcome"] for effect in (await app.ended(run))["effects"]] == ["done"]
    assert hosted.calls == [("ann", "send", {})]
    assert (await app.get(f"agents/{name}"))["per_user_servers"] == ["127.0.0.1"]


async def test_run_goes_on_without_a_server_that_will_not_have_its_user(stead, hosted, app, monkeypatch):
    monkeypatch.setenv("MAIL_TOKEN", hosted.provider.issue("worker").access_token)
    await give_token(app, hosted, None, "tenant")
    del hosted.provider.access[await give_token(app, hosted, "revoked")]
    agent = make_agent(hosted.toolset(headers=HEADERS, options={"*": {"user_secrets": ["MAIL_TOKEN"]}}))
    stead.model.script(["I cannot."])
    await stead.serve(agent)

    runs = [await app.ended(await app.submit(agent, user=user)) for user in ("nobody", "revoked")]

    causes = [(await app.events(run, "tools_withheld"))[0]["why"] for run in runs]
    assert "The secret MAIL_TOKEN is not set" in causes[0]
    assert "HTTP 401" in causes[1]
    assert offered(stead, "Help me.") == set()
    assert "127.0.0.1 are not available" in json.dumps(stead.model.requests[0].body["system"])
    assert set().union(*hosted.connections.values()) == {None}


async def test_toolsets_that_differ_only_in_a_header_are_listed_apart(stead, hosted, app):
    await give_token(app, hosted, "ann")
    agent = make_agent(*(hosted.toolset(headers={**HEADERS, "X-Tools": name}) for name in ("whoami", "send")))
    stead.model.script([Reply(Call("whoami"), Call("send")), "Done."])
    await stead.serve(agent)

    await app.ended(await app.submit(agent, user="ann"))

    assert sorted(tool for _, tool, _ in hosted.calls) == ["send", "whoami"]


async def test_gateway_lists_as_its_worker_and_calls_with_the_callers_secret(stead, hosted, app, monkeypatch):
    gateway = Gateway(name=unique("gateway"), tools=[hosted.toolset(headers=HEADERS)])
    with pytest.raises(SteadError, match=r"worker's own variables\. The secret MAIL_TOKEN is not set"):
        await stead.serve(gateway)
    monkeypatch.setenv("MAIL_TOKEN", hosted.provider.issue("worker").access_token)
    await give_token(app, hosted, None, "tenant")
    await stead.serve(gateway)

    async with connected(stead.url, app.key, gateway.name) as client:
        await client.call_tool("send", {})

    await eventually(lambda: hosted.calls)
    assert hosted.calls == [("tenant", "send", {})]


async def test_idle_connections_past_the_limit_are_closed(hosted, monkeypatch):
    monkeypatch.setattr(personal, "MAX_IDLE", 2)
    monkeypatch.setenv("MAIL_TOKEN", hosted.provider.issue("worker").access_token)
    toolset = hosted.toolset(headers=HEADERS)
    put_in_a_gateway(toolset)

    async with toolset._serving():
        send = next(tool for tool in toolset.tools if tool.name == "send")
        for user in "abcd":
            await send(make_context(user=user, secrets={"MAIL_TOKEN": hosted.provider.issue(user).access_token}), {})
        await eventually(lambda: not toolset._connections._closing)

        assert len(toolset._connections._held) == 2
