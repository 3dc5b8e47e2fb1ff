import asyncio
import json
import threading
import time
from dataclasses import replace

import httpx2
import pytest
from slack_sdk.signature import SignatureVerifier

from stead import Budget, Callback, Inbound, Pending, Submit, TransientError, tool
from stead.store import inbound_deliveries
from stead.store.resealing import reseal
from stead.testing import Call, Reply
from tests.harness import eventually, make_agent, unique

SECRET = "the secret of the webhook"


class Hook:
    """An agent with one webhook, and its sender. A test may change `handler` at any time."""

    def __init__(self, stead, owner, tenant, http):
        self.stead, self.owner, self.http = stead, owner, http
        self.events = []
        self.handler = lambda event: Submit(**event.json)
        inbound = Inbound("alerts", self._handle, verify="bearer", secret="ALERTS_SECRET", tenant=tenant)
        self.agent = make_agent(triggers=[inbound])

    def _handle(self, event):
        self.events.append(event)
        return self.handler(event)

    async def post(self, id=None, secret=SECRET, **body):
        headers = {"Authorization": f"Bearer {secret}", "X-Source": "pager"} | ({"Idempotency-Key": id} if id else {})
        return await self.http.post(f"/hooks/{self.agent.name}/alerts", json=body, headers=headers)

    async def send(self, id=None, **body):
        answer = await self.post(id, **body)
        assert answer.status_code == 202, answer.text
        return answer.json()["id"]

    async def reaches(self, delivery_id, status):
        async def look():
            delivery = await self.owner.get(f"deliveries/{delivery_id}")
            assert delivery["status"] != "failed" or status == "failed", delivery
            return delivery["status"] == status and delivery

        return await eventually(look)

    async def prune(self):
        async with self.stead.db.transaction() as connection:
            await inbound_deliveries.prune(connection)


@pytest.fixture
async def hook(stead, owner, tenant):
    await owner.http.put("/v1/secrets/ALERTS_SECRET", json={"value": SECRET})
    stead.model.script(lambda request: Reply("Late.", delay=600) if "Hog" in request.goal else "Done.")
    async with httpx2.AsyncClient(base_url=stead.url, timeout=60) as http:
        yield Hook(stead, owner, tenant, http)


async def test_delivery_is_stored_with_no_worker_up_and_its_repeats_start_nothing(stead, hook, owner, tenant):
    await stead.serve(hook.agent)
    await stead.stop_workers()

    ids = await asyncio.gather(*(hook.send("alert-1", goal="Disk full.", user="ann") for _ in range(10)))
    await stead.serve(hook.agent)
    await stead.serve(hook.agent)
    delivery = await hook.reaches(ids[0], "handled")

    assert {*ids, await hook.send("alert-1", goal="Sent again.")} == {delivery["id"]}
    (run,) = (await owner.get("runs"))["items"]
    assert (run["id"], run["tenant"], run["user"], run["taint"]) == (delivery["run_id"], tenant, "ann", "the goal")
    (event,) = hook.events
    assert (event.id, event.headers["X-SOURCE"], json.loads(event.body)) == ("alert-1", "pager", event.json)
    assert "authorization" not in event.headers
    assert SECRET not in str(delivery)


async def test_without_an_id_the_same_body_is_a_repeat_only_for_a_while(stead, hook):
    await stead.serve(hook.agent)
    first = await hook.send(goal="Disk full.")

    assert await hook.send(goal="Disk full.") == first
    assert await hook.send(goal="Disk slow.") != first
    await stead.sql("UPDATE inbound_deliveries SET created_at = now() - interval '6 min' WHERE id = $1", first)
    assert await hook.send(goal="Disk full.") != first


async def test_refused_request_stores_nothing(stead, hook, owner, monkeypatch):
    await stead.serve(hook.agent)
    monkeypatch.setattr(stead.settings, "max_body_bytes", 1000)

    assert (await hook.post(secret="wrong")).status_code == 401
    assert (await hook.post(goal="x" * 1000)).status_code == 413
    assert (await hook.http.post(f"/hooks/{hook.agent.name}/other%00")).status_code == 404
    monkeypatch.setenv("ALERTS_SECRET", "from the environment")
    assert (await hook.post(secret="from the environment")).status_code == 401
    await owner.http.delete("/v1/secrets/ALERTS_SECRET")
    monkeypatch.setenv("ALERTS_SECRET", "")
    assert (await hook.post(secret="x")).status_code == 503
    assert (await owner.get("deliveries"))["items"] == []
    monkeypatch.setenv("ALERTS_SECRET", "from the environment")
    assert (await hook.post(secret="from the environment", goal="Hi.")).status_code == 202


