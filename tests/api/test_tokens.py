"""End users' tokens. `test_access.py` walks every other route with one."""

import asyncio
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta

import httpx2
import pytest

from stead import Ask, SteadError, tool
from stead.api import streams
from stead.api.app import serving
from stead.api.end_users.app import MAX_OPEN_REQUESTS
from stead.settings import Settings
from stead.store import tokens
from stead.testing import Call, Reply
from tests.api.test_streams import Listener
from tests.harness import Api, eventually, make_agent, unique

SHOP = "https://shop.example.com"
STREAM = {"Accept": "text/event-stream"}


@tool(effect="read", trusted=True)
def look_up() -> str:
    """Look the customer up."""
    return "INTERNAL result"


@tool(effect="write", trusted=True, approval="always", summary="INTERNAL summary")
def credit() -> None:
    """Give credit."""


@pytest.fixture
async def holder():
    """Makes a token with a key, and returns the API as the token sees it."""
    async with AsyncExitStack() as clients:

        async def make(api, run, url=None, **body):
            issued = await api.post(f"runs/{run['id']}/tokens", **body)
            page = Api(url or api.url, issued["token"])
            clients.push_async_callback(page.http.aclose)
            return page

        yield make


def told(events):
    return [event.get("text") or event.get("status") or event["review"]["status"] for event in events]


async def test_token_holds_a_chat_across_runs_and_sees_nothing_internal(stead, holder):
    app = await stead.key_for(unique("tenant"))
    agent = make_agent(look_up, credit, instructions="INTERNAL instructions")
    first_turn = [Reply(Call("look_up"), thinking="INTERNAL thought"), Reply(Call("credit")), "Credited."]
    stead.model.script([*first_turn, Reply(Call("ask_user", question="Which order?")), "It has shipped."])
    await stead.serve(agent)
    run = await app.submit(agent, "Hello.", user="ann", input={"tier": "INTERNAL"})
    page = await holder(app, run)
    live = Listener(run, view="conversation")

    async with live.connected(page):
        for_staff = await app.review(run)
        assert (await page.get("reviews"))["items"] == []
        assert (await page.http.get(f"/v1/reviews/{for_staff['id']}")).status_code == 404
        await page.decide(for_staff, expect=404)
        await app.decide(for_staff, text="INTERNAL comment")
        await app.ended(run)
        once = {"headers": {"Idempotency-Key": "1"}, "text": "My order?", "untrusted": False}
        second, repeat = [await page.post(f"runs/{run['id']}/messages", **once) for _ in range(2)]
        question = await app.review(second)
        assert [each["summary"] for each in (await page.get("reviews", status="open"))["items"]] == ["Which order?"]
        for only_for_apps in ({"by": "the boss"}, {"stop": True}, {"arguments": {}}):
            await page.decide(question, "answer", text="A-17", expect=403, **only_for_apps)
        answered = await page.decide(question, "answer", text="A-17")
        await eventually(lambda: told(live.events).count("resolved") == 2)

    whole = ["Hello.", "Credited.", "resolved", "My order?", "Which order?", "A-17", "It has shipped.", "resolved"]
    assert told(live.events) == whole
    assert "INTERNAL" not in f"{live.frames} {second} {answered}"
    assert (set(second), repeat["id"]) == ({"id", "conversation_id", "status"}, second["id"])
    assert (await app.run(second))["taint"] == "the goal"
    assert "<untrusted-" in stead.results()[0].text
    await app.submit(agent, headers={"Idempotency-Key": "1"})  # The page has not taken the app's key.

    # Any run's id, and any event's `seq`, is a place to go on from.
    resumed = Listener(second, view="conversation")
    resumed.last_id = str(live.events[0]["seq"])
    await resumed.listen(page, until=lambda frame: frame.get("seq") == live.events[-1]["seq"])
    assert resumed.events == live.events[1:]
    path = f"runs/{run['id']}/events"
    start = await page.get(path, view="conversation", limit=4)
    assert start["items"] + (await app.get(path, view="conversation", cursor=start["next"]))["items"] == live.events
    assert told((await page.get(f"runs/{second['id']}/events", view="messages"))["items"]) == whole[3:-1]

    waiting = asyncio.create_task(page.get(path, view="conversation", cursor=live.events[-1]["seq"], wait=60))
    await stead.stop_workers()
    await page.post(f"runs/{run['id']}/messages", text="Thanks.")
    assert told((await waiting)["items"]) == ["Thanks."]


