"""`oauth=True`, against the official SDK's authorization server."""

import asyncio
import json
from types import SimpleNamespace
from urllib.parse import quote

import httpx2
import pytest
from mcp.client.oauth import OAuthError
from mcp.shared.auth import OAuthClientInformationFull

from stead import Gateway
from stead.api.gateway import calls
from stead.client import AsyncClient
from stead.mcp import oauth
from stead.store import consents
from stead.testing import Call, Reply
from tests.harness import Api, eventually, make_agent, unique
from tests.loopback import Site, redirect
from tests.mcp.hosted import Hosted, said
from tests.mcp_client import connected, run_id, standing

WHOAMI = [Reply(Call("whoami")), "Done."]


@pytest.fixture
async def shop(stead, hosted):
    """A tenant's app, and a way to serve its agent."""
    tenant, name = unique("tenant"), unique("agent")
    app = await stead.key_for(tenant, ("submit", "review", "admin"))

    async def serve(script=WHOAMI, server=hosted, oauth=True, options=None, **settings):
        stead.model.script(script)
        agent = make_agent(server.toolset(oauth=oauth, options=options or {}), name=name)
        await stead.serve(agent, **{"public_url": stead.url, **settings})

    async def ask(user):
        run = await app.submit(name, user=user)
        return run, await app.review(run)

    async def withheld(user="ann"):
        run = await app.ended(await app.submit(name, user=user))
        return (await app.events(run, "tools_withheld"))[0]["why"]

    return SimpleNamespace(app=app, tenant=tenant, agent=name, serve=serve, ask=ask, withheld=withheld)


async def test_consent_is_asked_once_serves_only_its_user_and_is_erased_with_them(stead, hosted, shop, caplog):
    caplog.set_level("DEBUG", "mcp")
    await shop.serve()
    (first, review), (second, _), (bobs, bobs_review) = [await shop.ask(user) for user in ("ann", "ann", "bob")]
    assert (await shop.app.run(first))["waiting_for"][0]["summary"] == "Sign in to 127.0.0.1"
    assert stead.model.requests == []

    page = await hosted.sign_in(review["link"], "ann")

    assert "You are signed in" in page.text
    third = await shop.app.submit(shop.agent, user="ann")
    assert [(await shop.app.ended(run))["status"] for run in (first, second, third)] == ["resolved"] * 3
    assert await shop.app.events(third, "review_opened") == []
    assert [subject for subject, _, _ in hosted.calls] == ["ann"] * 3
    assert await shop.app.review(bobs) == bobs_review
    assert (await hosted.sign_in(review["link"], "mallory")).status_code == 409

    stored = await stead.sql("SELECT value::text FROM oauth_records WHERE tenant = $1", shop.tenant)
    seen = json.dumps(
        [[request.body for request in stead.model.requests], await shop.app.get(f"runs/{first['id']}/audit")]
    )
    assert "ann with [secret]" in seen
    for token in (*hosted.provider.access, *hosted.provider.refresh):
        assert token not in f"{stored} {seen} {caplog.text}"
    assert review["link"] not in (await stead.workflow(first).fetch_history()).to_json()
    async with AsyncClient(stead.url, shop.app.key) as client:
        assert [(each.user, each.server) for each in await client.consents()] == [("ann", hosted.url)]

    assert (await shop.app.http.delete("/v1/users/ann")).is_success
    assert await stead.sql('SELECT FROM oauth_records WHERE tenant = $1 AND "user" = $2', shop.tenant, "ann") == []
    assert await stead.sql("SELECT FROM tool_listings WHERE run_id = $1", first["id"]) == []
    assert (await shop.ask("ann"))[1]["link"]


async def test_sign_in_ends_only_in_the_browser_that_began_it_and_for_the_user_of_its_link(stead, hosted, shop):
    await shop.serve()
    (anns, anns_review), (bobs, bobs_review) = await shop.ask("<ann>"), await shop.ask("bob")
    hosted.provider.next_subject = "ann"

    async with httpx2.AsyncClient(trust_env=False) as ann, httpx2.AsyncClient(trust_env=False) as bob:
        page = await ann.get(anns_review["link"], headers={"Accept": "text/html"})
        authorize = (await ann.get(anns_review["link"])).headers["location"]
        callback = (await ann.get(authorize)).headers["location"]
        await bob.get(bobs_review["link"])
        elsewhere = await bob.get(callback)
        bobs_secret = bobs_review["link"].rpartition("/")[2]
        mixed = "; ".join(f"{name}={bobs_secret}.{value.partition('.')[2]}" for name, value in ann.cookies.items())
        as_bob = await bob.get(callback, headers={"Cookie": mixed})
        by_staff = await shop.app.post(f"reviews/{anns_review['id']}/decision", expect=422, verdict="approve")
        assert (await shop.app.get("consents"))["items"] == []
        own = await ann.get(callback)

    assert "Go on only if you are <b><bdi>&lt;ann&gt;" in page.text
    assert (elsewhere.status_code, as_bob.status_code, own.status_code) == (403, 400, 200)
    assert "signing in" in by_staff["detail"]
    assert (await shop.app.ended(anns))["status"] == "resolved"
    assert (await shop.app.run(bobs))["status"] == "waiting"
    await shop.app.post(f"runs/{bobs['id']}/cancel")
    assert (await hosted.sign_in(bobs_review["link"], "bob")).status_code == 409


