import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import anthropic
import pytest

from stead.testing import Call, FakeModel, Reply

HELLO = {"model": "any-model", "max_tokens": 100, "messages": [{"role": "user", "content": "Hello"}]}


def said(message):
    return {"role": "assistant", "content": message.to_dict()["content"]}


def test_a_list_plays_a_tool_conversation(fake, ask):
    fake.script([Reply("Looking.", Call("get_order", {"name": "é"}, order_id="A-17")), "Done."])
    tools = [{"name": "get_order", "input_schema": {"type": "object"}}]

    first = ask("Find A-17", tools=tools, system="Be brief.")
    call = first.content[1]
    result = {"type": "tool_result", "tool_use_id": call.id, "content": "Lost", "is_error": True}
    second = ask("Find A-17", said(first), {"role": "user", "content": [result]}, "Hurry", tools=tools)

    assert (first.stop_reason, call.name, call.input) == ("tool_use", "get_order", {"name": "é", "order_id": "A-17"})
    assert (second.stop_reason, second.content[0].text) == ("end_turn", "Done.")
    before, after = fake.requests
    assert (before.system, before.tools, before.turn, before.results) == ("Be brief.", ["get_order"], 0, [])
    assert (after.goal, after.turn, after.text, after.status) == ("Find A-17", 1, "Hurry", 200)
    assert [(r.id, r.tool, r.text, r.is_error) for r in after.results] == [(call.id, "get_order", "Lost", True)]
    assert after.usage == second.usage.to_dict()
    assert not after.disconnected


def test_a_repeated_request_gets_the_same_reply_with_a_new_call_id(fake, ask):
    fake.script([Reply(Call("ping")), "Done."])
    one, two = ask("Go").content[0], ask("Go").content[0]
    assert one.name == two.name == "ping"
    assert one.id != two.id


def test_the_latest_matching_script_wins(fake, ask):
    fake.script(["general"])
    fake.script(["old"], match="A-17")
    fake.script(["new"], match="A-17")
    assert [ask(goal).content[0].text for goal in ("Order A-17", "Order B-2")] == ["new", "general"]


def test_functions_may_be_sync_or_async(fake, ask):
    async def shout(request):
        await asyncio.sleep(0)
        return Reply(request.text.upper())

    fake.script(shout, match="loud")
    fake.script([lambda request: request.text[::-1]], match="back")
    assert [ask(goal).content[0].text for goal in ("loud", "back")] == ["LOUD", "kcab"]


def test_a_blocking_function_holds_up_only_its_own_request(fake, ask):
    entered, released = threading.Event(), threading.Event()

    def wait(request):
        entered.set()
        return str(released.wait(10))

    fake.script(["quick"])
    fake.script(wait, match="slow")
    with ThreadPoolExecutor() as threads:
        slow = threads.submit(ask, "slow")
        assert entered.wait(10)
        assert ask("other").content[0].text == "quick"
        released.set()
        assert slow.result().content[0].text == "True"


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        (None, "no script matches 'Go'"),
        ([], "past the end of the script"),
        (lambda request: request.results[0], "raised IndexError"),
        (lambda request: next(iter([])), "run out of replies"),
        (lambda request: None, "returned None"),
        ([Reply(Call("ping", at=object()))], "cannot be sent as JSON"),
    ],
)
def test_a_mistake_in_the_script_is_a_400_that_names_it(fake, ask, script, complaint):
    if script is not None:
        fake.script(script)
    with pytest.raises(anthropic.BadRequestError):
        ask("Go")
    assert complaint in fake.refused[0]
    assert fake.requests[0].status == 400


@pytest.mark.parametrize("script", ["Done.", Reply("Done."), [Call("ping")]])
def test_a_script_of_the_wrong_shape_fails_at_once(fake, script):
    with pytest.raises(TypeError):
        fake.script(script)


def test_text_and_tool_input_stream_in_several_deltas(fake, sdk):
    fake.script([Reply("Let me look.", Call("get_order", order_id="A-17"))])
    with sdk.messages.create(**HELLO, stream=True) as events:
        kinds = [event.delta.type for event in events if event.type == "content_block_delta"]
    assert kinds.count("text_delta") > 1
    assert kinds.count("input_json_delta") > 1


def test_a_request_without_a_stream_gets_the_whole_message(fake, sdk):
    fake.script([Reply("Hi", Call("ping", n=1), thinking="Hm", redacted_thinking=True, output_tokens=77)])
    message = sdk.messages.create(**HELLO)
    assert [block.type for block in message.content] == ["thinking", "redacted_thinking", "text", "tool_use"]
    assert (message.content[3].input, message.usage.output_tokens) == ({"n": 1}, 77)


def test_a_reply_beyond_max_tokens_is_cut_inside_its_call(fake, ask):
    fake.script([Reply(Call("write", path="a.txt", text="x" * 400), "Never sent")])
    message = ask("Go", max_tokens=10)
    assert (message.stop_reason, message.usage.output_tokens) == ("max_tokens", 10)
    assert [block.input for block in message.content] == [{"path": "a.txt"}]


def test_tool_choice_none_drops_calls(fake, ask):
    fake.script([Reply(Call("ping"))])
    message = ask("Go", tool_choice={"type": "none"})
    assert (message.stop_reason, [block.type for block in message.content]) == ("end_turn", ["text"])


def test_a_paused_turn_can_be_resumed(fake, ask):
    fake.script([Reply("Searching", stop_reason="pause_turn"), "Found."])
    assert ask("Go", said(ask("Go"))).content[0].text == "Found."


def test_the_context_window_is_reported_and_enforced_and_recording_is_optional():
    with (
        FakeModel(context_window=50, record=False) as fake,
        anthropic.Anthropic(base_url=fake.url, api_key="test") as sdk,
    ):
        long = [{"role": "user", "content": "word " * 100}]
        tokens = sdk.messages.count_tokens(model="any-model", messages=long).input_tokens
        assert sdk.models.retrieve("any-model").max_input_tokens == 50
        with pytest.raises(anthropic.BadRequestError):
            sdk.messages.create(**{**HELLO, "messages": long})
    assert fake.refused == [f"prompt is too long: {tokens} tokens > 50 maximum"]
    assert fake.requests == []
