"""What the official client gets from a gateway."""

import asyncio
import base64
import io
import sys

import pytest
from mcp import MCPError
from PIL import Image as Picture
from pydantic import BaseModel

from stead import MCP, Ask, Context, File, Image, Partial, ToolError, tool
from stead.api.gateway import calls
from stead.testing import Call, Reply
from tests.bank import Bank, pending
from tests.harness import eventually, make_agent, unique
from tests.mcp_client import run_id, standing, texts
from tests.outside import Outside, ending, outcomes


@tool(effect="read", trusted=True)
def look_up(order: str) -> dict:
    """Find an order."""
    if order == "none":
        raise ToolError("There is no such order.")
    return {"order": order, "notes": "x" * 20_000 if order == "long" else ""}


@pytest.mark.parametrize(("mode", "protocol"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
async def test_both_generations_list_true_annotations_and_get_a_reads_result(stead, serve, mode, protocol):
    wipe = tool(effect="irreversible", name="wipe")(lambda: None)
    door = await serve(look_up, Outside().send(idempotent=True), wipe)

    async with door.client(mode=mode) as client:
        listed = (await client.list_tools()).tools
        result = await door.collect(await client.call_tool("look_up", {"order": "A-1"}))
        assert client.protocol_version == protocol
        with pytest.raises(MCPError, match="There is no tool missing"):
            await client.call_tool("missing", {})

    hints = {each.name: each.annotations for each in listed}
    assert {
        name: (hint.read_only_hint, hint.destructive_hint, hint.idempotent_hint) for name, hint in hints.items()
    } == {
        "look_up": (True, False, True),
        "send": (False, False, False),
        "wipe": (False, True, False),
        "get_result": (True, False, True),
    }
    assert listed[0].input_schema["required"] == ["order"]
    assert result.structured_content == {"order": "A-1", "notes": ""}
    run = await stead.run(run_id(result))
    assert (run["status"], run["agent"], run["gateway"], run["goal"]) == (
        "resolved",
        door.name,
        True,
        "look_up(order=A-1)",
    )
    assert (run["output"], run["usage"]["steps"]) == (result.structured_content, 0)
    assert stead.model.requests == []


async def test_results_arrive_whole_and_errors_say_why(stead, serve):
    png = io.BytesIO()
    Picture.new("RGB", (4, 4)).save(png, "PNG")
    draw = tool(effect="read", name="draw")(lambda: [Image(png.getvalue()), File("report.csv", b"a,b")])
    batch = tool(effect="write", name="batch")(lambda: Partial("2 sent", "Bob"))
    door = await serve(look_up, draw, batch, trusted=True)

    long, refused, invalid, drawn, partial = await asyncio.gather(
        door.call("look_up", order="long"),
        door.call("look_up", order="none"),
        door.call("batch", size=3),
        door.call("draw"),
        door.call("batch"),
    )

    assert len(long.structured_content["notes"]) == 20_000
    assert (refused.is_error, texts(refused)) == (True, ["There is no such order."])
    assert invalid.is_error
    assert texts(invalid)[0].startswith("Nothing ran, because the arguments are not valid.")
    assert "size" in texts(invalid)[0]
    assert base64.b64decode(drawn.content[1].data).startswith(b"\x89PNG")
    link = next(text for text in texts(drawn) if "report.csv is at" in text).split()[-1]
    assert (await door.api.http.get(link)).content == b"a,b"
    assert not partial.is_error
    assert texts(partial)[1].endswith("Not done: Bob")


async def test_write_asks_since_the_caller_is_untrusted_and_stead_runs_it_once_approved(stead, serve):
    outside = Outside()
    door = await serve(outside.send())

    first = await door.send("send", to="ann")
    review = await stead.review(standing(first)["id"])
    assert "the gateway's caller" in review["why"]
    assert "a person's approval" in standing(await door.send("get_result", id=run_id(first)))["message"]
    await stead.decide(review, arguments={"to": "bob"}, text="Ann has moved.")
    run = await stead.ended(run_id(first))

    assert outside.sent == ["bob"]
    assert (ending(run), outcomes(run)) == (("resolved", None), ["done"])
    assert texts(await door.send("get_result", id=run["id"])) == [
        "sent to bob",
        '[Stead] A reviewer edited the arguments. The call has {"to":"bob"} in place of yours.',
        "[Stead] The reviewer's comment: Ann has moved.",
    ]
    audit = await stead.get(f"runs/{run['id']}/audit")
    assert [(call["tool"], call["review_id"]) for call in audit["calls"]] == [("send", review["id"])]
    assert [effect["outcome"] for effect in (await stead.get("effects", agent=door.name))["items"]] == ["done"]


async def test_caller_who_is_still_waiting_gets_a_rejection_with_its_comment(stead, serve, monkeypatch):
    outside = Outside()
    door = await serve(outside.send())
    monkeypatch.setattr(calls, "WAIT_SECONDS", 80)

    sending = asyncio.create_task(door.send("send", to="ann"))

    async def runs():
        return (await stead.get("runs", agent=door.name))["items"]

    (run,) = await eventually(runs)
    await stead.decide(await stead.review(run), "reject", text="Not to Ann.")
    result = await sending

    assert result.is_error
    assert "rejected" in texts(result)[0]
    assert texts(result)[1] == "[Stead] The reviewer's comment: Not to Ann."
    assert ending(await stead.run(run)) == ("abandoned", "approval_refused")
    assert outside.keys == []
    for action, body in (("resume", {}), ("messages", {"text": "Go on."}), ("fork", {"step": 0})):
        assert "make the call again" in (await stead.post(f"runs/{run['id']}/{action}", expect=409, **body))["detail"]


async def test_callers_key_cannot_confirm_as_the_user(stead, serve):
    door = await serve(Outside().send(approval=Ask(user=True)))

    review = await stead.review(run_id(await door.send("send", to="ann")))

    await door.api.decide(review, expect=403)
    await stead.decide(review)
    assert outcomes(await stead.ended(review["run_id"])) == ["done"]


async def test_pending_write_is_settled_by_its_callback_even_after_a_cancel(stead, serve):
    bank = Bank()
    door = await serve(bank.pay)
    paid, cancelled = await door.send("pay", to="ann"), await door.send("pay", to="bob")
    await pending(stead, run_id(paid))
    await pending(stead, run_id(cancelled))

    await bank.call_back(stead, result={"paid": 5})
    await stead.post(f"runs/{run_id(cancelled)}/cancel")
    await stead.ended(run_id(cancelled))

    assert (await door.collect(paid)).structured_content == {"paid": 5}
    assert standing(await door.send("pay", to="bob"))["id"] == run_id(cancelled)
    await bank.call_back(stead, "bob", result={"paid": 6})
    late = await door.collect(cancelled)
    assert not late.is_error
    assert "did happen" in texts(late)[0]
    assert len(bank.contexts) == 2


async def test_task_follows_the_run_and_no_input_of_the_client_approves_it(stead, serve):
    outside = Outside()
    door = await serve(outside.send())
    task = (await door.request("tools/call", "send", arguments={"to": "ann"}))["result"]
    doomed = (await door.request("tools/call", "send", arguments={"to": "bob"}))["result"]
    review = await stead.review(task["taskId"])
    assert (task["resultType"], task["status"]) == ("task", "working")

    answers = {review["id"]: {"action": "accept", "content": {"approve": True}}}
    await door.request("tasks/update", task["taskId"], inputResponses=answers)
    assert (await stead.get(f"reviews/{review['id']}"))["status"] == "open"
    assert (await door.request("tasks/get", task["taskId"], tasks=False))["error"]["code"] == -32021
    assert (await (await door.another_caller()).request("tasks/cancel", task["taskId"]))["error"]["code"] == -32602

    await door.request("tasks/cancel", doomed["taskId"])
    await stead.decide(review)
    await stead.ended(task["taskId"])
    await stead.ended(doomed["taskId"])
    done = (await door.request("tasks/get", task["taskId"]))["result"]
    assert (done["status"], done["result"]["content"]) == ("completed", [{"type": "text", "text": "sent to ann"}])
    assert (await door.request("tasks/get", doomed["taskId"]))["result"]["status"] == "cancelled"
    assert outside.sent == ["ann"]


async def test_agent_is_a_tool_whose_writes_ask_and_are_reported(stead, serve):
    class Customer(BaseModel):
        id: int

    outside = Outside()
    agent = make_agent(outside.send(), input=Customer)
    closed = make_agent(tenants=["someone-else"])
    stead.model.script([Reply(Call("send", to="ann")), "It is on its way."])
    door = await serve(agents=[agent, closed])

    async with door.client() as client:
        assert [each.name for each in (await client.list_tools()).tools] == [agent.name, "get_result"]
    assert "input" in texts(await door.send(agent.name, goal="Write to Ann."))[0]
    first = await door.send(agent.name, goal="Write to Ann.", input={"id": 7})
    await stead.decide(await stead.review(run_id(first)))
    result = await door.collect(first)

    assert texts(result)[0] == "It is on its way."
    assert texts(result)[1].endswith("send(to=ann): done")
    assert texts(await door.send(agent.name, goal="Write to Ann.", input={"id": 7})) == texts(result)
    child = await stead.run((await stead.run(run_id(first)))["children"][0])
    assert (child["input"], child["budget"]) == ({"id": 7}, agent.budget.model_dump(mode="json"))
    assert outside.sent == ["ann"]


async def test_another_servers_tools_are_gated_by_default(stead, serve):
    options = {"get_current_time": {"effect": "read", "outbound": False}}
    door = await serve(MCP(command=[sys.executable, "-m", "mcp_server_time"], options=options))

    now = await door.call("get_current_time", timezone="Asia/Tokyo")
    asked = await door.send("convert_time", source_timezone="UTC", time="12:00", target_timezone="Asia/Tokyo")
    await stead.decide(await stead.review(run_id(asked)))

    assert "Asia/Tokyo" in texts(now)[0]
    assert "21:00" in texts(await door.collect(asked))[0]


async def test_rule_limits_a_callers_total_over_a_day_when_its_calls_race(stead, serve):
    paid = []

    def within_limit(ctx, arguments):
        total = sum(effect.arguments["amount"] for effect in ctx.earlier_effects) + arguments["amount"]
        return "never" if total <= 100 else "always"

    @tool(effect="write", approval=within_limit)
    def pay(ctx: Context, to: str, amount: int) -> None:
        """Pay."""
        paid.append(to)

    door = await serve(pay)

    sent = await asyncio.gather(*(door.send("pay", to=f"payee {number}", amount=40) for number in range(5)))

    async def statuses():
        found = sorted([(await stead.run(run_id(result)))["status"] for result in sent])
        return "running" not in found and found

    assert await eventually(statuses) == ["resolved"] * 2 + ["waiting"] * 3
    await (await door.another_caller()).call("pay", to="another's", amount=100)
    await stead.sql(
        "UPDATE gateway_writes SET at = at - interval '25 h' WHERE run_id = ANY($1)", list(map(run_id, sent))
    )
    await door.call("pay", to="tomorrow's", amount=100)
    assert paid[2:] == ["another's", "tomorrow's"]


async def test_pauses_limits_and_statistics_treat_a_call_as_a_run(stead, serve):
    tenant = unique("tenant")
    outside = Outside()
    door = await serve(look_up, outside.send(["hold", "commit"]), tenant=tenant, trusted=True)

    assert (await stead.http.put(f"/v1/pauses/agents/{door.name}")).is_success
    held = await door.send("look_up", order="A-1")
    assert (await stead.run(run_id(held), wait=60))["waiting_for"][0]["kind"] == "pause"
    await stead.http.delete(f"/v1/pauses/agents/{door.name}")
    assert not (await door.collect(held)).is_error

    assert (await stead.http.put(f"/v1/tenants/{tenant}/limits", json={"active_runs": 1})).is_success
    slow = await door.send("send", to="ann")
    assert "active_runs is 1" in texts(await door.send("look_up", order="A-2"))[0]
    assert run_id(await door.send("send", to="ann")) == run_id(slow)
    outside.release.set()
    await door.collect(slow)

    (row,) = (await stead.get("stats", tenant=tenant))["items"]
    assert (row["agent"], row["gateway"], row["runs"]) == (door.name, True, 2)
    assert "is a gateway" in (await stead.submit(door.name, expect=422))["detail"]
