"""A server that answers with a task, or asks for input."""

import sys
from datetime import timedelta

import pytest

from stead import MCP, Gateway
from stead.api.gateway import calls
from stead.core.protocol import ReviewRef
from stead.engine.calls import pending
from stead.mcp.forms import BadAnswer, Form
from stead.store import callbacks
from stead.testing import Call, Reply
from tests.harness import eventually, make_agent, unique
from tests.mcp.hosted import form, said
from tests.mcp_client import connected, run_id

ASKS = {"amount": form("How much?", amount="integer")}

SDK_SERVER = """
from typing import Annotated
from mcp.server.mcpserver import Elicit, MCPServer, Resolve
from pydantic import BaseModel

class Delivery(BaseModel):
    city: str
    express: bool = False

def where() -> Elicit[Delivery]:
    return Elicit("Where to?", Delivery)

server = MCPServer("post")

@server.tool()
def send(delivery: Annotated[Delivery, Resolve(where)]) -> str:
    return f"Sent to {delivery.city}, express {delivery.express}."

server.run()
"""


async def outcomes(stead, run):
    return [effect["outcome"] for effect in (await stead.run(run))["effects"]]


async def expected_of(stead, run):
    async with stead.db.connection() as connection:
        (expected,) = await callbacks.EXPECTED.select(connection, "WHERE run_id = $1", run["id"], to_change=True)
    return expected


async def test_task_is_awaited_across_a_deploy_and_sent_once(stead, hosted):
    name = unique("agent")
    run = await stead.start(make_agent(hosted.shared(), name=name), [Reply(Call("send", task={})), "Sent."])
    task = await hosted.task()
    await eventually(lambda: hosted.polls)
    waiting = await stead.run(run)
    await stead.stop_workers()

    task |= {"status": "completed", "result": said("Receipt 7.")}
    await stead.serve(make_agent(hosted.shared(), name=name))
    await stead.ended(run)

    assert (waiting["status"], waiting["waiting_for"][0]["kind"]) == ("waiting", "callback")
    assert waiting["effects"][0]["outcome"] == "accepted"
    assert await outcomes(stead, run) == ["done"]
    assert "Receipt 7." in stead.results()[0].text
    assert len(hosted.calls) == 1


async def test_task_is_failed_only_when_its_tool_says_so(stead, hosted):
    endings = {
        "refused": {"status": "completed", "result": said("No such mailbox.", isError=True)},
        "crashed": {"status": "failed", "error": {"code": -32603, "message": "Out of memory"}},
        "cancelled": {"status": "cancelled"},
        "malformed": {"status": "completed", "result": {"content": 5}},
        "outlived": {"ttl_ms": 1000},
    }
    agent = make_agent(hosted.shared())
    for goal, task in endings.items():
        stead.model.script([Reply(Call("send", task=task)), "Done."], match=goal)
    await stead.serve(agent)

    refused, *others = [await stead.submit(agent, goal) for goal in endings]

    await stead.ended(refused)
    assert await outcomes(stead, refused) == ["failed"]
    reviews = [await stead.review(run) for run in others]
    assert [review["kind"] for review in reviews] == ["outcome"] * 4
    assert "Out of memory" in reviews[0]["why"]


async def test_read_whose_task_is_forgotten_is_an_error(stead, hosted):
    run = await stead.start(make_agent(hosted.shared()), [Reply(Call("whoami", task={})), "Sorry."])
    await hosted.task()

    hosted.tasks.clear()

    await stead.ended(run)
    assert "no longer knows the task" in stead.results()[0].text


async def cancelled_at_its_question(stead, hosted):
    agent = make_agent(hosted.shared())
    services = await stead.serve(agent)
    run = await stead.submit(agent)
    await stead.review(run)
    await stead.post(f"runs/{run['id']}/cancel")
    await stead.ended(run)
    return services, run


