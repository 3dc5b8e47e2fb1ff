"""Sessions, sign-in links and CSRF, over plain HTTP requests."""

import asyncio
import re

import httpx2
import pytest

from stead.api import streams
from stead.api.app import serving
from tests.harness import make_agent

SESSION = "/console/session"


@pytest.fixture
async def http(stead):
    async with httpx2.AsyncClient(base_url=stead.url, timeout=90) as client:
        yield client


async def sign_in(http, key, scheme="Bearer", **headers):
    return await http.post(SESSION, headers={"Authorization": f"{scheme} {key}", **headers})


async def token_of(http, key):
    return {"X-CSRF-Token": (await sign_in(http, key)).json()["csrf"]}


async def link_of(api):
    return (await api.post("sign-in-links", expect=201))["path"].removeprefix("/#/sign-in/")


async def status(http, path="/v1/runs", **options):
    return (await http.get(path, **options)).status_code


async def test_cookie_is_hidden_from_scripts_and_stored_only_as_a_hash(stead, http, ann):
    plain = await sign_in(http, ann.key)
    (token,) = http.cookies.values()
    stored = str([dict(row) for row in await stead.sql("SELECT * FROM sessions")])
    proxied = await sign_in(http, ann.key, **{"X-Forwarded-Proto": "https"})

    flags = set(plain.headers["set-cookie"].lower().split("; ")[1:])
    assert flags == {"httponly", "samesite=strict", "path=/", "max-age=43200"}
    assert "Secure" in proxied.headers["set-cookie"]
    assert token not in stored and plain.json()["csrf"] not in stored and ann.key not in plain.text


async def test_cookie_is_named_for_its_installation_and_ignores_anothers(stead, http, ann):
    http.cookies.set("stead_session_other", "of a stack on another port")
    await sign_in(http, ann.key)

    ((name,),) = await stead.sql("SELECT name FROM session_cookie")
    assert re.fullmatch("stead_session_[0-9a-f]{8}", name)
    assert set(http.cookies) == {name, "stead_session_other"}
    assert await status(http) == 200


async def test_change_needs_the_sessions_own_token_and_origin(stead, http, ann):
    earlier = await token_of(http, ann.key)
    token = await token_of(http, ann.key)
    refused = [
        {},
        earlier,
        {"Content-Type": "text/plain"},
        {**token, "Origin": "http://127.0.0.1:1"},
        {**token, "Origin": "null"},
        {**token, "Sec-Fetch-Site": "same-site"},
    ]

    async def add(headers):
        return (await http.post("/v1/memories", json={"user": "u", "text": "A fact."}, headers=headers)).status_code

    assert [await add(headers) for headers in refused] == [403] * len(refused)
    assert (await http.delete(SESSION)).status_code == 403
    assert (await ann.get("memories"))["items"] == []
    assert await status(http, headers={"Sec-Fetch-Site": "cross-site"}) == 403
    assert await status(http, SESSION) == 403
    assert (await sign_in(http, ann.key, Origin="http://127.0.0.1:1")).status_code == 403
    assert await add({**token, "Origin": stead.url}) == 201


async def test_session_has_its_keys_roles_tenant_and_rate_limit(stead, http, tenant):
    token = await token_of(http, (await stead.key_for(tenant, roles=("review",))).key)

    assert (await http.post("/v1/runs", json={"agent": "a", "goal": "g"}, headers=token)).status_code == 403
    assert await status(http, "/v1/memories") == 403
    assert (await http.post("/v1/sign-in-links", headers=token)).status_code == 403
    assert (await http.get(SESSION, headers=token)).json()["caller"]["tenant"] == tenant
    assert await status(http, headers={"Authorization": "Bearer wrong"}) == 401
    await stead.http.put(f"/v1/tenants/{tenant}/limits", json={"requests_per_minute": 1})
    assert [await status(http), await status(http)] == [200, 429]
    assert (await http.delete(SESSION, headers=token)).status_code == 204


@pytest.mark.parametrize("how", ["sign-out", "revocation", "expiry"])
async def test_session_ends(stead, http, ann, how):
    signed = (await sign_in(http, ann.key)).json()
    copy = {"Cookie": "=".join(*http.cookies.items())}
    assert await status(http, headers=copy) == 200

    if how == "sign-out":
        await http.delete(SESSION, headers={"X-CSRF-Token": signed["csrf"]})
    elif how == "revocation":
        await stead.http.delete(f"/v1/keys/{signed['caller']['key_id']}")
    else:
        await stead.sql("UPDATE sessions SET expires_at = now() WHERE key_id = $1", signed["caller"]["key_id"])

    assert await status(http, headers=copy) == 401


async def test_operators_session_works_on_any_replica_until_the_key_changes(stead, http):
    await sign_in(http, stead.key)
    link = await link_of(stead)
    changed = stead.settings.model_copy(update={"api_key": "another-operator-key-of-the-tests"})

    async with serving(stead.settings, "127.0.0.1", 0, stead.temporal) as replica:
        assert await status(http, f"{replica}/v1/runs") == 200
    async with serving(changed, "127.0.0.1", 0, stead.temporal) as replica:
        assert await status(http, f"{replica}/v1/runs") == 401
        assert (await http.post(replica + SESSION, headers={"Authorization": f"Link {link}"})).status_code == 401


async def test_link_works_once_and_only_as_a_link(stead, http, ann):
    link, late = await link_of(ann), await link_of(stead)
    ((name,),) = await stead.sql("SELECT name FROM session_cookie")
    await stead.sql("UPDATE sessions SET expires_at = now() WHERE kind = 'link' AND key_id IS NULL")

    assert await status(http, headers={"Cookie": f"{name}={link}"}) == 401
    assert await status(http, headers={"Authorization": f"Bearer {link}"}) == 401
    assert (await sign_in(http, late, "Link")).status_code == 401
    answers = await asyncio.gather(*(sign_in(http, link, "Link") for _ in range(4)))
    assert sorted(answer.status_code for answer in answers) == [201, 401, 401, 401]
    assert [answer.json()["caller"]["name"] for answer in answers if answer.is_success] == ["Ann"]


@pytest.mark.parametrize("path", ["/", "/docs", "/console/main.js"])
async def test_pages_carry_a_strict_policy(http, path):
    answer = await http.get(path)

    policy = dict(part.split(" ", 1) for part in answer.headers["content-security-policy"].split("; "))
    assert set(policy.values()) == {"'none'", "'self'", "'script'"}
    assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
    assert (answer.headers["x-content-type-options"], answer.headers["referrer-policy"]) == ("nosniff", "no-referrer")
    assert await status(http, path, headers={"If-None-Match": answer.headers["etag"]}) == 304


async def test_only_the_consoles_files_are_served_and_no_data_is_cached(http, ann):
    assert [await status(http, f"/console/{name}") for name in ("..%2Fapp.py", "app.py", "%00")] == [404] * 3
    assert (await ann.http.get("/v1/runs")).headers["cache-control"] == "no-store"


async def test_stream_closes_when_its_session_ends(stead, http, monkeypatch):
    monkeypatch.setattr(streams, "KEEP_ALIVE_SECONDS", 0.1)
    await stead.serve(agent := make_agent())
    await stead.stop_workers()
    run, token = await stead.submit(agent), await token_of(http, stead.key)

    async with http.stream("GET", f"/v1/runs/{run['id']}/events", headers={"Accept": "text/event-stream"}) as stream:
        assert (await http.delete(SESSION, headers=token)).is_success
        told = (await stream.aread()).decode()
    assert stream.status_code == 200 and '"type":"end"' not in told
