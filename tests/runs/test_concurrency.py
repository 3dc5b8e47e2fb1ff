"""`concurrency_key` and `on_conflict`."""

import asyncio
from contextlib import AsyncExitStack
from itertools import pairwise

import pytest

from stead.api.app import serving
from stead.engine import janitor
from stead.runs import queueing
from stead.testing import Call, Reply
from tests.harness import Api, eventually, make_agent, unique
from tests.outside import Outside


@pytest.fixture
async def agent(stead):
    """It waits for a review when its goal says Hold, and otherwise answers at once."""
    agent = make_agent(Outside().send(approval="always"))
    stead.model.script(lambda request: "Done.")
    stead.model.script([Reply(Call("send", to="ann")), "Done.", "Done again."], match="Hold")
    return agent


def goals(stead):
    return list(dict.fromkeys(request.goal for request in stead.model.requests))


async def test_500_racing_alerts_on_two_replicas_make_one_run(stead, agent):
    await stead.serve(agent)
    async with AsyncExitStack() as stack:
        replica = Api(
            await stack.enter_async_context(serving(stead.settings, "127.0.0.1", 0, stead.temporal)), stead.key
        )
        stack.push_async_callback(replica.http.aclose)
        at_once = asyncio.Semaphore(40)

        async def alert(number):
            async with at_once:
                api = (stead, replica)[number % 2]
                return (await api.submit(agent, f"Hold {number}", concurrency_key="db-1", on_conflict="join"))["id"]

        ids = await asyncio.gather(*map(alert, range(500)))

    assert [run["id"] for run in (await stead.get("runs", agent=agent.name))["items"]] == list(set(ids))


async def test_queued_runs_start_in_order_past_a_cancel_and_a_restart_with_their_clocks_stopped(stead, agent):
    await stead.serve(agent, max_activities=1)
    holder = await stead.submit(agent, "Hold", concurrency_key="k")
    review = await stead.review(holder)
    queued = [await stead.submit(agent, goal, concurrency_key="k", budget={"seconds": 30}) for goal in "ABC"]

    assert [(run["status"], run["concurrency_key"]) for run in queued] == [("waiting", "k")] * 3
    (wait,) = queued[0]["waiting_for"]
    assert (wait["kind"], holder["id"] in wait["summary"]) == ("queue", True)
    assert (await stead.ended(await stead.submit(agent, "Other", concurrency_key="other")))["status"] == "resolved"

    async def timers():
        events = (await stead.workflow(queued[0]).fetch_history()).events
        kinds = [event.WhichOneof("attributes").removesuffix("_event_attributes") for event in events]
        return "timer_canceled" in kinds

    await eventually(timers, what="the end of the time budget's timer")
    await stead.post(f"runs/{queued[1]['id']}/cancel")
    assert (await stead.ended(queued[1]))["reason"] == "cancelled"
    await stead.stop_workers()
    await stead.decide(review)
    await stead.serve(agent)

    assert (await stead.ended(queued[2]))["status"] == "resolved"
    assert goals(stead) == ["Hold", "Other", "A", "C"]
    assert await stead.sql("SELECT FROM concurrency_keys WHERE run_id = $1", holder["id"]) == []


async def test_racing_queued_runs_never_overlap(stead, agent):
    await stead.serve(agent)

    runs = await asyncio.gather(*(stead.submit(agent, f"Job {number}", concurrency_key="k") for number in range(8)))

    spans = []
    for run in runs:
        ended = await stead.ended(run)
        spans.append(((await stead.events(run, "model_reply"))[0]["at"], ended["ended_at"], run["goal"]))
    spans.sort()
    assert all(earlier[1] < later[0] for earlier, later in pairwise(spans))
    admitted = [run["goal"] for run in (await stead.get("runs", agent=agent.name))["items"]]
    assert goals(stead) == admitted[::-1]


async def test_janitor_passes_on_a_key_that_a_crash_did_not(stead, agent, monkeypatch):
    async def crashed(*_):
        pass

    services = await stead.serve(agent)
    holder = await stead.submit(agent, "Hold", concurrency_key="k")
    review = await stead.review(holder)
    queued = await stead.submit(agent, "Next", concurrency_key="k")

    async def asleep():
        events = (await stead.workflow(queued).fetch_history()).events
        return any(event.HasField("activity_task_completed_event_attributes") for event in events)

    await eventually(asleep)
    monkeypatch.setattr(queueing, "pass_on", crashed)
    await stead.decide(review)
    await stead.ended(holder)
    assert (await stead.run(queued))["status"] == "waiting"

    await janitor.sweep(services, stead.queue)

    assert (await stead.ended(queued))["status"] == "resolved"
    assert await stead.sql("SELECT FROM concurrency_keys WHERE run_id = $1", holder["id"]) == []