async def test_task_outlives_a_cancel_and_its_question_is_then_cancelled(stead, hosted):
    stead.model.script([Reply(Call("send", task={"status": "input_required", "input_requests": ASKS}))])
    services, run = await cancelled_at_its_question(stead, hosted)
    ref = ReviewRef(run["id"], (await expected_of(stead, run)).id)

    for _ in range(2):  # As the janitor does.
        await pending.poll(services, ref)

    assert hosted.updates == [{"amount": {"action": "cancel"}}]
    assert await outcomes(stead, run) == ["done"]


async def test_tasks_question_is_answered_by_a_message(stead, hosted):
    task = {"status": "input_required", "input_requests": ASKS}
    run = await stead.start(make_agent(hosted.shared()), [Reply(Call("whoami", task=task)), "Done."])
    question = await stead.review(run)

    await stead.post(f"runs/{run['id']}/messages", text="12")

    await stead.ended(run)
    assert (question["kind"], question["staff"]) == ("question", False)
    assert hosted.updates == [{"amount": {"action": "accept", "content": {"amount": 12}}}]
    assert "Answered." in stead.results()[0].text


async def test_gateways_caller_cannot_answer_a_servers_question(stead, hosted, monkeypatch):
    monkeypatch.setattr(calls, "WAIT_SECONDS", 0)
    gateway = Gateway(name=unique("gateway"), tools=[hosted.shared()])
    await stead.serve(gateway)
    caller = await stead.key_for(roles=["submit"])
    async with connected(caller.url, caller.key, gateway.name) as client:
        run = run_id(await client.call_tool("send", {"asks": ASKS}))
    question = await stead.review(run)

    await caller.post(f"reviews/{question['id']}/decision", expect=403, verdict="answer", text="9000")
    await stead.decide(question, "answer", text="3")

    await stead.ended(run)
    assert hosted.calls[-1][2] == {"amount": {"action": "accept", "content": {"amount": 3}}}


async def test_questions_and_tasks_are_steps_of_an_approved_plan(stead, hosted):
    agent = make_agent(hosted.shared(options={"send": {}}), strategy="plan")
    task = {"status": "completed", "result": said("Receipt 7.")}
    steps = [{"tool": "send", "arguments": {"asks": ASKS}}, {"tool": "send", "arguments": {"task": task}}]
    run = await stead.start(agent, [Reply(Call("propose_plan", steps=steps)), "Done."])
    await stead.decide(await stead.review(run))
    question = await stead.review(run)

    await stead.decide(question, "answer", text="3")

    await stead.ended(run)
    assert (question["kind"], question["staff"]) == ("question", True)
    assert await outcomes(stead, run) == ["done", "done"]


async def test_official_servers_question_goes_to_those_who_approved_and_is_asked_until_it_fits(stead):
    server = MCP(command=[sys.executable, "-c", SDK_SERVER], options={"send": {"reviewers": "post"}})
    staff = await stead.key_for(groups=["post"])
    run = await stead.start(make_agent(server), [Reply(Call("send")), "Sent."])
    await staff.decide(await stead.review(run))

    first = await stead.review(run)
    await staff.decide(first, "answer", text="express: yes")
    second = await stead.review(run)
    await staff.decide(second, "answer", text="City: Oslo\nexpress: yes")

    await stead.ended(run)
    assert (first["kind"], first["staff"], first["reviewers"]) == ("question", True, "post")
    assert "Where to?" in first["summary"]
    assert "'city' is a required property" in second["summary"]
    assert "Sent to Oslo, express True." in stead.results()[0].text
    assert await outcomes(stead, run) == ["done"]


