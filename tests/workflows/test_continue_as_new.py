"""Runs that move to a new history."""

import asyncio
from datetime import datetime

from temporalio import workflow

from stead import Budget, tool
from stead.core.protocol import DECIDE
from stead.testing import Call, Reply
from tests.harness import eventually, make_agent
from tests.outside import SEND, Outside, ending


async def states(stead, run):
    """What each of the run's histories started with, oldest first."""
    found, execution = [], None
    while execution != "":
        history = await stead.temporal.client.get_workflow_handle(run["id"], run_id=execution).fetch_history()
        started = history.events[0].workflow_execution_started_event_attributes
        found[:0] = await stead.temporal.client.data_converter.decode(started.input.payloads)
        execution = started.continued_execution_run_id
    return found


async def test_no_message_or_decision_is_lost_or_doubled_across_histories(stead, monkeypatch):
    outside, names = Outside(), [f"n{number}" for number in range(11)]
    agent = make_agent(outside.send(effect="irreversible"))
    stead.model.script([*(Reply(Call("send", to=name)) for name in names), "Done."])
    monkeypatch.setattr(stead.settings, "steps_per_history", 5)
    await stead.serve(agent)
    run, seen = await stead.submit(agent), set()

    async def fresh():
        return [review for review in (await stead.run(run))["reviews"] if review["id"] not in seen]

    for number, name in enumerate(names):
        (review,) = await eventually(fresh)
        seen.add(review["id"])
        await stead.post(f"runs/{run['id']}/messages", text=f"<{name}>")
        signal = {"review_id": review["id"], "verdict": "approve"}
        if number % 2:
            await stead.decide(review)
        for _ in range(1 if name == names[-1] else 2):  # The last decision may end the workflow.
            await stead.workflow(run).signal(DECIDE, signal)
    run = await stead.ended(run)

    assert (run["status"], outside.sent, run["usage"]["steps"]) == ("resolved", names, 12)
    assert [state["step"] for state in await states(stead, run)] == [1, 6, 11]
    assert [stead.model.requests[-1].raw.count(f"<{name}>".encode()) for name in names] == [1] * 11
    assert len(await stead.events(run, "review_decided")) == 11


async def test_time_budget_is_carried_from_history_to_history(stead, monkeypatch):
    @tool(effect="read", trusted=True)
    async def pause(number: int) -> None:
        await asyncio.sleep(0.3)

    agent = make_agent(pause, budget=Budget(seconds=4))
    stead.model.script(lambda request: Reply(Call("pause", number=request.turn)))
    monkeypatch.setattr(stead.settings, "steps_per_history", 1)
    await stead.serve(agent)
    run = await stead.ended(await stead.submit(agent))

    used = [state["seconds_used"] for state in await states(stead, run)]
    assert (ending(run), run["detail"]) == (("escalated", "budget_exhausted"), "The budget for seconds ran out.")
    assert run["usage"]["steps"] <= 14
    assert len(used) > 1
    assert used == sorted(set(used))


async def test_review_keeps_its_deadline_when_signals_fill_the_history(stead, monkeypatch):
    # Temporal suggests a new history after 4,096 events.
    monkeypatch.setattr(
        workflow.Info, "is_continue_as_new_suggested", lambda info: info.get_current_history_length() > 30
    )
    run = await stead.start(make_agent(Outside().send(effect="irreversible"), review_timeout=3600), [SEND, "Done."])
    review = await stead.review(run)

    async def moved():
        await stead.workflow(run).signal(DECIDE, "noise")
        return len(await states(stead, run)) > 1

    async def timers():
        events = (await stead.workflow(run).fetch_history()).events
        return [
            e.event_time.seconds + e.timer_started_event_attributes.start_to_fire_timeout.seconds
            for e in events
            if b"review expires" in e.user_metadata.summary.data
        ]

    await eventually(moved)
    (deadline,) = await eventually(timers)

    # A timer starts when its workflow task ends, which is at most the task's timeout after it read the time.
    assert -3 < deadline - datetime.fromisoformat(review["expires_at"]).timestamp() < 6
    await stead.decide(review)
    assert ((await stead.ended(run))["status"], len(stead.model.requests)) == ("resolved", 2)