async def test_slack_gets_its_challenge_back(stead, hook, owner):
    hook.agent = replace(hook.agent, triggers=[replace(hook.agent.triggers[0], verify="slack")])
    await stead.serve(hook.agent)
    body, now = '{"type":"url_verification","challenge":"abc"}', str(int(time.time()))
    signature = SignatureVerifier(SECRET).generate_signature(timestamp=now, body=body)

    headers = {"X-Slack-Signature": signature, "X-Slack-Request-Timestamp": now}
    answer = await hook.http.post(f"/hooks/{hook.agent.name}/alerts", content=body, headers=headers)

    assert (answer.status_code, answer.json()) == (200, {"challenge": "abc"})
    assert (await owner.get("deliveries"))["items"] == []


async def test_handler_that_raises_leaves_a_delivery_to_see_and_retry(stead, hook, owner):
    hook.handler = lambda event: event.json["missing"]
    await stead.serve(hook.agent)

    failed = await hook.reaches(await hook.send(goal="Disk full."), "failed")

    assert failed["error"] == "The handler raised KeyError: 'missing'"
    assert json.loads(failed["body"]) == {"goal": "Disk full."}
    assert [each["id"] for each in (await owner.get("deliveries", status="failed"))["items"]] == [failed["id"]]
    hook.handler = lambda event: Submit(event.json["goal"], untrusted=False, budget=Budget(steps=3))
    await owner.post(f"deliveries/{failed['id']}/retry")
    handled = await hook.reaches(failed["id"], "handled")
    run = await owner.ended(handled["run_id"])
    assert (handled["attempts"], handled["error"], run["taint"], run["budget"]["steps"]) == (2, None, None, 3)
    await owner.post(f"deliveries/{failed['id']}/retry", expect=409)


async def test_what_a_handler_may_not_return_fails_the_delivery_with_its_cause(stead, hook):
    returns = {
        "must return a Submit": "Pay it.",
        "goal: Value error, it must not be blank": Submit(" "),
        "There is no agent 'nobody'": Submit("Go.", agent="nobody"),
        "is not JSON": Submit("Go.", input=object()),
        "holds a NUL": Submit("a\0b"),
        "give either": Callback("k", result=1, error="No."),
    }
    hook.handler = lambda event: returns[event.json["cause"]]
    await stead.serve(hook.agent)

    for cause, delivery_id in [(cause, await hook.send(cause=cause)) for cause in returns]:
        assert cause in (await hook.reaches(delivery_id, "failed"))["error"]


async def test_transient_error_is_retried_and_none_starts_nothing(stead, hook):
    async def flaky(event):
        if len(hook.events) == 1:
            raise TransientError("The CRM is away.")

    hook.handler = flaky
    await stead.serve(hook.agent)

    delivery = await hook.reaches(await hook.send(), "handled")

    assert (delivery["attempts"], delivery["run_id"]) == (2, None)


async def test_slow_handler_holds_up_no_other_and_is_taken_over_when_its_worker_leaves(stead, hook):
    release = threading.Event()
    hook.handler = lambda event: (event.id == "slow" and release.wait(200)) or None
    await stead.serve(hook.agent)
    slow = await hook.send("slow")

    await hook.reaches(await hook.send("quick"), "handled")
    await stead.stop_workers()
    hook.handler = lambda event: Submit("Taken over.")
    await stead.serve(hook.agent)

    assert (await hook.reaches(slow, "handled"))["run_id"]
    release.set()


async def test_over_the_tenants_limit_deliveries_wait_and_their_handler_runs_once(stead, hook, owner, tenant):
    await stead.serve(hook.agent)
    await stead.http.put(f"/v1/tenants/{tenant}/limits", json={"active_runs": 1})
    await owner.submit(hook.agent, "Hog")

    ids = [await hook.send(goal=f"Alert {number}") for number in range(3)]

    assert "active_runs is 1" in (await hook.reaches(ids[-1], "waiting"))["error"]
    await stead.http.put(f"/v1/tenants/{tenant}/limits", json={})
    handled = [await hook.reaches(each, "handled") for each in ids]
    assert len({each["run_id"] for each in handled}) == len(hook.events) == 3