async def test_with_a_confirm_url_a_forwarded_link_gives_nobody_the_account(stead, hosted, shop):
    stranger = await stead.key_for(unique("tenant"))
    with Site() as app_site:
        await shop.serve(oauth={"confirm_url": f"{app_site.url}/confirm?from=stead"})
        run, review = await shop.ask("mallory")
        anns = (await hosted.sign_in(review["link"], "ann")).url.params["ticket"]
        own = (await hosted.sign_in(review["link"], "mallory")).url.params["ticket"]

    await shop.app.post("consents", expect=403, ticket=anns, user="ann")
    await shop.app.post("consents", expect=404, ticket=own[1:], user="mallory")
    await stranger.post("consents", expect=404, ticket=own, user="mallory")
    assert hosted.provider.access == {}
    async with AsyncClient(stead.url, shop.app.key) as client:
        await client.confirm_consent(own, user="mallory")

    await shop.app.ended(run)
    assert hosted.calls == [("mallory", "whoami", {})]


@pytest.mark.parametrize("hidden_in", ["path", "query"])
async def test_callback_that_claims_an_error_and_holds_a_code_does_not_skip_the_confirm_url(
    stead, hosted, shop, hidden_in
):
    await shop.serve(oauth={"confirm_url": f"{stead.url}/confirm"})
    _, review = await shop.ask("ann")
    hosted.provider.next_subject = "mallory"

    async with httpx2.AsyncClient(trust_env=False) as browser:
        authorize = (await browser.get(review["link"])).headers["location"]
        callback = httpx2.URL((await browser.get(authorize)).headers["location"])
        answer = f"{callback.query.decode()}#"
        target = f"{callback.path}?{answer}&error=x"
        if hidden_in == "path":
            issuer_hash = quote(f"{callback.path.split('/')[2]}%2Fcallback?{answer}", safe="")
            target = f"/oauth/{issuer_hash}/callback?error=x"
        target += f"&state={callback.params['state']}"
        await browser.get(callback, extensions={"target": target.encode()})

    assert hosted.provider.access == {}


async def test_user_who_declines_here_or_at_the_provider_goes_on_without_the_server(stead, hosted, shop):
    await shop.serve(["I cannot."])
    (here, _), (there, review) = await shop.ask("ann"), await shop.ask("bob")
    page = Api(stead.url, (await shop.app.post(f"runs/{here['id']}/tokens"))["token"])

    async with page.http:
        frames = (await page.get(f"runs/{here['id']}/events", view="conversation"))["items"]
        assert frames[-1]["review"]["link"].startswith(stead.url)
        await page.decide(frames[-1]["review"], "reject")
    assert "did not sign in" in (await hosted.sign_in(review["link"], None)).text

    for run in (here, there):
        assert (await shop.app.ended(run))["output"] == "I cannot."
        assert "declined" in (await shop.app.events(run, "tools_withheld"))[0]["why"]


async def test_token_is_refreshed_once_when_workers_race(stead, hosted, shop):
    await shop.serve()
    run, review = await shop.ask("ann")
    await hosted.sign_in(review["link"], "ann")
    await shop.app.ended(run)
    await shop.serve()
    await shop.serve()
    hosted.provider.access.clear()
    hosted.provider.before_refresh = lambda: eventually(lambda: hosted.rejections >= 2)

    # Enough runs that more than one of the three workers gets one while the refresh is held up.
    async def submit_until_the_race_is_on():
        runs.append(await shop.app.submit(shop.agent, user="ann"))
        return hosted.rejections >= 2

    runs = []
    await eventually(submit_until_the_race_is_on)
    ended = await asyncio.gather(*map(shop.app.ended, runs))

    assert {run["status"] for run in ended} == {"resolved"}
    assert hosted.provider.refreshes == 1


async def test_approved_write_waits_for_a_new_consent_and_is_made_once(stead, hosted, shop):
    await shop.serve([Reply(Call("send")), "Sent."], options={"send": {}})
    run, consent = await shop.ask("ann")
    await hosted.sign_in(consent["link"], "ann")
    approval = await shop.app.review(run)
    await shop.app.http.delete("/v1/consents", params={"user": "ann", "server": hosted.url})

    await shop.app.decide(approval)
    again = await shop.app.review(run)
    assert hosted.calls == []
    await hosted.sign_in(again["link"], "ann")

    assert [effect["outcome"] for effect in (await shop.app.ended(run))["effects"]] == ["done"]
    assert hosted.calls == [("ann", "send", {})]


async def test_user_is_asked_only_once_for_scopes_that_never_suffice(hosted, shop):
    hosted.lacking_scope = "admin"
    await shop.serve(["I cannot."])
    run, review = await shop.ask("ann")

    await hosted.sign_in(review["link"], "ann")
    await hosted.sign_in((await shop.app.review(run))["link"], "ann")

    assert (await shop.app.ended(run))["output"] == "I cannot."
    assert "it still refuses" in (await shop.app.events(run, "tools_withheld"))[0]["why"]


