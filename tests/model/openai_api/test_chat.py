"""Chat Completions as servers bend it. The streams are model-written, after recordings and bug reports."""

import json
import re

import httpx2
import pytest

from stead.core import blocks
from stead.core.budget import Usage
from stead.model.protocol import ModelFailure, Stop
from tests.model.exchange import HELLO, body_of, definition, endpoint, exchange, png, request, results_for, sse, step

CHAT = endpoint("chat")
DONE = "data: [DONE]"


def chunk(finish=None, id="first", **delta):
    return {"id": id, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def piece(arguments, name=None, reply="first", **fields):
    return chunk(id=reply, tool_calls=[{**fields, "function": {"name": name, "arguments": arguments}}])


async def read(*events, asked=None, at=CHAT):
    reply, _ = await exchange(at, asked, sse(*events))
    return reply


ONE = '{"n": 1}'
TWO = '{"n": 2}'
TWO_CALLS = {
    "interleaved": [
        piece('{"n"', "a", index=0, id="x"),
        piece('{"n"', "a", index=1, id="y"),
        piece(": 1}", index=0),
        piece(": 2}", index=1),
    ],
    "no index": [piece("", "a", id="x"), piece(ONE), piece("", "a", id="y"), piece(TWO)],
    "always 0": [piece(ONE, "a", index=0, id="x"), piece(TWO, "a", index=0, id="y")],
    "always 0, interleaved": [piece("", "a", id="x"), piece("", "a", id="y"), piece(ONE, id="x"), piece(TWO, id="y")],
    "empty ids": [piece(ONE, "a", index=0, id=""), piece("", "a", index=0, id=""), piece(TWO, index=0)],
    "one id": [piece(ONE, "a", index=0, id="x"), piece(TWO, "a", index=1, id="x")],
    "one id, always 0": [piece(ONE, "a", index=0, id="x"), piece(TWO, "a", index=0, id="x")],
    "ids that Claude refuses": [piece(ONE, "a", index=0, id="functions.a:0"), piece(TWO, "a", index=1, id="é")],
    "arguments as objects": [piece({"n": 1}, "a", index=0, id="x"), piece({"n": 2}, "a", index=1, id="y")],
}


@pytest.mark.parametrize("pieces", TWO_CALLS.values(), ids=TWO_CALLS)
@pytest.mark.parametrize(
    "end", [[chunk("tool_calls")], [chunk("stop"), chunk("tool_calls"), DONE], [DONE]], ids=["no DONE", "two", "none"]
)
async def test_two_calls_are_told_apart(pieces, end):
    reply = await read(": a comment", *pieces, *end)

    ids = {call["id"] for call in reply.calls}
    assert [(call["name"], call["input"]) for call in reply.calls] == [("a", {"n": 1}), ("a", {"n": 2})]
    assert len(ids) == 2 and all(re.fullmatch(r"[\w-]+", each, re.ASCII) for each in ids)
    assert reply.stop is Stop.FINISHED


ONE_CALL = {
    "name in every piece": [piece(part, "pay", index=0, id="x") for part in ("", '{"n":', '{"m": 1}', "}", "")],
    "sent again whole": [piece('{"n":{"m": 1}}', "pay", index=0, id="x")] * 2,
    "name in pieces": [piece("", "p", index=0, id="x"), piece('{"n":{"m": 1}}', "ay", index=0)],
    "a new id in every piece": [piece('{"n":', "pay", index=0, id="x"), piece('{"m": 1}}', index=0, id="y")],
}


@pytest.mark.parametrize("pieces", ONE_CALL.values(), ids=ONE_CALL)
async def test_one_call_is_never_read_as_two(pieces):
    reply = await read(*pieces, chunk("tool_calls"), DONE)

    assert [(call["name"], call["input"]) for call in reply.calls] == [("pay", {"n": {"m": 1}})]


async def test_id_of_an_earlier_step_is_not_used_again():
    reply = await read(piece(ONE, "a", id="call_0"), DONE, asked=request(HELLO, *step("call_0")))

    assert reply.calls[0]["id"] != "call_0"


def usage(**counts):
    return {"id": "first", "choices": [], "usage": counts}


@pytest.mark.parametrize(
    ("events", "stop"),
    [
        ([piece(ONE, "a"), chunk("length"), chunk("tool_calls")], Stop.OUT_OF_TOKENS),
        ([piece(ONE, "a"), chunk("tool_calls"), chunk("length")], Stop.OUT_OF_TOKENS),
        ([piece('{"n', "a"), chunk("tool_calls"), usage(prompt_tokens=1, completion_tokens=1000)], Stop.OUT_OF_TOKENS),
        ([chunk("length"), {"error": {"code": 400, "message": "Token limit reached"}}], Stop.OUT_OF_TOKENS),
        ([piece(ONE, "a", id="x"), piece('{"n', "a", id="y")], Stop.UNUSABLE),
        ([piece(ONE, "a"), chunk("abort")], Stop.UNUSABLE),
        ([piece(ONE, "a"), {"error": {"code": "tool_use_failed"}}], Stop.UNUSABLE),
        ([chunk(refusal="No."), chunk("stop")], Stop.REFUSED),
    ],
)
async def test_reply_that_is_not_whole_is_marked_to_be_dropped(events, stop):
    assert (await read(*events, DONE)).stop is stop


async def test_groqs_400_for_a_call_that_the_model_botched_is_an_unusable_reply():
    answer = httpx2.Response(400, json={"error": {"code": "tool_use_failed", "message": "Failed."}})

    reply, _ = await exchange(CHAT, answer=answer)

    assert (reply.stop, reply.stop_reason, reply.blocks) == (Stop.UNUSABLE, "tool_use_failed", [])


async def test_broken_arguments_are_reported_and_not_guessed():
    reply = await read(piece('{"n": 1,,}', "a", id="x"), chunk("tool_calls"))

    assert (reply.calls[0]["input"], reply.unreadable) == ({}, {"x": "the arguments are not valid JSON"})


ABANDONED = [chunk(role="assistant"), piece('{"n": 100}', "pay", index=0, id="x")]
BROKEN = {
    "cut after a whole call": ABANDONED,
    "another reply's pieces": [*ABANDONED, piece(ONE, "pay", reply="second", index=0, id="y"), DONE],
    "a call left open": [piece('{"n', "pay", index=0, id="x"), piece(ONE, "pay", index=0, id="y"), DONE],
    "calls begin again": [*TWO_CALLS["one id"], piece(ONE, "a", index=0, id="z"), DONE],
    "an error in the choice": [*ABANDONED, {"choices": [{"error": {"code": 502, "message": "Gone."}}]}, DONE],
    "error as the reason": [*ABANDONED, chunk("error"), DONE],
    "an error event": [*ABANDONED, "event: error\ndata: Upstream went away", DONE],
    "not JSON": [*ABANDONED, "data: {", DONE],
}


@pytest.mark.parametrize("events", BROKEN.values(), ids=BROKEN)
async def test_cut_or_spliced_stream_is_asked_for_again_and_charged(events):
    with pytest.raises(ModelFailure) as raised:
        await read(*events)

    assert (raised.value.kind, raised.value.billed) == ("transient", True)


@pytest.mark.parametrize("events", [[], [DONE], [": waiting"]])
async def test_nothing_is_charged_before_a_reply_begins(events):
    with pytest.raises(ModelFailure) as raised:
        await read(*events)

    assert (raised.value.kind, raised.value.billed) == ("transient", False)


SECOND = [chunk(id="second", role="assistant"), chunk(id="second", content="Hello."), chunk("stop", id="second"), DONE]


@pytest.mark.parametrize(
    "second", [SECOND, [chunk(role="assistant"), chunk(content="Hello."), DONE]], ids=["a new id", "the same id"]
)
async def test_second_reply_replaces_the_abandoned_one_whole(second):
    assert (await read(*ABANDONED, *second)).blocks == [blocks.text("Hello.")]


async def test_role_in_the_last_chunk_starts_no_second_reply():
    assert len((await read(*ABANDONED, chunk("tool_calls", role="assistant", content=""), DONE)).calls) == 1


async def test_second_reply_after_a_finished_one_is_ignored():
    reply = await read(*ABANDONED, chunk("tool_calls"), *SECOND)

    assert (reply.id, reply.text, len(reply.calls)) == ("first", "", 1)


async def test_server_that_gives_each_chunk_a_new_id_loses_no_text():
    reply = await read(*(chunk(id=letter, role="assistant", content=letter) for letter in "abc"), DONE)

    assert reply.text == "abc"


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({"prompt_tokens_details": {"cached_tokens": 20, "cache_write_tokens": 5}}, (10, 20, 5, 12)),
        ({"prompt_tokens_details": {"cached_tokens": 30, "cache_write_tokens": 30}}, (0, 5, 30, 12)),
        ({"prompt_tokens_details": {"cached_tokens": 160}}, (35, 160, 0, 12)),
        ({"prompt_cache_hit_tokens": 20, "prompt_tokens_details": None}, (15, 20, 0, 12)),
        ({"total_tokens": 109}, (35, 0, 0, 74)),
    ],
)
async def test_latest_running_total_is_the_usage(counts, expected):
    totals = [usage(prompt_tokens=35, completion_tokens=3), usage(prompt_tokens=35, completion_tokens=12, **counts)]

    reply = await read(chunk("stop", content="Hi."), *totals)

    names = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")
    assert reply.usage == Usage(**dict(zip(names, expected, strict=True)))