async def test_crash_after_the_run_was_admitted_starts_no_second_one(stead, hook, owner, monkeypatch):
    async def crash(*_):
        crashed.append(True)
        await asyncio.Event().wait()

    crashed = []
    hook.handler = lambda event: Submit(unique("A goal that differs each time"))
    with monkeypatch.context() as patch:
        patch.setattr(inbound_deliveries, "mark_handled", crash)
        await stead.serve(hook.agent)
        delivery_id = await hook.send()
        await eventually(lambda: crashed)
        await stead.stop_workers()
    await stead.serve(hook.agent)

    delivery = await hook.reaches(delivery_id, "handled")

    assert [run["id"] for run in (await owner.get("runs"))["items"]] == [delivery["run_id"]]


async def test_callback_settles_a_pending_write_and_a_different_one_fails(stead, hook, owner):
    @tool(effect="write")
    def pay() -> Pending:
        """Pay."""
        return Pending("payment-1")

    hook.agent = replace(hook.agent, tools=[pay])
    hook.handler = lambda event: Callback(**event.json)
    stead.model.script([Reply(Call("pay")), "Paid."], match="Pay")
    await stead.serve(hook.agent)
    run = await owner.run(await owner.submit(hook.agent, "Pay"), wait=60)

    delivery = await hook.reaches(await hook.send(key="payment-1", result={"ok": True}), "handled")

    assert delivery["run_id"] == run["id"]
    assert (await owner.ended(run))["effects"][0]["outcome"] == "done"
    assert "already" in (await hook.reaches(await hook.send(key="payment-1", error="No."), "failed"))["error"]


async def test_new_webhook_outlasts_a_restart_of_an_old_worker_and_goes_with_its_last_handler(stead, hook):
    old = replace(hook.agent, triggers=[])
    await stead.serve(hook.agent)
    await stead.serve(old)

    await hook.reaches(await hook.send(goal="Hi."), "handled")
    await stead.stop_workers()
    await stead.serve(old)

    assert (await hook.post(goal="Hi again.")).status_code == 404


async def test_content_is_sealed_resealed_and_erased_with_its_run_its_user_or_by_itself(stead, hook, owner, tenant):
    await stead.serve(hook.agent)
    with_run = await hook.reaches(await hook.send("1", goal="private words"), "handled")
    await owner.ended(with_run["run_id"])
    failed = await hook.reaches(await hook.send("2", wrong="private words"), "failed")
    await stead.http.put(f"/v1/tenants/{tenant}/limits", json={"usd_per_day": "0"})
    waiting = await hook.reaches(await hook.send("3", goal="private words", user="ann"), "waiting")
    await stead.stop_workers()
    select = "SELECT request::text, action::text, error::text FROM inbound_deliveries WHERE tenant = $1"

    sealed = {value for row in await stead.sql(select, tenant) for value in row if value}
    assert len(sealed) == 6
    assert all(value.startswith(' "') for value in sealed)
    await reseal(stead.db)
    assert sealed.isdisjoint(value for row in await stead.sql(select, tenant) for value in row)

    for path in (f"runs/{with_run['run_id']}", f"deliveries/{failed['id']}", "users/ann"):
        assert (await owner.http.delete(f"/v1/{path}")).is_success
    assert [tuple(row) for row in await stead.sql(select, tenant)] == [(None, None, None)] * 3
    assert (await owner.get(f"deliveries/{waiting['id']}"))["status"] == "failed"
    assert await hook.send("1", goal="private words") == with_run["id"]
    await owner.post(f"deliveries/{failed['id']}/retry", expect=409)


async def test_deliveries_are_pruned_by_age_and_retention_and_no_wait_is_endless(stead, hook, owner, tenant):
    hook.handler = lambda event: event.json["value"]
    await stead.serve(hook.agent)
    await hook.reaches(await hook.send("handled", value=None), "handled")
    await hook.reaches(await hook.send("failed"), "failed")
    await stead.stop_workers()
    await hook.send("unserved")

    async def after(days):
        await stead.sql(
            "UPDATE inbound_deliveries SET queued_at = queued_at - $2 * interval '1 day',"
            " finished_at = finished_at - $2 * interval '1 day' WHERE tenant = $1",
            *(tenant, days),
        )
        await hook.prune()
        return {each["event_id"]: (each["status"], each["erased"]) for each in (await owner.get("deliveries"))["items"]}

    await owner.http.put(f"/v1/tenants/{tenant}/retention", json={"days": 10})
    assert await after(6) == {
        "handled": ("handled", False),
        "failed": ("failed", False),
        "unserved": ("pending", False),
    }
    assert await after(2) == {"failed": ("failed", False), "unserved": ("failed", False)}
    assert await after(3) == {"failed": ("failed", True), "unserved": ("failed", False)}
    assert await after(28) == {}