async def test_user_answers_and_declines_for_a_sub_agent_whose_run_stays_closed(stead, holder):
    @tool(effect="write", trusted=True, approval=Ask(user=True, why="INTERNAL rule"))
    def cancel(order: str) -> None:
        pytest.fail("It was declined.")

    child = make_agent(cancel)
    asks = [
        Reply(Call("ask_user", question="Which?")),
        Reply("INTERNAL reasoning", Call("cancel", order="A-17")),
        "No.",
    ]
    script = [Reply(Call("delegate", agent=child.name, goal="INTERNAL goal")), "Kept."]
    run = await stead.start(make_agent(agents=[child]), script, others={"INTERNAL goal": asks}, goal="Cancel.")
    another = await stead.submit(run["agent"], "Cancel.")
    page, stranger = await holder(stead, run), await holder(stead, another)
    path = f"runs/{run['id']}/events"

    question = await stead.review(run)
    await page.post(f"runs/{question['run_id']}/messages", text="A-17", expect=404)
    await stead.post(f"runs/{question['run_id']}/tokens", expect=409)
    assert (await page.post(f"runs/{run['id']}/messages", text="A-17"))["id"] == run["id"]
    confirmation = await stead.review(run)
    while_open = (await page.get(path, view="messages"))["items"]
    await stranger.decide(confirmation, expect=404)
    declined = await page.decide(confirmation, "reject", text="Keep it.")
    await page.decide(confirmation, expect=409)
    await stead.ended(run)

    assert told(while_open) == ["Cancel.", "Which?", "A-17", "open"]
    assert while_open[-1]["review"]["arguments"] == {"order": "A-17"}
    assert declined["verdict"] == "reject"
    assert told((await page.get(path, view="messages"))["items"])[3:] == ["decided", "decided", "Kept."]
    assert "INTERNAL" not in f"{while_open} {declined} {await page.get('reviews')}"


async def test_token_ends_with_its_time_its_key_and_erasure_and_so_does_its_stream(stead, holder, monkeypatch):
    tenant = unique("tenant")
    app, revoked = [await stead.key_for(tenant, name=name) for name in ("app", "revoked")]
    agent = make_agent()
    stead.model.script(["Hello."])
    await stead.serve(agent)
    run = await app.ended(await app.submit(agent))
    path = f"/v1/runs/{run['id']}/events?view=conversation"

    async def ends(page, cause):
        async with page.http.stream("GET", path, headers=STREAM) as response:
            assert response.status_code == 200
            await cause
            await response.aread()
        assert (await page.http.get(path)).status_code == 401

    monkeypatch.setattr(streams, "KEEP_ALIVE_SECONDS", 3600)
    await ends(await holder(app, run, seconds=2), asyncio.sleep(0))

    soon = datetime.now(UTC) + timedelta(minutes=10)
    expiring = await stead.key_for(tenant, expires_at=soon.isoformat())
    assert datetime.fromisoformat((await expiring.post(f"runs/{run['id']}/tokens"))["expires_at"]) == soon

    monkeypatch.setattr(streams, "KEEP_ALIVE_SECONDS", 0.05)
    key_id = (await stead.get("keys", tenant=tenant))["items"][1]["id"]
    await ends(await holder(revoked, run), stead.http.delete(f"/v1/keys/{key_id}"))

    rotated = stead.settings.model_copy(update={"api_key": "the operator's next key"})
    async with serving(rotated, "127.0.0.1", 0, stead.temporal) as url:
        pages = [await holder(maker, run, url) for maker in (stead, app)]
        assert [(await page.http.get(path)).status_code for page in pages] == [401, 200]

    await ends(await holder(app, run), stead.http.delete(f"/v1/runs/{run['id']}"))
    await app.post(f"runs/{run['id']}/tokens", expect=409)


