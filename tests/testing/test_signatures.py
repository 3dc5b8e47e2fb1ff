import anthropic
import pytest

from stead.testing import FakeModel, Reply
from stead.testing.turns import Thinking

TOOL = {"name": "ping", "input_schema": {"type": "object"}}
DEFERRED = {**TOOL, "name": "later", "defer_loading": True}


def said(message):
    return {"role": "assistant", "content": message.to_dict()["content"]}


def without_thinking(messages, *indexes):
    return [{**each, "content": each["content"][1:]} if n in indexes else each for n, each in enumerate(messages)]


@pytest.fixture
def history(fake, ask):
    """Three replies, at indexes 1, 3 and 5, each of which starts with thinking."""
    replies = [Reply("a", thinking="Hm."), Reply("b", thinking=""), Reply("c", redacted_thinking=True)]
    fake.script([*replies, Reply("d", thinking="So."), "e"])
    messages = [{"role": "user", "content": "Go"}]
    for _ in replies:
        messages += [said(ask(*messages, tools=[TOOL])), {"role": "user", "content": "More"}]
    return messages


@pytest.mark.parametrize("removed", [(), (1,), (5,), (1, 5), (1, 3, 5)])
def test_thinking_may_be_removed_from_either_end(ask, history, removed):
    assert ask(*without_thinking(history, *removed), tools=[TOOL]).content[1].text == "d"


def test_thinking_may_not_be_removed_from_the_middle(ask, history):
    with pytest.raises(anthropic.BadRequestError, match=r"messages\.5\.content\.0"):
        ask(*without_thinking(history, 3), tools=[TOOL])


@pytest.mark.parametrize("removed", [(1,), (5,), (1, 3, 5)])
def test_removed_thinking_may_not_be_restored(ask, history, removed):
    trimmed = without_thinking(history, *removed)
    reply = said(ask(*trimmed, tools=[TOOL]))
    assert ask(*trimmed, reply, "More", tools=[TOOL]).content[0].text == "e"
    with pytest.raises(anthropic.BadRequestError, match=r"messages\.7\.content\.0"):
        ask(*history, reply, "More", tools=[TOOL])


def test_cache_marks_effort_tool_choice_and_deferred_tools_are_not_bound(ask, history):
    history[0]["content"] = [{"type": "text", "text": "Go", "cache_control": {"type": "ephemeral"}}]
    message = ask(*history, tools=[TOOL, DEFERRED], tool_choice={"type": "none"}, output_config={"effort": "low"})
    assert message.content[1].text == "d"


@pytest.mark.parametrize("change", [{"system": "It is Monday."}, {"tools": [{**TOOL, "description": "Pings."}]}])
def test_system_and_tools_are_bound_on_newer_models(ask, history, change):
    with pytest.raises(anthropic.BadRequestError, match="bound to a different conversation"):
        ask(*history, **{"tools": [TOOL], **change})
    assert ask(*history, **{"tools": [TOOL], **change}, model="claude-opus-5").content[1].text == "d"


def test_earlier_messages_are_bound(ask, history):
    history[2]["content"] = "Trimmed"
    with pytest.raises(anthropic.BadRequestError, match=r"messages\.3\.content\.0"):
        ask(*history, tools=[TOOL])


def test_edited_thinking_is_refused_even_when_counting_tokens(sdk, history):
    history[1]["content"][0]["thinking"] = "Edited."
    with pytest.raises(anthropic.BadRequestError, match="cannot be modified"):
        sdk.messages.count_tokens(model="claude-opus-5-6", messages=history, tools=[TOOL])


@pytest.mark.parametrize("blank", ["", "\n\n"])
def test_blank_text_between_thoughts_may_become_a_space_but_not_be_dropped(fake, ask, blank):
    fake.script([Reply(blank, Thinking("Then."), "a", thinking="First."), "b"])
    first, between, *rest = said(ask("Go"))["content"]
    assert between["text"] == blank
    spaced = {"role": "assistant", "content": [first, {**between, "text": " "}, *rest]}
    assert ask("Go", spaced, "More").content[0].text == "b"
    with pytest.raises(anthropic.BadRequestError, match="cannot be modified") as caught:
        ask("Go", {"role": "assistant", "content": [first, *rest]}, "More")
    assert "signature" not in caught.value.message


def test_drop_block_reports_mismatches_instead_of_refusing(sdk, history):
    history[2]["content"] = "Trimmed"
    message = sdk.beta.messages.create(
        model="claude-opus-5-6",
        max_tokens=100,
        messages=history,
        tools=[TOOL],
        thinking={"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}},
        betas=["thinking-binding-controls-2026-08-01"],
    )
    assert [drop.path for drop in message.input_transformations] == ["messages.3.content.0", "messages.5.content.0"]


def test_signatures_hold_in_another_instance(history):
    with FakeModel() as other, anthropic.Anthropic(base_url=other.url, api_key="test") as sdk:
        other.script(lambda request: "Accepted")
        message = sdk.messages.create(model="claude-opus-5-6", max_tokens=100, messages=history, tools=[TOOL])
    assert message.content[0].text == "Accepted"