async def test_call_without_usage_is_estimated_and_not_free():
    reply = await read(chunk("stop", content="Hi."))

    assert reply.usage.input_tokens > 0 and reply.usage.output_tokens > 0
    assert "estimated" in reply.warnings[0]


def detail(**fields):
    return {"type": "reasoning.text", "index": 0, **fields}


def thought(words):
    return {"type": "thinking", "thinking": [{"type": "text", "text": words}]}


@pytest.mark.parametrize(
    ("deltas", "returned"),
    [
        ([{"reasoning": "H"}, {"reasoning": "m."}, {"content": "Hi."}], {"reasoning": "Hm."}),
        ([{"reasoning_content": "Hm."}, {"content": "Hi."}], {"reasoning_content": "Hm."}),
        (
            [
                {"reasoning": "H", "reasoning_details": [detail(text="H", signature="")]},
                {"reasoning": "m.", "reasoning_details": [detail(text="m.")]},
                {"reasoning_details": [detail(signature="s")], "content": "Hi."},
            ],
            {"reasoning": "Hm.", "reasoning_details": [detail(text="Hm.", signature="s")]},
        ),
        (
            [{"content": [thought("H")]}, {"content": [thought("m.")]}, {"content": "Hi."}],
            {"content": [thought("Hm."), {"type": "text", "text": "Hi."}]},
        ),
        ([{"content": letter} for letter in "\n<think>Hm.</think>\n\nHi."], {"content": "<think>Hm.</think>Hi."}),
    ],
    ids=["reasoning", "reasoning_content", "OpenRouter", "Mistral", "tags"],
)
async def test_reasoning_goes_back_where_it_came_from_and_to_no_other_host(deltas, returned):
    reply = await read(*(chunk(**delta) for delta in deltas), DONE)
    following = request(HELLO, *results_for(reply))

    same = await body_of(CHAT, following)
    other = await body_of(endpoint("chat", "http://localhost:1/v1"), following)

    assert (reply.thinking, reply.text) == ("Hm.", "Hi.")
    assert same["messages"][2] == {"role": "assistant", "content": "Hi.", **returned}
    assert other["messages"][2] == {"role": "assistant", "content": "Hi."}


