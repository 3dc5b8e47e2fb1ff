"""The agent loop, from submission to ending."""

import asyncio
import json
import threading
from contextlib import asynccontextmanager
from decimal import Decimal

import pytest
from pydantic import BaseModel, field_validator

from stead import Context, Tool, ToolError, TransientError, tool
from stead.testing import Call, Reply
from tests.harness import make_agent


@tool(effect="read", trusted=True)
async def get_order(order_id: str) -> dict:
    """Look up an order."""
    return {"id": order_id, "total": Decimal("19.90")}


async def test_run_ends_with_status_usage_and_effects(stead):
    @tool(effect="write", trusted=True)
    def note(text: str) -> str:
        return "noted"

    script = [Reply(Call("get_order", order_id="A-17")), Reply(Call("note", text="hi")), "All done."]
    run = await stead.play(make_agent(get_order, note), script, business_id="A-17")

    assert (run["status"], run["reason"], run["output"]) == ("resolved", None, "All done.")
    assert stead.results(1)[0].text == '{"id":"A-17","total":"19.90"}'
    assert [(e["step"], e["tool"], e["arguments"], e["outcome"]) for e in run["effects"]] == [
        (2, "note", {"text": "hi"}, "done")
    ]
    reported = [request.usage for request in stead.model.requests]
    assert (run["usage"]["steps"], run["usage"]["tool_calls"]) == (3, 2)
    assert run["usage"]["output_tokens"] == sum(usage["output_tokens"] for usage in reported)
    rates = {
        "input_tokens": 2,
        "output_tokens": 10,
        "cache_read_input_tokens": "0.1",
        "cache_creation_input_tokens": "2.5",
    }
    cost = sum(usage[name] * Decimal(rate) for usage in reported for name, rate in rates.items()) / 1_000_000
    assert Decimal(run["usage"]["usd"]) == cost
    assert (await stead.workflow(run).result())["status"] == "resolved"
    assert [event["seq"] for event in await stead.events(run)] == list(range(1, len(await stead.events(run)) + 1))


async def test_reads_of_one_step_run_together(stead):
    everyone = threading.Barrier(3, timeout=30)

    @tool(effect="read", trusted=True)
    def meet(name: str) -> str:
        everyone.wait()
        return name

    await stead.play(make_agent(meet), [Reply(*(Call("meet", name=name) for name in "abc")), "Done."])

    assert [result.text for result in stead.results()] == ["a", "b", "c"]


async def test_writes_run_in_the_order_asked_and_a_later_read_sees_them(stead):
    log = []

    @tool(effect="write", trusted=True)
    async def append(number: int) -> None:
        log.append(f"begin {number}")
        await asyncio.sleep(0.2 / number)
        log.append(f"end {number}")

    @tool(effect="read", trusted=True)
    async def count() -> int:
        return len(log)

    calls = [Call("append", number=1), Call("append", number=2), Call("count")]
    await stead.play(make_agent(append, count), [Reply(*calls), "Done."])

    assert log == ["begin 1", "end 1", "begin 2", "end 2"]
    assert stead.results()[2].text == "4"


async def test_mistakes_reach_the_model_as_errors_that_say_what_to_do(stead):
    attempts = []

    @tool(effect="read", trusted=True, timeout=0.3)
    async def faulty(how: str, count: int = 1) -> str:
        attempts.append(how)
        if how == "slow":
            await asyncio.Event().wait()
        raise {"refuse": ToolError("No such order."), "bug": KeyError("oops"), "busy": TransientError("Busy.")}[how]

    calls = [Call("missing"), Call("faulty", how="x", count="many"), Call("faulty", how="x", extra=1)]
    calls += [Call("faulty", how=how) for how in ("refuse", "bug", "busy", "slow")]
    run = await stead.play(make_agent(faulty), [Reply(*calls), "Sorry."])

    assert all(result.is_error for result in stead.results())
    errors = [json.loads(result.text) for result in stead.results()]
    kinds = [
        "unknown_tool",
        "invalid_arguments",
        "invalid_arguments",
        "tool_error",
        "exception",
        "unavailable",
        "timeout",
    ]
    assert [error["error"] for error in errors] == kinds
    for error, named in zip(
        errors, ["faulty", "count", "extra", "No such order.", "KeyError", "Busy.", "0.3"], strict=True
    ):
        assert named in error["message"]
        assert error["next"]
    assert {how: attempts.count(how) for how in attempts} == {"refuse": 1, "bug": 1, "busy": 3, "slow": 3}
    assert run["status"] == "resolved"


async def test_transient_error_is_retried_without_troubling_the_model(stead):
    outcomes = [TransientError("Busy."), ConnectionResetError(), "fine"]

    @tool(effect="read", trusted=True)
    def flaky() -> str:
        if isinstance(outcome := outcomes.pop(0), Exception):
            raise outcome
        return outcome

    await stead.play(make_agent(flaky), [Reply(Call("flaky")), "Done."])

    assert [(result.text, result.is_error) for result in stead.results()] == [("fine", False)]