async def test_task_waits_for_a_new_consent(hosted, shop):
    await shop.serve([Reply(Call("send", task={})), "Sent."])
    run, review = await shop.ask("ann")
    await hosted.sign_in(review["link"], "ann")
    task = await hosted.task()

    await shop.app.http.delete("/v1/consents", params={"user": "ann"})
    again = await shop.app.review(run)
    task |= {"status": "completed", "result": said("Receipt 7.")}
    await hosted.sign_in(again["link"], "ann")

    assert [effect["outcome"] for effect in (await shop.app.ended(run))["effects"]] == ["done"]


async def test_run_does_not_ask_for_a_sign_in_that_was_given_while_it_waited_for_another(stead, hosted, shop):
    task = {"status": "completed", "result": said("Found.")}
    async with Hosted().serving() as first:
        both = make_agent(first.toolset(oauth=True, prefix="first_"), hosted.toolset(oauth=True))
        await stead.serve(both, make_agent(hosted.toolset(oauth=True), name=shop.agent), public_url=stead.url)
        stead.model.script([Reply(Call("whoami", task=task)), "Done."])
        run = await shop.app.submit(both, user="ann")
        review = await shop.app.review(run)

        await hosted.sign_in((await shop.ask("ann"))[1]["link"], "ann")
        await first.sign_in(review["link"], "ann")

        assert (await shop.app.ended(run, 30))["status"] == "resolved"
        await stead.stop_workers()


async def test_agent_behind_a_gateway_asks_its_user_and_the_caller_is_told_so_without_the_link(
    stead, hosted, shop, monkeypatch
):
    monkeypatch.setattr(calls, "WAIT_SECONDS", 0)
    stead.model.script(WHOAMI)
    agent = make_agent(hosted.toolset(oauth=True))
    gateway = Gateway(name=unique("gateway"), agents=[agent])
    await stead.serve(gateway, public_url=stead.url)

    async with connected(stead.url, shop.app.key, gateway.name, query="?user=ann") as client:
        run = run_id(await client.call_tool(agent.name, {"goal": "Who am I?"}))
        review = await shop.app.review(run)
        told = standing(await client.call_tool("get_result", {"id": run}))["message"]
    await hosted.sign_in(review["link"], "ann")

    await shop.app.ended(run)
    assert "sign in" in told
    assert review["link"] not in told
    assert hosted.calls == [("ann", "whoami", {})]


async def test_discovery_reaches_a_private_address_only_if_it_is_allowed(stead, shop):
    with Site() as provider, Site() as behind:
        provider.pages["/.well-known/oauth-authorization-server"] = redirect(f"{behind.url}/metadata")
        async with Hosted().serving(issuer=provider.url) as server:
            await shop.serve(["I cannot."], server)
            refused = await shop.withheld()
            assert provider.requests == []
            await stead.stop_workers()

            await shop.serve(["I cannot."], server, {"allow": [provider.host]})
            await shop.withheld()
            await stead.stop_workers()

    assert "`allow` in `oauth`" in refused
    assert provider.requests
    assert behind.requests == []


async def test_provider_without_registration_is_named_and_works_with_a_given_client(stead, shop):
    async with Hosted().serving(registers=False) as server:
        await shop.serve(["I cannot."], server)
        advice = await shop.withheld()
        await stead.stop_workers()
        given = {"client_id": "stead", "client_secret": "the-clients-secret"}
        server.provider.clients["stead"] = OAuthClientInformationFull(
            **given,
            redirect_uris=[advice.partition("redirect URI ")[2].partition(",")[0]],
            token_endpoint_auth_method="client_secret_post",
        )
        await shop.serve(WHOAMI, server, {**given, "issuer": server.origin})
        run, review = await shop.ask("ann")
        await server.sign_in(review["link"], "ann")
        await shop.app.ended(run)
        await stead.stop_workers()

    assert server.calls == [("ann", "whoami", {})]


async def test_what_a_sign_in_lacks_is_named(shop):
    await shop.serve(["I cannot."], public_url=None)

    assert "no `user`" in await shop.withheld(None)
    assert "STEAD_PUBLIC_URL" in await shop.withheld()


def test_failure_does_not_advise_the_sdks_own_settings():
    error = OAuthError("'a.example' does not advertise PKCE. If it does, set ServerSettings(assume_pkce_support=True)")

    assert oauth.explain(error) == "'a.example' does not advertise PKCE."


async def test_of_many_who_swap_a_record_at_once_one_wins(stead):
    user = unique("user")

    async def swap(expected, value, seconds=None):
        async with stead.db.transaction() as connection:
            given = {"expected": expected, "value": value, "seconds": seconds, "server": None}
            return await consents.swap_record(connection, "default", user, "key", **given)

    assert await swap(None, "expired", seconds=0)
    assert sum(await asyncio.gather(*(swap(None, "first") for _ in range(8)))) == 1
    assert sum(await asyncio.gather(*(swap("first", f"second {number}") for number in range(8)))) == 1
