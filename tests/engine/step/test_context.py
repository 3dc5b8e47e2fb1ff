"""Compaction and caching. The fake model refuses any request that breaks the pairing or signature rules."""

import itertools
import re

import pytest

from stead import tool
from stead.testing import Call, Fault, Reply
from tests.harness import make_agent
from tests.scripts import ending, endless, is_summary, look

TOO_LONG = Fault(400, message="prompt is too long: 9 tokens > 8 maximum")
TURNS = [
    Reply("Looking.", Call("look", n=1, size=3000), Call("look", n=2), thinking="One."),
    Reply("So far.", thinking="Two.", stop_reason="pause_turn"),
    Reply(Call("missing"), thinking="", redacted_thinking=True),
    Reply(thinking="Only a thought."),
    Reply(Call("look", n=3), thinking="Five."),
    Reply("Done.", thinking="Six."),
]
POINTS = [*({point} for point in range(1, len(TURNS))), set(range(1, len(TURNS)))]


def unmarked(raw):
    return re.sub(rb',\s*"cache_control":\s*\{"type":\s*"ephemeral"\}', b"", raw)


async def test_compaction_carries_the_goal_the_notes_and_the_ledger(stead):
    @tool(effect="write", trusted=True)
    async def ship(order: str) -> None:
        """Ship it."""

    rest = endless(size=3000, steps=5, thinking="Hm.")
    first = iter([Reply(Call("ship", order="A-17"), Call("update_notes", text="Plan: look five times."))])
    agent = make_agent(look, ship, context_tokens=4000)
    run = await stead.play(agent, lambda request: next(first, None) or rest(request), goal="The very goal.")

    summary = next(request for request in stead.model.requests if is_summary(request))
    last = stead.model.requests[-1]
    assert (run["output"], run["notes"]) == ("Done.", "Plan: look five times.")
    for carried in ("The very goal.", "The summary.", "Plan: look five times.", "ship(order=A-17): done"):
        assert carried in last.goal
    assert run["usage"]["steps"] == len(stead.model.requests)
    assert summary.usage["cache_read_input_tokens"] > summary.usage["cache_creation_input_tokens"]


@pytest.mark.parametrize("points", POINTS, ids=str)
async def test_overflow_at_any_point_compacts_and_goes_on(stead, points):
    turns, due = list(TURNS), set(points)

    def script(request):
        if is_summary(request):
            return Reply("The summary.", thinking="Summing up.")
        if (point := len(TURNS) - len(turns)) in due:
            due.remove(point)
            return TOO_LONG
        return turns.pop(0)

    run = await stead.play(make_agent(look), script)

    assert run["output"] == "Done."
    assert len(await stead.events(run, "compacted")) == len(points)


@pytest.mark.parametrize("points", POINTS, ids=str)
async def test_compaction_at_any_point_keeps_the_rules(stead, monkeypatch, points):
    turns, due = list(TURNS), set(points)
    monkeypatch.setattr("stead.engine.step.request_planning._needs_summary", lambda *_: len(TURNS) - len(turns) in due)

    def script(request):
        if is_summary(request):
            due.remove(len(TURNS) - len(turns))
            return Reply("The summary.", thinking="Summing up.")
        return turns.pop(0)

    run = await stead.play(make_agent(look), script)

    summaries = list(filter(is_summary, stead.model.requests))
    assert (run["output"], len(summaries)) == ("Done.", len(points))
    assert (b'"signature"' in summaries[0].raw) == (min(points) > 1)


async def test_run_outlasts_a_window_far_smaller_than_it_assumed(stead):
    stead.model.context_window = 3000
    run = await stead.play(make_agent(look), endless(size=12_000, steps=3, thinking="Hm."))

    assert (run["output"], run["usage"]["tool_calls"]) == ("Done.", 3)
    assert stead.model.refused and all("too long" in refusal for refusal in stead.model.refused)
    stead.model.refused.clear()


async def test_reply_that_ran_past_the_window_is_dropped_and_the_run_compacts(stead):
    cut = Reply(Call("look", n=2), stop_reason="model_context_window_exceeded")
    replies = iter([Reply(Call("look", n=1)), cut, "The summary.", "Done."])
    run = await stead.play(make_agent(look), lambda request: next(replies))

    assert (run["output"], run["usage"]["tool_calls"]) == ("Done.", 1)
    assert is_summary(stead.model.requests[2])


async def test_goal_that_cannot_fit_ends_the_run_and_says_so(stead):
    run = await stead.play(make_agent(), lambda request: TOO_LONG)

    assert (ending(run), len(stead.model.requests)) == (("abandoned", "model_error"), 1)
    assert "cannot be made to fit" in run["detail"]


async def test_excerpt_stands_in_when_the_model_gives_no_whole_summary(stead):
    summaries = [Reply(Call("look", n=9)), *[Reply("Half a summ", stop_reason="max_tokens")] * 2]
    replies = iter([Reply(Call("look", n=1)), Reply(Call("look", n=2)), TOO_LONG, *summaries, "Done."])
    run = await stead.play(make_agent(look), lambda request: next(replies))

    opening = stead.model.requests[-1].goal
    assert run["usage"]["tool_calls"] == 2
    assert "found 1" in opening and "Half" not in opening
    assert [request.body["max_tokens"] for request in stead.model.requests[3:6]] == [8192, 16384, 32768]


async def test_each_request_extends_the_last_byte_for_byte_across_a_restart(stead):
    @tool(effect="read")
    async def echo(value: dict) -> dict:
        return value

    awkward = {"z": 1.0, "a": [1e22, 10**20, "é\u2028😀"], "m": {"b": None, "a": True}}
    script = [
        Reply(Call("echo", value=awkward), Call("look", n=1, size=4000), thinking="One."),
        Reply(Call("ask_user", question="Go on?"), thinking="Two."),
        Reply(*(Call("look", n=n) for n in range(2, 5)), thinking="Three."),
        "Done.",
    ]
    agent = make_agent(echo, look, instructions="Help the customer. " * 200)
    run = await stead.start(agent, script)
    review = await stead.review(run)
    await stead.stop_workers()
    await stead.serve(make_agent(look, echo, name=agent.name, instructions="Changed by a deploy."))
    await stead.decide(review, "answer", text="Yes.")
    usage = (await stead.ended(run))["usage"]

    assert len(stead.model.requests) == 4
    for earlier, later in itertools.pairwise(stead.model.requests):
        before, after = unmarked(earlier.raw), unmarked(later.raw)
        keys = list(earlier.body)
        end = before.index(f'],"{keys[keys.index("messages") + 1]}":'.encode())
        assert b'"messages"' in before[:end]
        assert after.startswith(before[:end]) and after.endswith(before[end:])
        cached = earlier.usage["cache_read_input_tokens"] + earlier.usage["cache_creation_input_tokens"]
        assert later.usage["cache_read_input_tokens"] == cached
    prompt = usage["input_tokens"] + usage["cache_read_tokens"] + usage["cache_write_tokens"]
    assert usage["cache_hit_rate"] == round(usage["cache_read_tokens"] / prompt, 4) > 0.6
