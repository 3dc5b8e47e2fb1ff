"""Signing in through a real OpenID provider, and using its tokens."""

import asyncio
import base64
import hashlib
import json
import time

import httpx2
import pytest
from joserfc.jwk import OctKey, RSAKey

from stead.core.errors import Unauthenticated, Unavailable
from stead.identity import provider
from stead.testing import Call, Reply
from tests.harness import make_agent
from tests.loopback import Site
from tests.outside import Outside
from tests.sign_on import CLIENT_ID, Provider


def encoded(value):
    data = value if isinstance(value, bytes) else json.dumps(value).encode()
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


async def status(api, path="/v1/agents"):
    return (await api.http.get(path)).status_code


async def test_code_flow_is_bound_to_its_browser_state_and_nonce(sso):
    ann = sso.account("finance")
    browser, other = sso.browser(), sso.browser()

    async def refused(by, query, told):
        answer = await sso.finish(by, query)
        assert (answer.status_code in (401, 403), told in answer.text) == (True, True), answer.text
        assert await status(by) == 401

    await refused(browser, await sso.authorize(browser, ann, state="another"), "not started in this browser")
    await refused(browser, await sso.authorize(browser, ann, nonce="another"), "nonce")
    await refused(other, await sso.authorize(browser, ann), "not started in this browser")
    await refused(browser, await sso.authorize(browser, sso.account("finance", email_verified=False)), "not verified")
    await refused(browser, await sso.authorize(browser, sso.account("sales")), "has no role here")

    query = await sso.authorize(browser, ann)
    kept = httpx2.Cookies(browser.http.cookies)
    caller = (await sso.finish(browser, query)).json()["caller"]
    assert (caller["kind"], caller["name"], caller["groups"]) == ("person", ann["email"], ["finance"])
    sent = dict(sso.provider.requests)  # The mock does not check PKCE.
    challenge = encoded(hashlib.sha256(sent["/oauth2/token"]["code_verifier"].encode()).digest())
    assert sent["/oauth2/authorize"]["code_challenge"] == challenge
    other.http.cookies = kept
    await refused(other, query, "invalid_grant")


async def test_only_the_providers_live_token_for_this_client_gets_in(sso):
    ann = sso.account("reviewers")
    token = sso.provider.token
    header, claims, signature = token(ann).split(".")
    kid = json.loads(base64.urlsafe_b64decode(header + "=="))["kid"]
    bad = {
        "issuer": token(ann, iss="https://login.example.com"),
        "audience": token(ann, aud="another"),
        "party": token(ann, aud=[CLIENT_ID, "another"], azp="another"),
        "expired": token(ann, exp=int(time.time()) - 1),
        "endless": token(ann, exp=None),
        "early": token(ann, nbf=int(time.time()) + 600),
        "unverified": token(ann, email_verified="false"),
        "not said to be verified": token(ann, email_verified=None),
        "no email": token(ann, email=None),
        "odd subject": token(ann, sub="a\x00"),
        "another key": token(ann, key=RSAKey.generate_key()),
        "a shared secret": token(ann, header={"alg": "HS256", "kid": kid}, key=OctKey.generate_key()),
        "unsigned": f"{encoded({'alg': 'none', 'kid': kid})}.{claims}.",
        "junk": "a.b.c",
    }
    for odd in ([], "alg", ["alg"], {"alg": []}, {"alg": "RS256", "kid": {}}, {"alg": "RS256", "crit": 1}):
        bad[str(odd)] = f"{encoded(odd)}.{claims}.{signature}"
    api = sso.browser()
    for why, each in bad.items():
        assert (await api.http.get("/v1/agents", headers={"Authorization": f"Bearer {each}"})).status_code == 401, why
    assert await status(sso.api(token(ann, groups=["sales"]))) == 403

    api = sso.api(token(ann))
    assert (await status(api, "/v1/reviews"), await status(api, "/v1/keys")) == (200, 403)
    for prolonging in ("/v1/sign-in-links", "/console/session"):
        assert (await api.http.post(prolonging)).status_code == 403