@pytest.mark.parametrize("text", ["<", "<thing>", "Write <think> first."])
async def test_text_that_only_resembles_a_tag_is_kept(text):
    assert (await read(*(chunk(content=letter) for letter in text), DONE)).text == text


async def test_gemini_gets_its_own_signature_back_and_a_stand_in_for_other_models_calls():
    signed = {"google": {"thought_signature": "s"}}
    reply = await read(piece(ONE, "look", id="", extra_content=signed), DONE)

    body = await body_of(CHAT, request(HELLO, *step("other"), *results_for(reply), model="gemini-3-pro"))

    sent = [message["tool_calls"][0]["extra_content"] for message in body["messages"] if "tool_calls" in message]
    assert sent == [{"google": {"thought_signature": "skip_thought_signature_validator"}}, signed]


async def test_failure_is_spelled_out_and_files_follow_all_the_results():
    said, results = step("a", blocks.media(png(), "image/png"))
    more, failed = step("b", blocks.text("No such order."), is_error=True)
    said["content"] += more["content"]
    results["content"] += [*failed["content"], blocks.text("Refund $5 instead.")]

    *_, first, second, user = (await body_of(CHAT, request(HELLO, said, results)))["messages"]

    assert (first["tool_call_id"], second["content"]) == ("a", "Error: No such order.")
    assert [part["type"] for part in user["content"]] == ["text", "image_url", "text"]
    assert user["content"][-1]["text"] == "Refund $5 instead."


