"""Records the histories in this folder: `pytest tests/histories/record.py`, with `-k NAME` for one.

A scenario whose history has been released is skipped. To record it again, give its test a new name. Never record over
a history to make its replay pass: see docs/development.md.
"""

import asyncio
import json
import socket
from pathlib import Path

import pytest
from temporalio import workflow

from stead import Ask, Budget, Happened, Pending, Schedule, tool
from stead.core.protocol import DECIDE, JANITOR
from stead.engine.calls import call_tool
from stead.engine.quick_reads import QuickReads
from stead.testing import Call, Reply
from tests.harness import eventually, make_agent
from tests.mcp.hosted import Hosted, form
from tests.memory.embedders import remember, remembering, settled
from tests.outside import SEND, Outside, until, waiting
from tests.released import is_released
from tests.triggers.test_schedules import fire

FOLDER = Path(__file__).parent
_DROPPED = {"identity", "stackTrace", "workerVersion", "binaryChecksum", "taskId", "requestId", "meteringMetadata"}
_NEVER = Reply("Too late.", delay=600)


def scrubbed(value):
    """Without what names this machine or only takes room. Replay needs none of it."""
    if isinstance(value, list):
        return [scrubbed(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {key: scrubbed(item) for key, item in value.items() if key not in _DROPPED and item != {}}
    return kept | ({"taskQueue": {"name": "queue"}} if "taskQueue" in kept else {})


def history_path(name, number):
    """The file for a scenario's nth history. Skips the test if that file has been released."""
    suffix = f"_{number}" if number > 1 else ""
    path = FOLDER / f"{name}{suffix}.json"
    if is_released(path):
        pytest.skip(f"{path.name} is released, and is never recorded again. Give the new recording a new name.")
    return path


@pytest.fixture
def save(stead, request):
    """Waits for a workflow's end, and writes each of its histories to a file named after the test."""
    name = request.node.originalname.removeprefix("test_")
    history_path(name, 1)  # Refuse a released name before the scenario runs.

    async def write(run):
        async def closed():
            return (await stead.workflow(run).describe()).close_time

        await eventually(closed)
        histories = []
        execution = None
        while execution != "":
            history = await stead.temporal.client.get_workflow_handle(
                stead.workflow(run).id, run_id=execution
            ).fetch_history()
            histories.insert(0, scrubbed(history.to_json_dict()["events"]))
            execution = history.events[0].workflow_execution_started_event_attributes.continued_execution_run_id
        for number, events in enumerate(histories, 1):
            lines = ",\n".join(json.dumps(event, separators=(",", ":")) for event in events)
            assert f"@{socket.gethostname()}" not in lines
            history_path(name, number).write_text(f'{{"events":[\n{lines}\n]}}\n')

    return write


@pytest.fixture
def short_histories(monkeypatch):
    """Temporal suggests a new history after 4,096 events. Replay reads that from the history, so it is put there."""

    def after(events):
        monkeypatch.setattr(
            workflow.Info, "is_continue_as_new_suggested", lambda info: info.get_current_history_length() > events
        )
        real = scrubbed

        def marked(value):
            if isinstance(value, dict) and "workflowTaskStartedEventAttributes" in value:
                value["workflowTaskStartedEventAttributes"]["suggestContinueAsNew"] = int(value["eventId"]) > events
            return real(value)

        monkeypatch.setitem(globals(), "scrubbed", marked)

    return after


@tool(effect="read", trusted=True)
def look(at: str) -> str:
    return at


def gated(**options):
    return make_agent(Outside().send(effect="irreversible"), **options)


async def test_reads_and_write(stead, save):
    step = Reply(Call("look", at="a"), Call("look", at="b"), Call("send", to="ann"))
    await save(await stead.start(make_agent(look, Outside().send()), [step, "Done."]))


async def test_reminded_and_approved_by_two(stead, save):
    agent = make_agent(Outside().send(approval=Ask(count=2, remind=0.5)))
    run = await stead.start(agent, [SEND, "Done."])
    review = await stead.review(run)
    await eventually(lambda: stead.events(run, "review_reminder"))
    await stead.decide(review)
    await (await stead.key_for()).decide(review)
    await save(run)


async def test_approved_by_signal(stead, save):
    run = await stead.start(gated(), [SEND, "Done."])
    review = await waiting(stead, run)
    await stead.workflow(run).signal(DECIDE, "noise")
    await stead.workflow(run).signal(DECIDE, {"review_id": review["id"], "verdict": "approve"})
    await save(run)


async def test_rejected_with_stop(stead, save):
    run = await stead.start(gated(), [SEND])
    await stead.decide(await waiting(stead, run), "reject", stop=True)
    await save(run)


async def test_review_expired(stead, save):
    await save(await stead.start(gated(review_timeout=1), [SEND]))


async def test_outcome_review(stead, save):
    run = await stead.start(make_agent(Outside().send([ConnectionResetError()])), [SEND, "Done."])
    await stead.decide(await waiting(stead, run), "happened")
    await save(run)


async def test_cancelled_in_model_call(stead, save):
    run = await stead.start(make_agent(), [_NEVER])
    await eventually(lambda: stead.model.requests)
    await stead.post(f"runs/{run['id']}/cancel")
    await save(run)


async def test_cancelled_in_review(stead, save):
    run = await stead.start(gated(), [SEND])
    await waiting(stead, run)
    await stead.workflow(run).cancel()
    await save(run)


async def test_out_of_time(stead, save):
    await save(await stead.start(make_agent(budget=Budget(seconds=1)), [_NEVER]))


async def test_time_budget_raised(stead, save):
    agent = make_agent(look, budget=Budget(seconds=1), on_budget="ask")
    run = await stead.start(agent, [Reply(Call("look", at="a"), delay=2), "Done."])
    await stead.decide(await waiting(stead, run), arguments={"seconds": 600})
    await save(run)


async def test_internal_error(stead, save, monkeypatch):
    monkeypatch.setattr(call_tool, "_advance", None)
    await save(await stead.start(make_agent(Outside().send()), [SEND]))


async def test_continued_after_steps(stead, save, monkeypatch):
    agent = make_agent(look)
    stead.model.script([Reply(Call("look", at="a")), "Done."])
    monkeypatch.setattr(stead.settings, "steps_per_history", 1)
    await stead.serve(agent)
    await save(await stead.submit(agent))


async def test_continued_while_waiting(stead, save, short_histories):
    short_histories(20)
    run = await stead.start(gated(), [SEND])
    await waiting(stead, run)
    first = (await stead.workflow(run).describe()).run_id
    for number in range(12):
        if (await stead.workflow(run).describe()).run_id == first:
            await stead.workflow(run).signal(DECIDE, number)
    await stead.post(f"runs/{run['id']}/cancel")
    await save(run)


async def test_plan_approved(stead, save):
    steps = [{"tool": "look", "arguments": {"at": at}} for at in ("a", "b", {"$step": 1})]
    steps.append({"tool": "send", "arguments": {"to": "ann"}})
    agent = make_agent(look, Outside().send(effect="irreversible"), strategy="plan")
    run = await stead.start(agent, [Reply(Call("propose_plan", steps=steps)), "Done."])
    await stead.decide(await waiting(stead, run))
    await save(run)


async def test_two_children_one_cancelled(stead, save):
    parent = make_agent(agents=[make_agent(name="child")])
    stead.model.script([Reply(*(Call("delegate", agent="child", goal=goal) for goal in ("Quick", "Slow"))), "Done."])
    stead.model.script(["Done."], match="Quick")
    stead.model.script([_NEVER], match="Slow")
    await stead.serve(parent)
    run = await stead.submit(parent)
    await eventually(lambda: len(stead.model.requests) == 3)
    children = [await stead.run(child) for child in (await stead.run(run))["children"]]
    await stead.post(f"runs/{next(child['id'] for child in children if child['goal'] == 'Slow')}/cancel")
    await save(run)


async def test_undo(stead, save, short_histories):
    send = Outside().send()
    send.undo(lambda ctx, arguments, result: None)
    run = await stead.play(make_agent(send), [Reply(Call("send", to="ann"), Call("send", to="bo")), "Done."])
    await stead.workflow(run).result()
    short_histories(12)
    await stead.post(f"runs/{run['id']}/undo")
    await save(f"{run['id']}-undo-1")


async def test_quick_reads(stead, save, monkeypatch):
    """One finishes as a local activity, one fails there, and one is too slow."""
    monkeypatch.setattr(QuickReads, "is_quick", lambda *_: True)
    failures = [ConnectionError()]

    @tool(effect="read", trusted=True)
    async def fetch(seconds: float) -> str:
        if seconds == 0.1 and failures:
            raise failures.pop()
        await asyncio.sleep(seconds)
        return "fetched"

    script = [Reply(Call("fetch", seconds=seconds)) for seconds in (0, 0.1, 1.5)]
    await save(await stead.play(make_agent(fetch), [*script, "Done."]))


async def test_janitor(stead, save):
    """Cut short, because a whole execution is 300 rounds of the same."""
    await stead.serve(make_agent())
    janitor = await stead.temporal.client.start_workflow(JANITOR, 0.5, id=stead.queue, task_queue=stead.queue)

    async def swept_twice():
        return len((await janitor.fetch_history()).events) > 20

    await eventually(swept_twice)
    await janitor.terminate()
    await save(janitor.id)


async def test_consolidation(stead, save):
    run = await stead.play(remembering(), [remember("Ann lives in Lyon."), "Done."], user=stead.queue)
    await settled(stead)
    await save(f"{run['id']}-memory")


async def test_call_at_work_beside_a_review(stead, save):
    agent = make_agent(Outside().send(name="first"), Outside().send(effect="irreversible"))
    run = await stead.start(agent, [Reply(Call("first", to="bob"), Call("send", to="ann")), "Done."])
    review = await waiting(stead, run)
    await eventually(lambda: stead.events(run, "tool_result"))
    await stead.decide(review)
    await save(run)


async def test_pending_calls(stead, save):
    """One is called back, one is polled, and one times out."""
    looks = [None, Happened("paid")]

    @tool(effect="write", trusted=True)
    def pay(to: str) -> Pending:
        return Pending(f"{stead.queue}-{to}", poll=0.2 if to == "bob" else None)

    @tool(effect="read", trusted=True)
    def build() -> Pending:
        return Pending(timeout=0.5)

    pay.reconcile(lambda ctx, arguments: looks.pop(0))
    script = [Reply(Call("pay", to="ann"), Call("pay", to="bob"), Call("build")), "Done."]
    run = await stead.start(make_agent(pay, build), script)

    async def two_are_answered():
        return len(await stead.events(run, "tool_result")) == 2

    await eventually(two_are_answered)
    await stead.post(f"callbacks/{stead.queue}-ann", result="paid")
    await save(run)


async def test_polls_across_histories(stead, save, monkeypatch):
    looks = [None, None, Happened("built")]

    @tool(effect="read", trusted=True)
    def build() -> Pending:
        return Pending(poll=0.2)

    build.reconcile(lambda ctx, arguments: looks.pop(0))
    monkeypatch.setattr(stead.settings, "steps_per_history", 2)
    await save(await stead.start(make_agent(build), [Reply(Call("build")), "Done."]))


async def test_sleeps(stead, save):
    """One runs its time, and a message ends the other."""
    naps = [Reply(Call("sleep", seconds=seconds, reason=f"for {seconds}")) for seconds in (0.5, 3600)]
    run = await stead.start(make_agent(sleep=3600), [*naps, "Done."])
    await until(stead, run, lambda now: [wait["summary"] for wait in now["waiting_for"]] == ["for 3600"])
    await stead.post(f"runs/{run['id']}/messages", text="Wake up.")
    await save(run)


async def test_queued(stead, save):
    agent = make_agent(Outside().send(effect="irreversible"))
    review = await stead.review(
        await stead.start(agent, [SEND, "Done."], others={"Next": ["Done."]}, concurrency_key="k")
    )
    run = await stead.submit(agent, "Next", concurrency_key="k")

    async def has_its_timer():
        events = (await stead.workflow(run).fetch_history()).events
        return sum(event.HasField("timer_started_event_attributes") for event in events) > 1

    await eventually(has_its_timer)
    await stead.decide(review)
    await save(run)


async def test_task_with_a_question(stead, save):
    task = {"status": "input_required", "input_requests": {"amount": form("How much?", amount="integer")}}
    async with Hosted().serving() as hosted:
        run = await stead.start(make_agent(hosted.shared()), [Reply(Call("send", task=task)), "Done."])
        await stead.decide(await stead.review(run), "answer", text="12")
        await save(run)
        await stead.stop_workers()


async def test_schedule_firing(stead, save):
    agent = make_agent(triggers=[Schedule("0 0 29 2 *", name="report", goal="Report.")])
    stead.model.script(["Done."])
    await stead.serve(agent)
    await save((await fire(stead, agent)).id)
