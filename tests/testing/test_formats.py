"""One script, through the official SDK, in each of OpenAI's formats, with and without a stream."""

import json
from dataclasses import dataclass

import httpx2
import openai
import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

from stead.testing import Call, Fault, Reply

LONG = "word " * 1000
PNG = "data:image/png;base64,AAAA"
FUNCTION = {"name": "ping", "parameters": {"type": "object"}}


@dataclass
class Answer:
    text: str
    calls: list
    """The id, name and arguments of each."""
    ending: str
    input_tokens: int
    cached_tokens: int


class Responses:
    api = "responses"

    def __init__(self, client, stream):
        self.client = client
        self.stream = stream
        self.history = []

    def create(self, **options):
        return self.client.responses.create(**self.request(), **options)

    def request(self, limit=1000):
        return {
            "model": "gpt-5.4",
            "instructions": "Be brief.",
            "input": self.history,
            "tools": [{"type": "function", **FUNCTION}],
            "store": False,
            "max_output_tokens": limit,
        }

    def answer(self, call_id, text):
        self.history.append({"type": "function_call_output", "call_id": call_id, "output": text})

    def answer_with_image(self, call_id, text):
        self.answer(call_id, [{"type": "input_text", "text": text}, {"type": "input_image", "image_url": PNG}])

    def ask(self, text, limit=1000, **options):
        self.history.append({"role": "user", "content": text})
        response = self.client.responses.create(**self.request(limit), **options, stream=self.stream)
        if self.stream:
            response = list(response)[-1].response
        Response.model_validate(response.to_dict())
        self.history += [item.to_dict() for item in response.output]
        calls = [(item.call_id, item.name, item.arguments) for item in response.output if item.type == "function_call"]
        ending = response.incomplete_details.reason if response.incomplete_details else response.status
        usage = response.usage
        return Answer(response.output_text, calls, ending, usage.input_tokens, usage.input_tokens_details.cached_tokens)


class Chat:
    api = "chat"

    def __init__(self, client, stream):
        self.client = client
        self.stream = stream
        self.history = [{"role": "system", "content": "Be brief."}]

    def create(self, **options):
        return self.client.chat.completions.create(**self.request(), **options)

    def request(self, limit=1000):
        tools = [{"type": "function", "function": FUNCTION}]
        return {"model": "qwen3", "messages": self.history, "tools": tools, "max_tokens": limit}

    def answer(self, call_id, text):
        self.history.append({"role": "tool", "tool_call_id": call_id, "content": text})

    def answer_with_image(self, call_id, text):
        self.answer(call_id, text)
        parts = [{"type": "text", "text": f"From {call_id}:"}, {"type": "image_url", "image_url": {"url": PNG}}]
        self.history.append({"role": "user", "content": parts})

    def ask(self, text, limit=1000, **options):
        self.history.append({"role": "user", "content": text})
        request = {**self.request(limit), **options}
        if self.stream:
            with self.client.chat.completions.stream(**request, stream_options={"include_usage": True}) as stream:
                completion = stream.until_done().current_completion_snapshot
        else:
            completion = self.client.chat.completions.create(**request)
            ChatCompletion.model_validate(completion.to_dict())
        choice = completion.choices[0]
        calls = [(call.id, call.function.name, call.function.arguments) for call in choice.message.tool_calls or []]
        said = choice.message.model_dump(include={"role", "content", "reasoning_content"})
        for call_id, name, arguments in calls:
            call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
            said.setdefault("tool_calls", []).append(call)
        self.history.append(said)
        usage = completion.usage
        cached = usage.prompt_tokens_details.cached_tokens
        return Answer(choice.message.content or "", calls, choice.finish_reason, usage.prompt_tokens, cached)


@pytest.fixture(params=[(Responses, False), (Responses, True), (Chat, False), (Chat, True)])
def chat(request, openai_sdk):
    kind, stream = request.param
    return kind(openai_sdk, stream)


@pytest.fixture(params=[Responses, Chat])
def streaming(request, openai_sdk):
    chat = request.param(openai_sdk, True)
    chat.history.append({"role": "user", "content": "Go"})
    return chat


def test_a_request_reads_as_one_of_the_messages_api_does(fake, chat):
    first = Reply("Looking.", Call("ping", host="a"), Call("pong"), thinking="Hm.")
    fake.script([first, lambda request: f"Heard {request.text}"], match="Go")
    answer = chat.ask("Go")
    (ping, *called), (pong, _, _) = answer.calls
    assert (answer.text, called) == ("Looking.", ["ping", '{"host":"a"}'])

    chat.answer(pong, "Error: No such tool.")
    chat.answer_with_image(ping, "Up.")
    assert chat.ask("Thanks").text == "Heard Thanks"

    request = fake.requests[1]
    assert (request.api, request.status, request.turn) == (chat.api, 200, 1)
    assert (request.system, request.goal, request.tools) == ("Be brief.", "Go", ["ping"])
    results = [(result.tool, result.text, result.is_error) for result in request.results]
    assert results == [("pong", "No such tool.", True), ("ping", "Up.", False)]
    assert request.results[1].content[1]["source"] == {"type": "base64", "media_type": "image/png", "data": "AAAA"}
    thinking, _, call, _ = request.messages[1]["content"]
    assert (thinking["thinking"], call["input"]) == ("Hm.", {"host": "a"})
    assert request.body == json.loads(request.raw)