async def test_key_is_its_tenants_and_its_agents_own(stead, agent):
    other_agent = make_agent()
    await stead.serve(agent, other_agent)
    await stead.review(await stead.submit(agent, "Hold", concurrency_key="k"))
    stranger = await stead.key_for(unique("tenant"))

    for api, name in ((stead, other_agent), (stranger, agent)):
        run = await api.submit(name, "Go", concurrency_key="k", on_conflict="join")
        assert (await api.ended(run))["goal"] == "Go"


async def test_message_reaches_the_live_run_once_with_its_input_and_its_taint(stead, agent):
    await stead.serve(agent)
    holder = await stead.submit(agent, "Hold", concurrency_key="k", on_conflict="message")
    review = await stead.review(holder)
    more = {
        "goal": "It is worse.",
        "input": {"load": 99},
        "untrusted": True,
        "headers": {"Idempotency-Key": unique("k")},
    }

    sent = [await stead.submit(agent, concurrency_key="k", on_conflict="message", **more) for _ in range(2)]
    await stead.decide(review)
    ended = await stead.ended(holder)

    assert [run["id"] for run in sent] == [holder["id"]] * 2
    assert ended["taint"] == "a message"
    assert stead.model.requests[-1].text.count("It is worse.") == 1
    assert '{"load":99}' in stead.model.requests[-1].text
    assert (await stead.submit(agent, "Anew", concurrency_key="k", on_conflict="message"))["goal"] == "Anew"


async def test_message_answers_a_question_and_ends_a_sleep(stead):
    agent = make_agent(sleep=3600)
    ask, sleep = Call("ask_user", question="Which account?"), Call("sleep", seconds=3600, reason="Wait for a reply.")
    run = await stead.start(agent, [Reply(ask), Reply(sleep), "Done."], concurrency_key="k")

    async def waits_for(kind):
        return [wait for wait in (await stead.run(run))["waiting_for"] if wait["kind"] == kind]

    for kind, text in (("review", "The new one."), ("sleep", "Wake up.")):
        await eventually(lambda kind=kind: waits_for(kind))
        await stead.submit(agent, text, concurrency_key="k", on_conflict="message")

    assert (await stead.ended(run))["status"] == "resolved"
    assert "The new one." in stead.model.requests[1].text


async def test_run_that_is_stopping_is_not_joined(stead, agent):
    await stead.serve(agent)
    holder = await stead.submit(agent, "Hold", concurrency_key="k")
    await stead.review(holder)
    await stead.stop_workers()
    await stead.post(f"runs/{holder['id']}/cancel")

    first, second = [await stead.submit(agent, goal, concurrency_key="k", on_conflict="join") for goal in "AB"]
    await stead.serve(agent)

    assert (first["goal"], first["status"], second["id"]) == ("A", "waiting", first["id"])
    assert (await stead.ended(first))["status"] == "resolved"


async def test_conversations_next_run_and_a_fork_keep_the_key_and_queue(stead, agent):
    await stead.serve(agent)
    early = await stead.ended(await stead.submit(agent, "Early", concurrency_key="k"))
    holder = await stead.submit(agent, "Hold", concurrency_key="k")
    review = await stead.review(holder)

    later = [
        await stead.post(f"runs/{early['id']}/messages", text="And more."),
        await stead.post(f"runs/{early['id']}/fork", step=1, text="Otherwise."),
    ]

    assert [[wait["kind"] for wait in run["waiting_for"]] for run in later] == [["queue"]] * 2
    await stead.decide(review)
    assert [(await stead.ended(run))["status"] for run in later] == ["resolved"] * 2
    assert [request.text.splitlines()[-1] for request in stead.model.requests[-2:]] == ["And more.", "Otherwise."]


async def test_sub_agent_does_not_queue_behind_its_parent(stead):
    parent = make_agent(agents=[make_agent(name="child")])
    script = [Reply(Call("delegate", agent="child", goal="Look.")), "Done."]

    run = await stead.play(parent, script, others={"Look.": ["Seen."]}, concurrency_key="k")

    assert (await stead.run(run["children"][0]))["concurrency_key"] is None


async def test_queue_has_an_end(stead, agent, monkeypatch):
    monkeypatch.setattr(queueing, "LONGEST_WAIT_DAYS", 0)
    await stead.serve(agent)
    await stead.review(await stead.submit(agent, "Hold", concurrency_key="k"))

    run = await stead.ended(await stead.submit(agent, "Next", concurrency_key="k"))

    assert (run["reason"], goals(stead)) == ("blocked", ["Hold"])


async def test_refusals_name_their_cause(stead, agent):
    await stead.serve(agent)
    headers = {"Idempotency-Key": unique("key")}
    first = await stead.submit(agent, "One", headers=headers)

    assert first["id"] in (await stead.submit(agent, "Two", headers=headers, expect=409))["detail"]
    assert "needs a `concurrency_key`" in (await stead.submit(agent, on_conflict="join", expect=422))["detail"]
    long = await stead.submit(agent, "x" * 100_001, concurrency_key="k", on_conflict="message", expect=422)
    assert "at most 100,000" in long["detail"]
