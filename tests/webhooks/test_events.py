"""Which events reach a webhook, and what they hold."""

import asyncio
import json

import pytest

from stead import Ask, tool
from stead.engine.janitor import sweep
from stead.store import runs
from stead.testing import Call, Reply
from tests.harness import eventually, make_agent
from tests.outside import SEND, Outside


@tool(effect="irreversible", summary="Write to {to}", risk="It cannot be recalled.")
def send(to: str) -> None:
    """Send a letter."""


def types(payloads):
    return [payload["type"] for payload in payloads]


async def test_review_and_ending_arrive_signed_and_redacted_at_those_who_asked_for_them(stead, hooks, monkeypatch):
    monkeypatch.setattr(stead.settings, "public_url", "https://stead.example/")
    every, endings = await hooks.add(), await hooks.add("/endings", events=["run.ended"])
    slack = await hooks.add("/slack", format="slack", events=["review.opened"])
    run = await hooks.start(make_agent(send), [Reply(Call("send", to="ann@example.com")), "Done."], business_id="A-17")
    review = await stead.review(run)
    await stead.decide(review, "reject", stop=True, text="Not ann@example.com.")
    await stead.ended(await stead.submit(run["agent"], tools=[]))  # Another tenant's.

    opened, ended = await hooks.received(every, 2)

    about = {"run_id": run["id"], "conversation_id": run["id"], "parent_id": None, "tenant": hooks.tenant}
    assert opened["data"] == {
        **about,
        **{name: review[name] for name in ("kind", "tool", "why", "risk", "reviewers", "expires_at")},
        "count": 1,
        "approvals": 0,
        "user": False,
        "escalate_to": None,
        "agent": run["agent"],
        "business_id": "A-17",
        "review_id": review["id"],
        "summary": "Write to [email]",
        "url": f"https://stead.example/#/reviews/{review['id']}",
    }
    assert (ended["type"], ended["data"]["reason"]) == ("run.ended", "approval_refused")
    assert ended["data"]["detail"] == "operator rejected send: Not [email]."
    assert ended["data"]["url"] == f"https://stead.example/#/runs/{run['id']}"
    assert [payload["data"] for payload in await hooks.received(endings, 1)] == [ended["data"]]
    assert "Write to [email]" in json.dumps((await hooks.received(slack, 1))[0]["blocks"])
    done = await hooks.deliveries(every, lambda found: {each["status"] for each in found} == {"delivered"})
    assert [(d["type"], d["attempts"], d["response_status"], d["next_attempt_at"]) for d in done] == [
        ("run.ended", 1, 204, None),
        ("review.opened", 1, 204, None),
    ]


async def test_review_of_a_sub_agent_is_told_once_and_its_timer_expires_it(hooks):
    hook, child = await hooks.add(), make_agent(send, review_timeout=0.3)
    delegate = Reply(Call("delegate", agent=child.name, goal="Send it."))
    run = await hooks.start(
        make_agent(agents=[child]), lambda request: SEND if "Send it." in request.text else delegate
    )

    told = await hooks.received(hook, 4)

    assert [(payload["type"], payload["data"]["parent_id"]) for payload in told] == [
        ("review.opened", run["id"]),
        ("review.expired", run["id"]),
        ("run.ended", run["id"]),
        ("run.ended", None),
    ]
    assert len(await hooks.deliveries(hook)) == 4


@pytest.mark.parametrize("overdue", [False, True])
async def test_janitor_tells_of_a_terminated_run_and_of_its_review_only_if_that_had_expired(stead, hooks, overdue):
    hook = await hooks.add(events=["review.expired", "run.ended"])
    run = await hooks.start(make_agent(send), [SEND])
    await stead.review(run)
    await stead.workflow(run).terminate()
    await stead.sql("UPDATE runs SET created_at = created_at - interval '1 min' WHERE id = $1", run["id"])
    if overdue:
        await stead.sql("UPDATE reviews SET expires_at = now() WHERE run_id = $1", run["id"])

    await eventually(lambda: sweep(hooks.services, stead.queue))

    told = await hooks.received(hook, len(await hooks.deliveries(hook)))
    assert types(told) == ["review.expired"] * overdue + ["run.ended"]
    assert told[-1]["data"]["reason"] == "terminated"