async def test_token_is_rate_limited_and_is_not_told_the_tenants_limits(stead, holder, monkeypatch):
    tenant = unique("tenant")
    app = await stead.key_for(tenant)
    agent = make_agent()
    stead.model.script(["Hello."])
    await stead.serve(agent)
    run = await app.ended(await app.submit(agent))
    await stead.stop_workers()
    chatty, greedy, hasty = [await holder(app, run) for _ in range(3)]
    await app.submit(agent)
    await stead.http.put(f"/v1/tenants/{tenant}/limits", json={"active_runs": 1})
    monkeypatch.setattr(tokens, "MESSAGES_PER_MINUTE", 1)

    refusals = [await chatty.post(f"runs/{run['id']}/messages", text="Hi.", expect=429) for _ in range(2)]
    assert [refusal["detail"] for refusal in refusals] == [
        "The conversation cannot take this message now.",
        "This token may send 1 messages a minute.",
    ]

    async with AsyncExitStack() as streaming:
        path = f"/v1/runs/{run['id']}/events?view=conversation"
        opening = (greedy.http.stream("GET", path, headers=STREAM) for _ in range(MAX_OPEN_REQUESTS + 1))
        statuses = [(await streaming.enter_async_context(each)).status_code for each in opening]
    assert statuses == [200] * MAX_OPEN_REQUESTS + [429]

    await stead.http.put(f"/v1/tenants/{tenant}/limits", json={"requests_per_minute": 2})
    answers = [await hasty.http.get("/v1/reviews") for _ in range(3)]
    assert [answer.status_code for answer in answers] == [200, 200, 429]
    assert 1 <= int(answers[-1].headers["Retry-After"]) <= 60
    await stead.sql("UPDATE tokens SET window_start = now() - interval '1 min' WHERE conversation_id = $1", run["id"])
    assert (await hasty.http.get("/v1/reviews")).status_code == 200


async def test_admitted_origin_reads_errors_too_and_cannot_use_the_consoles_session(stead, monkeypatch):
    settings = stead.settings.model_copy(update={"cors_origins": [SHOP]})
    async with (
        serving(settings, "127.0.0.1", 0, stead.temporal) as url,
        httpx2.AsyncClient(base_url=url) as browser,
    ):
        key = {"Authorization": f"Bearer {stead.key}"}
        assert (await browser.post("/console/session", headers=key)).status_code == 201
        browser.headers["Origin"] = SHOP
        asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
        monkeypatch.setattr(tokens, "find", None)  # A bug, for a 500.

        readable = [
            await browser.options("/v1/reviews", headers=asking),
            await browser.get("/v1/reviews", headers={"Authorization": "Bearer wrong"}),
            await browser.get("/v1/reviews"),
            await browser.get("/v1/reviews", headers={"Authorization": f"Bearer {tokens.PREFIX}any"}),
        ]
        unreadable = [
            await browser.options("/v1/reviews", headers={**asking, "Origin": "https://other.example.com"}),
            await browser.options("/console/session", headers=asking),
            await browser.get("/metrics"),
        ]

    assert [answer.status_code for answer in readable] == [200, 401, 403, 500]
    assert all(answer.headers["Access-Control-Allow-Origin"] == SHOP for answer in readable)
    assert not any("Access-Control-Allow-Credentials" in answer.headers for answer in readable)
    assert not any("Access-Control-Allow-Origin" in answer.headers for answer in unreadable)


def test_origins_are_read_as_a_browser_writes_them(monkeypatch):
    monkeypatch.setenv("STEAD_CORS_ORIGINS", "https://Shop.example.com:443/, http://127.0.0.1:8100")
    assert Settings.load().cors_origins == [SHOP, "http://127.0.0.1:8100"]

    monkeypatch.setenv("STEAD_CORS_ORIGINS", f"{SHOP}/chat")
    with pytest.raises(SteadError, match=r"STEAD_CORS_ORIGINS: .* is not an origin"):
        Settings.load()