async def test_answer_waits_for_a_pause_and_is_not_sent_again_after_its_worker_is_lost(stead, hosted):
    name = unique("agent")
    run = await stead.start(make_agent(hosted.shared(), name=name), [Reply(Call("send", asks=ASKS)), "Sent."])
    question = await stead.review(run)
    await stead.http.put(f"/v1/pauses/agents/{name}", json={})
    asked = await expected_of(stead, run)
    await stead.decide(question, "answer", text="12")

    async def was_looked_at():
        return (await expected_of(stead, run)).poll_at > asked.poll_at

    await eventually(was_looked_at)
    assert len(hosted.calls) == 1
    hosted.resume.clear()
    await stead.http.delete(f"/v1/pauses/agents/{name}")
    await eventually(lambda: len(hosted.calls) == 2)
    await stead.stop_workers()
    lost = await expected_of(stead, run)
    lost.continuation.sent_until -= timedelta(hours=1)
    async with stead.db.transaction() as connection:
        await callbacks.EXPECTED.update(connection, lost)
    await stead.serve(make_agent(hosted.shared(), name=name))

    assert (await stead.review(run))["kind"] == "outcome"
    assert hosted.calls[1:] == [("app", "send", {"amount": {"action": "accept", "content": {"amount": 12}}})]


async def test_write_that_asked_is_not_continued_after_a_cancel(stead, hosted):
    stead.model.script([Reply(Call("send", asks=ASKS))])
    services, run = await cancelled_at_its_question(stead, hosted)

    await pending.poll(services, ReviewRef(run["id"], (await expected_of(stead, run)).id))

    assert await outcomes(stead, run) == ["unknown"]
    assert len(hosted.calls) == 1


async def test_callback_that_settles_the_call_withdraws_its_question(stead, hosted):
    run = await stead.start(make_agent(hosted.shared()), [Reply(Call("send", asks=ASKS)), "Sent."])
    question = await stead.review(run)
    (effect,) = (await stead.run(run))["effects"]

    await stead.post(f"callbacks/{effect['idempotency_key']}", result="Done by hand.")

    assert (await stead.ended(run))["status"] == "resolved"
    assert (await stead.get(f"reviews/{question['id']}"))["status"] == "withdrawn"


def form_of(**fields):
    schema = {"type": "object", "properties": fields}
    return Form.of({"method": "elicitation/create", "params": {"message": "Well?", "requestedSchema": schema}})


TEXT = {"type": "string"}
COLOUR = {"type": "string", "oneOf": [{"const": "#f00", "title": "Red"}, {"const": "#00f", "title": "Blue"}]}


@pytest.mark.parametrize(
    ("fields", "answer", "content"),
    [
        ({}, "Yes!", {}),
        ({}, "no", None),
        ({"a": TEXT}, "Decline", None),
        ({"a": TEXT}, "note: two\nlines", {"a": "note: two\nlines"}),
        ({"a": TEXT}, '{"a": "decline"}', {"a": "decline"}),
        ({"a": TEXT}, "007", {"a": "007"}),
        ({"a": {"type": "boolean"}}, "No.", {"a": False}),
        ({"a": {"type": "number"}}, "-1.5", {"a": -1.5}),
        ({"a": COLOUR}, "red", {"a": "#f00"}),
        ({"a": {"type": "array", "items": {"enum": ["x", "y"]}}}, "X, y", {"a": ["x", "y"]}),
        ({"a": TEXT, "b": {"type": "integer", "default": 3}}, "- A: at 9:30", {"a": "at 9:30", "b": 3}),
    ],
)
def test_words_become_the_forms_values(fields, answer, content):
    wanted = {"action": "decline"} if content is None else {"action": "accept", "content": content}

    assert form_of(**fields).response(answer) == wanted


@pytest.mark.parametrize(
    ("fields", "answer"),
    [
        ({}, "perhaps"),
        ({"a": {"type": "boolean"}}, "not yet"),
        ({"a": {"type": "integer", "maximum": 5}}, "6"),
        ({"a": {"type": "number"}}, "1,000"),
        ({"a": COLOUR}, "green"),
        ({"a": TEXT, "b": TEXT}, "just words"),
        ({"a": {}}, '{"a": {"nested": 1}}'),
    ],
)
def test_answer_that_does_not_fit_is_never_guessed_at(fields, answer):
    with pytest.raises(BadAnswer):
        form_of(**fields).response(answer)


@pytest.mark.parametrize("fields", [{"a": 5}, {"a": True}, {"a": {"enum": 5}}, {f"f{n}": TEXT for n in range(31)}])
def test_malformed_form_is_not_asked(fields):
    assert form_of(**fields) is None