async def test_janitor_expires_a_review_that_outlived_its_run(stead, hooks):
    hook = await hooks.add()
    run = await hooks.start(make_agent(Outside().send([OSError("Lost.")]), review_timeout=0.2), [SEND])
    await stead.ended(run)
    await sweep(hooks.services, stead.queue)
    assert len(await hooks.deliveries(hook)) == 2
    await stead.sql("UPDATE reviews SET expires_at = now() WHERE run_id = $1", run["id"])

    await sweep(hooks.services, stead.queue)
    await sweep(hooks.services, stead.queue)

    assert types(await hooks.received(hook, 3)) == ["review.opened", "run.ended", "review.expired"]
    assert len(await hooks.deliveries(hook)) == 3


async def test_deliveries_are_sealed_and_go_with_erasure_and_with_age(stead, hooks):
    hook = await hooks.add("/hook?token=hush-hush", (500, {}, b""))
    erased = await stead.ended(await hooks.start(make_agent(), ["Done."]))
    old, kept = [await stead.ended(await hooks.api.submit(erased["agent"])) for _ in range(2)]
    stored = await stead.sql("SELECT w::text, d::text FROM webhooks w JOIN deliveries d ON webhook_id = w.id")
    assert len(stored) >= 3
    assert not any(text in str([*map(tuple, stored)]) for text in ("hush-hush", hook["secret"][6:], kept["agent"]))

    assert (await hooks.api.http.delete(f"/v1/runs/{erased['id']}")).status_code == 200
    await stead.sql("UPDATE deliveries SET created_at = now() - interval '8 days' WHERE run_id = $1", old["id"])
    await eventually(lambda: _only(hooks, hook, kept))


async def _only(hooks, hook, run):
    await sweep(hooks.services, hooks.stead.queue)
    return [delivery["run_id"] for delivery in await hooks.deliveries(hook)] == [run["id"]]


async def test_event_is_told_only_if_it_commits_and_survives_a_webhook_deleted_meanwhile(stead, hooks):
    run = await stead.ended(await hooks.start(make_agent(), ["Done."]))
    doomed, hook = await hooks.add("/doomed"), await hooks.add()

    async def tell(detail, error=None):
        async with runs.locked(stead.db, run["id"]) as tx:
            tx.notify("run.ended", {}, {"detail": detail})
            await tx.flush()
            if error:
                raise error

    with pytest.raises(LookupError):
        await tell("Rolled back.", LookupError())
    async with stead.db.transaction() as connection:
        await connection.execute("DELETE FROM webhooks WHERE id = $1", doomed["id"])
        telling = asyncio.create_task(tell("Committed."))
        await eventually(lambda: connection.fetchval("SELECT count(*) FROM pg_locks WHERE NOT granted"))
    await telling

    assert [payload["data"]["detail"] for payload in await hooks.received(hook, 1)] == ["Committed."]
    assert len(await hooks.deliveries(hook)) == 1


async def test_reminder_goes_out_once_and_the_asks_own_timeout_approves_nothing(stead, hooks):
    outside = Outside()
    hook = await hooks.add(events=["review.reminder", "review.expired"])
    slack = await hooks.add("/slack", format="slack", events=["review.reminder"])
    ask = Ask(group="finance", count=2, remind=0.01, escalate_to="leads", timeout=3)
    run = await hooks.start(make_agent(outside.send(approval=ask)), [SEND, "Done."])

    assert ((await stead.ended(run))["reason"], outside.sent) == ("review_expired", [])
    reminder, expired = await hooks.received(hook, 2)
    assert types([reminder, expired]) == ["review.reminder", "review.expired"]
    assert [reminder["data"][name] for name in ("reviewers", "escalate_to", "count")] == ["finance", "leads", 2]
    assert "Escalated to: leads" in json.dumps((await hooks.received(slack, 1))[0]["blocks"])