def test_the_prompt_includes_what_was_read_from_the_cache(fake, chat):
    fake.script(["One.", "Two."])
    first = chat.ask(LONG)
    second = chat.ask("More")
    assert (first.cached_tokens, second.cached_tokens) == (0, first.input_tokens // 128 * 128)
    usage = fake.requests[1].usage
    assert usage["cache_read_input_tokens"] == second.cached_tokens
    assert usage["input_tokens"] == second.input_tokens - second.cached_tokens


def test_a_long_reply_is_cut_inside_its_call(fake, chat):
    fake.script([Reply(Call("ping", host=LONG))])
    answer = chat.ask("Go", limit=16)
    assert answer.ending in ("max_output_tokens", "length")
    assert answer.calls[0][2] == '{"host":"' + LONG[:54]


def test_a_refusal_in_mid_reply_is_the_content_filters(fake, chat):
    fake.script([Reply("Well", stop_reason="refusal")])
    assert chat.ask("Go").ending == "content_filter"


def test_calls_are_dropped_when_tools_are_off(fake, chat):
    fake.script([Reply("Done.", Call("ping"))])
    assert chat.ask("Go", tool_choice="none").calls == []


@pytest.mark.parametrize(
    ("turn", "status", "code"),
    [
        (Fault(429), 429, "rate_limit_exceeded"),
        (Fault(429, error_code="enforced_spend_limit_reached"), 429, "insufficient_quota"),
        (Fault(529), 529, "server_error"),
        (Fault(400, message="prompt is too long"), 400, "context_length_exceeded"),
        (Reply(stop_reason="model_context_window_exceeded"), 400, "context_length_exceeded"),
        (Reply(stop_reason="schema_enforcement_failed"), 400, "tool_use_failed"),
    ],
)
def test_errors_have_openais_shape(fake, streaming, turn, status, code):
    fake.script([turn])
    with pytest.raises(openai.APIStatusError) as caught:
        streaming.create(stream=True)
    assert (caught.value.status_code, caught.value.code) == (status, code)
    assert caught.value.request_id.startswith("req_")
    assert fake.refused == []


def test_a_prompt_beyond_the_window_is_an_overflow(fake, streaming):
    fake.context_window = 1000
    with pytest.raises(openai.BadRequestError) as caught:
        streaming.ask(LONG)
    assert caught.value.code == "context_length_exceeded"


@pytest.mark.parametrize(
    "reply",
    [Reply("Hi", Call("ping"), thinking="Hm.", redacted_thinking=True, delay=0.01), Reply(stop_reason="refusal")],
)
def test_every_event_has_the_type_that_the_sdk_declares(fake, streaming, reply):
    fake.script([reply])
    declared = TypeAdapter(ResponseStreamEvent if streaming.api == "responses" else ChatCompletionChunk)
    events = [declared.validate_python(event.to_dict()) for event in streaming.create(stream=True)]
    assert len(events) > 3


def test_a_cut_stream_has_no_ending(fake, streaming):
    fake.script([Fault.cut(2), "abcdefghijkl"])
    last = list(streaming.create(stream=True))[-1]
    assert (last.delta if streaming.api == "responses" else last.choices[0].delta.content) == "efgh"


def test_a_dropped_stream_breaks_the_connection(fake, streaming):
    fake.script([Fault.drop()])
    with pytest.raises((httpx2.TransportError, openai.APIConnectionError)):
        list(streaming.create(stream=True))


def test_a_response_fails_in_mid_stream(fake, openai_sdk):
    fake.script([Fault.mid_stream()])
    last = list(openai_sdk.responses.create(model="gpt-5.4", input="Go", stream=True))[-1]
    assert (last.type, last.response.error.code) == ("response.failed", "server_error")


def test_a_completion_fails_in_mid_stream(fake, openai_sdk):
    fake.script([Fault.mid_stream(type="rate_limit_error")])
    with pytest.raises(openai.APIError) as caught:
        Chat(openai_sdk, True).ask("Go")
    assert caught.value.code == "rate_limit_exceeded"


def test_a_chat_stream_has_no_usage_unless_asked(fake, openai_sdk):
    fake.script(["Hi"])
    assert not any(chunk.usage for chunk in Chat(openai_sdk, True).create(stream=True))