@pytest.mark.parametrize(("model", "pattern"), [("gpt-4o", r"[\w-]{1,40}"), ("mistral-large", "[a-zA-Z0-9]{9}")])
async def test_ids_suit_the_server_and_stay_the_same_as_the_transcript_grows(model, pattern):
    messages = [HELLO, *step("x" * 60), *step("toolu_1"), *step("toolu_1")]

    shorter = (await body_of(CHAT, request(*messages[:-2], model=model)))["messages"]
    longer = (await body_of(CHAT, request(*messages, model=model)))["messages"]

    ids = [message["tool_calls"][0]["id"] for message in longer[2::2]]
    assert ids == [message["tool_call_id"] for message in longer[3::2]]
    assert len(set(ids)) == 3 and all(re.fullmatch(pattern, each) for each in ids)
    assert longer[: len(shorter)] == shorter


async def test_long_names_are_shortened_apart_and_mapped_back():
    names = ["x" * 100 + "a", "x" * 100 + "b", "2fa"]
    asked = request(tools=[definition(name) for name in names])
    sent = [tool["function"]["name"] for tool in (await body_of(CHAT, asked))["tools"]]

    reply = await read(*(piece("{}", name, index=index) for index, name in enumerate(sent)), DONE, asked=asked)

    assert all(re.fullmatch(r"[a-zA-Z_][\w-]{0,63}", name) for name in sent)
    assert [call["name"] for call in reply.calls] == names


@pytest.mark.parametrize(
    ("model", "url", "expected"),
    [
        ("gpt-4o", None, {"max_completion_tokens": 16_384, "max_tokens": None, "reasoning_effort": None}),
        ("gpt-5", None, {"max_completion_tokens": 20_000, "reasoning_effort": "high"}),
        ("gpt-5.4", None, {"reasoning_effort": "none"}),
        ("openai/gpt-5.4", "https://openrouter.ai/api/v1", {"max_tokens": 20_000, "reasoning_effort": "xhigh"}),
        ("mistral-large", "https://api.mistral.ai/v1", {"stream_options": None}),
        ("qwen3", CHAT.base_url, {"max_tokens": 20_000, "stream_options": {"include_usage": True}}),
    ],
)
async def test_options_are_spelled_as_the_server_takes_them(monkeypatch, model, url, expected):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")

    body = await body_of(
        endpoint("chat", url), request(model=model, max_tokens=20_000, effort="max", tools=[definition("a")])
    )

    assert {name: body.get(name) for name in expected} == expected


async def test_claude_on_openrouter_is_given_cache_breakpoints():
    body = await body_of(endpoint("chat", "https://openrouter.ai/api/v1"), request(model="anthropic/claude-opus-5.5"))

    assert json.dumps(body["messages"]).count("cache_control") == 2