async def test_decision_names_the_person_and_disabling_ends_all_that_they_hold(stead, sso):
    agent = make_agent(Outside().send(approval="always", reviewers="finance"))
    stead.model.script([Reply(Call("send", to="bo")), "Sent."])
    await stead.serve(agent)
    app = await stead.key_for(sso.tenant)
    first, second = [await app.review(await app.submit(agent)) for _ in range(2)]
    account = sso.account("finance")
    ann, bearer = await sso.sign_in(account), sso.api(sso.provider.token(account))
    admin = await sso.sign_in(sso.account("admins"))

    decision = (await bearer.decide(first))["decision"]
    assert (decision["by"], decision["key_id"]) == (account["email"], ann.person_id)
    assert account["email"] in [person["email"] for person in (await admin.get("people"))["items"]]
    assert (await admin.http.put(f"/v1/people/{admin.person_id}/disabled")).status_code == 409

    events = f"/v1/runs/{second['run_id']}/events"
    streaming = {"Accept": "text/event-stream"}
    last = (await app.events(second["run_id"]))[-1]["seq"]
    waiting = asyncio.create_task(bearer.http.get(events, params={"cursor": last, "wait": 60}))
    async with (
        ann.http.stream("GET", events, headers=streaming) as one,
        bearer.http.stream("GET", events, headers=streaming) as two,
    ):
        streams = [one.aiter_lines(), two.aiter_lines()]
        for lines in streams:
            while "review" not in await anext(lines):
                pass
        assert (await admin.http.put(f"/v1/people/{ann.person_id}/disabled")).status_code == 204
        for lines in streams:  # Each ends, though its run has not.
            assert [line async for line in lines if '"end"' in line] == []
    await app.post(f"runs/{second['run_id']}/cancel")
    assert (await waiting).status_code == 401
    assert (await status(ann), await status(bearer)) == (401, 401)
    again = sso.browser()
    assert "has been disabled" in (await sso.finish(again, await sso.authorize(again, account))).text

    await admin.http.delete(f"/v1/people/{ann.person_id}/disabled")
    assert (await status(ann), await status(bearer)) == (401, 401)
    assert (await sso.sign_in(account)).person_id == ann.person_id


async def test_roles_follow_the_newest_token_and_todays_rules(stead, sso):
    account = sso.account("admins")
    older = sso.api(sso.provider.token(account, iat=int(time.time()) - 30))
    ann = await sso.sign_in(account)
    without_sign_on = await stead.http.get("/v1/keys", headers={"Authorization": f"Bearer {older.key}"})
    assert without_sign_on.status_code == 401

    async with sso.serving(admins={"tenant": sso.tenant, "roles": ["review"]}):
        assert await status(ann, "/v1/keys") == 403
    async with sso.serving():
        assert await status(ann, "/v1/keys") == 200

    assert await status(sso.api(sso.provider.token(account, groups=[]))) == 403
    assert (await status(ann), await status(older)) == (401, 403)

    limited = await sso.sign_in(sso.account("reviewers"))
    await stead.http.put(f"/v1/tenants/{sso.tenant}/limits", json={"requests_per_minute": 1})
    statuses = [await status(limited), await status(limited)]
    await stead.http.put(f"/v1/tenants/{sso.tenant}/limits", json={})
    assert statuses == [200, 429]


async def test_rotated_keys_work_and_strangers_cannot_make_us_fetch_them_often(monkeypatch):
    with Provider().running() as mock:
        ann = mock.account("ann")
        client = provider.Provider(mock.url, CLIENT_ID, None)
        old = mock.token(ann)
        await client.verify(old)
        mock.rotate_key()
        new = mock.token(ann)
        assert (await client.verify(new))["sub"] == "ann"

        mock.requests.clear()
        strangers = [f"{encoded({'alg': 'RS256', 'kid': str(n)})}.{new.partition('.')[2]}" for n in range(50)]
        for token in [old, *strangers]:
            with pytest.raises(Unauthenticated):
                await client.verify(token)
        assert len(mock.requests) <= 1

        client = provider.Provider(mock.url, CLIENT_ID, None)
        await client.verify(new)
        mock.rotate_key()
        assert await client.verify(mock.token(ann, header={"alg": "RS256"}))

        client = provider.Provider(mock.url, CLIENT_ID, None)
        withdrawn = mock.token(ann)
        await client.verify(withdrawn)
        mock.rotate_key()
        monkeypatch.setattr(provider, "KEYS_FRESH_SECONDS", 0)
        with pytest.raises(Unauthenticated):
            await client.verify(withdrawn)


async def test_a_failing_provider_is_named_and_not_asked_again_at_once():
    with Site() as site:
        client = provider.Provider(site.url, CLIENT_ID, None)
        for _ in range(5):
            with pytest.raises(Unavailable, match=r"404.*STEAD_OIDC_ISSUER"):
                await client.verify("a.b.c")

    assert len(site.requests) == 1
