"""Every way in which a reply stops, and what a run does about a failed call."""

import itertools

import pytest

from stead import tool
from stead.testing import Call, Fault, Reply
from tests.harness import make_agent
from tests.scripts import ending, look

MODEL_ERROR = ("abandoned", "model_error")


async def test_stop_sequence_is_an_answer(stead):
    assert (await stead.play(make_agent(), [Reply("Done.", stop_reason="stop_sequence")]))["output"] == "Done."


@pytest.mark.parametrize("stop_reason", ["max_tokens", "schema_enforcement_failed", "server_timeout", "a_new_reason"])
async def test_unfinished_reply_runs_nothing_and_is_asked_for_again(stead, stop_reason):
    replies = iter([Reply("Half.", Call("look", n=1), stop_reason=stop_reason), "Done."])
    run = await stead.play(make_agent(look, max_tokens=500), lambda request: next(replies))

    first, second = stead.model.requests
    assert (run["output"], run["usage"]["tool_calls"], run["usage"]["steps"]) == ("Done.", 0, 2)
    assert second.messages == first.messages
    assert second.body["max_tokens"] == (1000 if stop_reason == "max_tokens" else 500)


@pytest.mark.parametrize(("reply", "tries"), [(Reply("{", stop_reason="schema_enforcement_failed"), 4), (Reply(), 3)])
async def test_unusable_replies_are_resent_a_bounded_number_of_times(stead, reply, tries):
    run = await stead.play(make_agent(), lambda request: reply)

    assert (ending(run), len(stead.model.requests)) == (MODEL_ERROR, tries)


async def test_empty_reply_is_followed_by_a_new_user_message(stead):
    run = await stead.play(make_agent(), [Reply(), "Done."])

    assert "empty" in stead.model.requests[1].text
    assert run["output"] == "Done."


@pytest.mark.parametrize(("stop_reason", "last_role"), [("pause_turn", "assistant"), ("compaction", "user")])
async def test_paused_reply_is_kept_and_goes_on(stead, stop_reason, last_role):
    run = await stead.play(make_agent(), [Reply("So far.", thinking="Hm.", stop_reason=stop_reason), "Done."])

    messages = stead.model.requests[1].messages
    assert (messages[1]["content"][1]["text"], messages[-1]["role"]) == ("So far.", last_role)
    assert run["output"] == "Done."


async def test_refusal_ends_the_run_and_runs_nothing(stead):
    run = await stead.play(make_agent(look), [Reply("Well", Call("look", n=1), stop_reason="refusal")])

    assert ending(run) == ("abandoned", "model_refused")
    assert (run["output"], run["usage"]["tool_calls"], len(stead.model.requests)) == (None, 0, 1)


async def test_thinking_is_sent_back_intact(stead):
    script = [Reply(Call("look", n=1), thinking="Ünï\n", redacted_thinking=True), Reply(Call("look", n=2), thinking="")]
    await stead.play(make_agent(look), [*script, "Done."])

    first, second = (message["content"] for message in stead.model.requests[-1].messages[1::2])
    assert [block["type"] for block in first] == ["thinking", "redacted_thinking", "tool_use"]
    assert (first[0]["thinking"], second[0]["thinking"]) == ("Ünï\n", "")


async def test_rejected_signature_is_mended_by_dropping_the_thinking_for_good(stead):
    rejected = Fault(400, message="messages.1.content.0: Invalid `signature` in `thinking` block")
    script = [Reply(Call("look", n=1), thinking="Old."), rejected, Reply(Call("look", n=2), thinking="New."), "Done."]
    run = await stead.play(make_agent(look), script)

    assert run["output"] == "Done."
    assert b"Old." not in stead.model.requests[-1].raw
    assert b"New." in stead.model.requests[-1].raw


async def test_429_is_retried_once_after_the_time_that_it_names(stead):
    run = await stead.play(make_agent(), [Fault(429, retry_after=5), "Done."])

    first, second = stead.model.requests
    assert second.at - first.at >= 5
    assert (run["output"], run["usage"]["steps"]) == ("Done.", 1)


async def test_400_is_sent_once_and_the_ending_lists_the_earlier_write(stead):
    @tool(effect="write", trusted=True)
    async def save() -> None:
        """Save it."""

    run = await stead.play(make_agent(save), [Reply(Call("save")), Fault(400, message="Not like that.", times=9)])

    assert [request.status for request in stead.model.requests] == [200, 400]
    assert ending(run) == MODEL_ERROR
    assert "Not like that." in run["detail"]
    assert run["handoff"]["changed"] == ["save()"]


async def test_retries_back_off_and_leave_nothing_of_a_broken_stream(stead):
    run = await stead.play(make_agent(), [Fault.mid_stream(), Fault.cut(), "The whole answer, from start to end."])

    first, second = (later.at - earlier.at for earlier, later in itertools.pairwise(stead.model.requests))
    assert first >= 0.5 and second >= 1
    assert run["output"] == "The whole answer, from start to end."
