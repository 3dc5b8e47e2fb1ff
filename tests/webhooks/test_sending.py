"""Retries, claims and the address guard."""

import asyncio
import sys
from contextlib import AsyncExitStack
from datetime import datetime, timedelta

import pytest

from stead.store import runs
from stead.webhooks.sending import delivering, retry_in
from tests.harness import eventually, make_agent
from tests.loopback import redirect

SENDER = """
import asyncio, sys
from stead.settings import Settings
from stead.store.database import Database
from stead.webhooks.sending import delivering

async def main(url, key, allowed):
    async with delivering(await Database.connect(url, 2, key), Settings(webhook_allow=allowed)):
        await asyncio.sleep(120)

asyncio.run(main(*sys.argv[1:]))
"""


@pytest.fixture(scope="module")
def a_run():
    """One ended run serves all these tests. Each moves it to its own tenant."""
    return []


@pytest.fixture
async def tell(stead, hooks, a_run):
    if not a_run:
        a_run.append((await stead.play(make_agent(), ["Done."]))["id"])
        await stead.stop_workers()
    await stead.sql("UPDATE runs SET tenant = $2 WHERE id = $1", a_run[0], hooks.tenant)

    async def tell(count=1):
        async with runs.locked(stead.db, a_run[0]) as tx:
            for number in range(count):
                tx.notify("run.ended", {"number": number}, {})

    return tell


async def failure(hooks, hook, attempts=1):
    """The only delivery, once that attempt's outcome is on record and no longer its claim."""

    def recorded(found):
        last, due = found[0]["last_attempt_at"], found[0]["next_attempt_at"]
        return found[0]["attempts"] == attempts and (not due or _between(last, due) > timedelta(minutes=5))

    (delivery,) = await hooks.deliveries(hook, recorded)
    return delivery


def _between(first, second):
    return datetime.fromisoformat(second) - datetime.fromisoformat(first)


def test_backoff_grows_over_a_day_and_honours_retry_after_within_reason():
    waits = [retry_in(attempt).total_seconds() for attempt in range(1, 11)]

    assert (5 <= waits[0] < 6, waits[:9] == sorted(waits[:9]), retry_in(11)) == (True, True, None)
    assert 23 < sum(waits) / 3600 < 27
    asked = [retry_in(1, text).total_seconds() for text in ("100", "999999", "-1", "²", "Fri, 25 Dec 2026")]
    assert all(least <= wait <= least * 1.1 for wait, least in zip(asked, (100, 3600, 5, 5, 5), strict=True))


async def test_retry_has_the_same_id_and_body(stead, hooks, tell):
    hook = await hooks.add(page=(503, {"Retry-After": "1800"}, b"Private words."))
    await tell()
    async with delivering(stead.db, stead.settings):
        failed = await failure(hooks, hook)
        hooks.site.pages["/hook"] = (200, {}, b"ok")
        await hooks.let_time_pass(hook)
        (done,) = await hooks.deliveries(hook, lambda found: found[0]["status"] == "delivered")

    assert (failed["status"], failed["response_status"], failed["error"]) == (
        "pending",
        503,
        "The endpoint answered 503.",
    )
    assert _between(failed["last_attempt_at"], failed["next_attempt_at"]) >= timedelta(seconds=1800)
    assert (done["attempts"], done["response_status"], done["error"]) == (2, 200, None)
    first, second = await hooks.received(hook, 2)
    assert (first, [request.headers["webhook-id"] for request in hooks.requests(hook)]) == (second, [done["id"]] * 2)


async def test_redirect_is_not_followed_and_the_last_attempt_fails_the_delivery(stead, hooks, tell):
    hook = await hooks.add(page=redirect("/elsewhere", 307))
    await tell()
    await stead.sql("UPDATE deliveries SET attempts = 10 WHERE webhook_id = $1", hook["id"])
    async with delivering(stead.db, stead.settings):
        failed = await failure(hooks, hook, 11)

    assert (failed["status"], failed["next_attempt_at"], "Redirects" in failed["error"]) == ("failed", None, True)
    assert [request.path for request in hooks.site.requests] == ["/hook"]


async def test_410_disables_the_webhook(stead, hooks, tell):
    hook = await hooks.add(page=(410, {}, b""))
    await tell(10)
    async with delivering(stead.db, stead.settings):
        await hooks.deliveries(hook, lambda found: {each["status"] for each in found} == {"failed"})
    await tell()

    assert (await hooks.api.get(f"webhooks/{hook['id']}"))["disabled_at"]
    assert len(await hooks.deliveries(hook)) == 10


async def test_name_with_a_private_address_gets_nothing(stead, hooks, tell):
    hook = await hooks.api.post("webhooks", url=f"https://localhost:{hooks.site.port}/hook")
    await tell()
    async with delivering(stead.db, stead.settings.model_copy(update={"webhook_allow": []})):
        failed = await failure(hooks, hook)

    assert "private address" in failed["error"]
    assert "STEAD_WEBHOOK_ALLOW" in failed["error"]


async def test_racing_senders_send_each_once_and_a_hung_endpoint_holds_up_no_other(stead, hooks, tell):
    hung, well = await hooks.add("/hung", hooks.hang), await hooks.add()
    await tell(30)
    async with AsyncExitStack() as senders:
        for _ in range(3):
            await senders.enter_async_context(delivering(stead.db, stead.settings))
        done = await hooks.deliveries(well, lambda found: {each["status"] for each in found} == {"delivered"})
        waiting = await hooks.deliveries(hung)

    assert sorted(payload["data"]["number"] for payload in await hooks.received(well, 30)) == list(range(30))
    assert {delivery["attempts"] for delivery in done} == {1}
    assert 0 < sum(each["attempts"] > 0 and not each["error"] for each in waiting) <= 3 * 4


async def test_delivery_of_a_killed_process_is_made_again_when_its_claim_lapses(stead, hooks, tell):
    hook = await hooks.add(page=hooks.hang)
    await tell()
    arguments = (stead.settings.database_url, stead.settings.encryption_key, hooks.site.host)
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", SENDER, *arguments)
    try:
        await eventually(lambda: hooks.requests(hook))
    finally:
        process.kill()
        await process.wait()
    hooks.release.set()

    (claimed,) = await hooks.deliveries(hook)
    assert _between(claimed["last_attempt_at"], claimed["next_attempt_at"]) == timedelta(seconds=30)
    await hooks.let_time_pass(hook)
    async with delivering(stead.db, stead.settings):
        await hooks.deliveries(hook, lambda found: found[0]["status"] == "delivered")
    assert [request.headers["webhook-id"] for request in hooks.requests(hook)] == [claimed["id"]] * 2
