"""What a model misspells is read before the gate, and what people say follows the results."""

import pytest
from pydantic import BaseModel

from stead import Model, Price, tool
from stead.testing import Call, Reply
from tests.harness import make_agent


class Line(BaseModel):
    sku: str


def ordering(log, **options):
    @tool(effect="write", trusted=True, **options)
    def place_order(lines: list[Line], limit: int = 10) -> dict:
        log.append(([line.sku for line in lines], limit))
        return {"lines": lines}

    return place_order


async def test_reviewer_and_ledger_see_what_will_run_and_the_transcript_what_was_said(stead):
    log = []
    said = {"lines": '[{"sku": "K-4"}]', "limit": None}
    run = await stead.start(make_agent(ordering(log, approval="always")), [Reply(Call("placeOrder", said)), "Done."])

    review = await stead.review(run)
    assert (review["tool"], review["arguments"]) == ("place_order", {"lines": [{"sku": "K-4"}]})
    await stead.decide(review, text="Tell them it ships on Monday.")
    run = await stead.ended(run)

    assert (log, run["effects"][0]["arguments"]) == ([(["K-4"], 10)], review["arguments"])
    *_, asked, answered = stead.model.requests[-1].messages
    assert (asked["content"][0]["name"], asked["content"][0]["input"]) == ("placeOrder", said)
    result, heading, comment = answered["content"]
    assert "Monday" not in str(result)
    assert heading["text"] == "[Stead] The reviewer's comment on call 1 (place_order) follows."
    assert comment["text"] == "Tell them it ships on Monday."


@pytest.mark.parametrize("api", ["messages", "responses", "chat"])
async def test_a_misspelled_name_and_a_rejection_go_back_in_every_format(stead, api):
    model = Model("gpt-5.2", api=api, price=Price(input=1, output=1))
    script = [Reply(Call("functions.place_order", lines="[]")), "Done."]
    run = await stead.start(make_agent(ordering([], approval="always"), model=model), script)

    await stead.decide(await stead.review(run), "reject", text="Order five instead.")

    assert (await stead.ended(run))["status"] == "resolved"
    assert stead.model.requests[-1].text.splitlines()[-1] == "Order five instead."


async def test_a_read_that_returns_a_generator_shows_it_to_its_check_and_to_the_model(stead):
    checked = []

    @tool(effect="read", trusted=True)
    def count():
        return (n for n in (1, 2))

    count.check(lambda ctx, arguments, result: checked.extend(result))
    await stead.play(make_agent(count), [Reply(Call("count")), "Done."])

    assert (checked, stead.results()[0].text) == ([1, 2], "[1,2]")


async def test_a_repeat_in_another_spelling_is_held_back(stead):
    log = []
    calls = [Call("place_order", lines=[{"sku": "K-4"}]), Call("place_order", lines='[{"sku": "K-4"}]', limit="10")]
    await stead.play(make_agent(ordering(log)), [*map(Reply, calls), "Done."])

    assert (len(log), stead.results()[0].is_error) == (1, False)


async def test_a_plan_is_reviewed_as_it_was_understood_and_each_comment_follows_once(stead):
    log = []
    steps = """[
        {"tool": "functions.place_order", "arguments": "{\\"lines\\": [{\\"sku\\": \\"K-4\\"}], \\"limit\\": null}"},
        {"tool": "place_order", "arguments": {"lines": {"$step": 1, "path": "lines"}, "limit": "2"}}
    ]"""
    agent = make_agent(ordering(log, approval="always"), strategy="plan")
    run = await stead.start(agent, [Reply(Call("propose_plan", steps=steps)), "Done."])

    plan = await stead.review(run)
    assert plan["arguments"]["steps"][0] == {"tool": "place_order", "arguments": {"lines": [{"sku": "K-4"}]}}
    await stead.decide(plan, text="On the plan.")
    second = await stead.review(run)
    assert second["arguments"] == {"lines": [{"sku": "K-4"}], "limit": 2}
    await stead.decide(second, "reject", text="On the step.")
    await stead.ended(run)

    assert log == [(["K-4"], 10)]
    assert "On the" not in stead.results()[0].text
    assert stead.model.requests[-1].text.splitlines() == [
        "[Stead] The reviewer's comment on step 2 (place_order) follows.",
        "On the step.",
        "[Stead] The reviewer's comment on call 1 (propose_plan) follows.",
        "On the plan.",
    ]