async def test_tool_that_exits_the_interpreter_harms_nobody(stead):
    @tool(effect="read", trusted=True)
    async def leave() -> str:
        raise SystemExit(1)

    script = [Reply(Call("leave")), Reply(Call("get_order", order_id="B")), "Done."]
    run = await stead.play(make_agent(leave, get_order), script)

    assert "SystemExit" in stead.results(1)[0].text
    assert run["status"] == "resolved"


async def test_tool_from_a_schema_gets_only_valid_arguments(stead):
    schema = {"type": "object", "properties": {"n": {"type": "integer", "minimum": 1}}, "required": ["n"]}
    double = Tool.from_schema(
        name="double",
        description="Double it.",
        input_schema=schema,
        handler=lambda ctx, arguments: arguments["n"] * 2,
        effect="read",
        trusted=True,
    )
    await stead.play(make_agent(double), [Reply(Call("double", n=0), Call("double", n=4)), "Done."])

    assert "n: 0 is less than the minimum" in stead.results()[0].text
    assert stead.results()[1].text == "8"


async def test_lifespan_is_entered_once_on_the_loop_that_tools_run_on(stead):
    log = []

    @asynccontextmanager
    async def lifespan():
        log.append("entered")
        yield asyncio.get_running_loop()
        log.append("left")

    @tool(effect="read", trusted=True)
    async def same_loop(ctx: Context) -> bool:
        return ctx.deps is asyncio.get_running_loop()

    first, second = make_agent(same_loop, lifespan=lifespan), make_agent(same_loop, lifespan=lifespan)
    stead.model.script([Reply(Call("same_loop")), lambda request: request.results[0].text])
    await stead.serve(first, second)
    runs = [await stead.ended(await stead.submit(agent)) for agent in (first, second)]
    await stead.stop_workers()

    assert [run["output"] for run in runs] == ["true", "true"]
    assert log == ["entered", "left"]


class Claim(BaseModel):
    amount: Decimal

    @field_validator("amount")
    @classmethod
    def _whole(cls, amount):
        if amount % 1:
            raise ValueError("whole dollars only")
        return amount


class Verdict(BaseModel):
    granted: bool
    amount: Decimal


async def test_input_reaches_tools_typed_and_a_wrong_answer_is_corrected(stead):
    @tool(effect="read", trusted=True)
    def claimed(ctx: Context) -> str:
        return f"{ctx.input!r} {ctx.tenant} {ctx.user} {ctx.business_id}"

    script = [Reply(Call("claimed")), '{"granted": "perhaps"}', '{"granted": true, "amount": 5}']
    agent = make_agent(claimed, input=Claim, output=Verdict)
    run = await stead.play(agent, script, input={"amount": 5}, user="u1", business_id="b1")

    assert stead.results(1)[0].text == "Claim(amount=Decimal('5')) default u1 b1"
    assert "granted" in stead.model.requests[2].text
    assert stead.model.requests[0].body["output_config"]["format"]["type"] == "json_schema"
    assert run["output"] == {"granted": True, "amount": "5"}


async def test_answer_that_never_fits_is_escalated(stead):
    run = await stead.play(make_agent(output=Verdict), lambda request: "No JSON today.")

    assert (run["status"], run["reason"], run["usage"]["steps"]) == ("escalated", "verification_failed", 3)


async def test_bad_input_is_refused_before_any_model_call(stead):
    agent = make_agent(input=Claim)
    await stead.serve(agent)

    refused = await stead.submit(agent, input={}, expect=422)
    run = await stead.ended(await stead.submit(agent, input={"amount": "1.5"}))

    assert "amount" in refused["detail"]
    assert run["status"] == "escalated"
    assert "whole dollars only" in run["detail"]
    assert stead.model.requests == []


class Tree(BaseModel):
    children: list["Tree"]


class Tally(BaseModel):
    counts: dict[str, int]


@pytest.mark.parametrize(("model", "answer"), [(Tree, {"children": [{"children": []}]}), (Tally, {"counts": {"a": 1}})])
async def test_answer_whose_schema_the_api_cannot_enforce_is_checked_by_stead(stead, model, answer):
    run = await stead.play(make_agent(output=model), [f"```json\n{json.dumps(answer)}\n```"])

    assert "output_config" not in stead.model.requests[0].body
    assert run["output"] == answer


async def test_run_can_call_only_the_tools_that_it_was_granted(stead):
    @tool(effect="read")
    def secret() -> str:
        pytest.fail("This tool was not granted.")

    await stead.play(make_agent(get_order, secret), [Reply(Call("secret")), "Done."], tools=["get_order"])

    assert "secret" not in stead.model.requests[0].tools
    assert "unknown_tool" in stead.results()[0].text
