"""The Responses format. The streams are model-written, after recordings and bug reports."""

import pytest

from stead.core import blocks
from stead.model.protocol import ModelFailure, Stop
from tests.model.exchange import (
    HELLO,
    body_of,
    endpoint,
    exchange,
    from_model,
    pdf,
    png,
    request,
    results_for,
    sse,
    step,
)

RESPONSES = endpoint("responses")
CREATED = {"type": "response.created", "response": {}}


def call(amount):
    return {
        "type": "function_call",
        "id": "fc",
        "call_id": f"c{amount}",
        "name": "pay",
        "arguments": f'{{"n":{amount}}}',
    }


def message(text, **fields):
    return {"type": "message", "id": "msg", "content": [{"type": "output_text", "text": text}], **fields}


def item(index, content):
    return [
        {"type": f"response.output_item.{stage}", "output_index": index, "item": content} for stage in ("added", "done")
    ]


def end(*output, status="completed", reason=None):
    response = {"status": status, "output": list(output), "incomplete_details": reason and {"reason": reason}}
    return {"type": f"response.{status}", "response": response}


async def read(*events):
    reply, _ = await exchange(RESPONSES, answer=sse(*events))
    return reply


async def test_reasoning_and_phase_go_back_without_ids():
    reasoning = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "from done"}
    output = [reasoning, message("Paying.", phase="commentary"), call(5)]
    events = [event for index, each in enumerate(output) for event in item(index, each)]
    reply = await read(CREATED, *events, end({**reasoning, "encrypted_content": "from the end"}, *output[1:]))

    body = await body_of(RESPONSES, request(HELLO, *results_for(reply), model="gpt-5.4"))

    words = [{"type": "output_text", "text": "Paying."}]
    assert (body["store"], body["include"]) == (False, ["reasoning.encrypted_content"])
    assert body["input"][1:] == [
        {"type": "reasoning", "summary": [], "encrypted_content": "from done"},
        {"type": "message", "role": "assistant", "content": words, "phase": "commentary"},
        {"type": "function_call", "call_id": "c5", "name": "pay", "arguments": '{"n":5}'},
        {"type": "function_call_output", "call_id": "c5", "output": "Found."},
    ]


@pytest.mark.parametrize(("content", "returned"), [([], 0), ([{"type": "reasoning_text", "text": "Hm."}], 1)])
async def test_reasoning_that_is_not_encrypted_goes_back_only_if_it_has_words(content, returned):
    reply = await read(end({"type": "reasoning", "id": "rs_1", "summary": [], "content": content}, call(5)))

    body = await body_of(RESPONSES, request(HELLO, *results_for(reply)))

    assert [each.get("type") for each in body["input"]].count("reasoning") == returned


async def test_no_message_stands_between_another_models_calls():
    first, results = step("a")
    second, more = step("b")
    said = from_model(*first["content"], blocks.text("And."), *second["content"])

    body = await body_of(RESPONSES, request(HELLO, said, results, more))

    assert [each["type"] for each in body["input"][1:4]] == ["message", "function_call", "function_call"]


async def test_files_stay_inside_their_result():
    content = [blocks.text("Torn."), blocks.media(png(), "image/png"), blocks.media(pdf("Bill"), blocks.PDF)]

    body = await body_of(RESPONSES, request(HELLO, *step("a", *content, is_error=True), model="gpt-4o"))

    output = body["input"][-1]["output"]
    assert [part["type"] for part in output] == ["input_text", "input_image", "input_file"]
    assert output[0]["text"] == "Error: Torn."
    assert "include" not in body and "reasoning" not in body


async def test_system_prompt_leads_the_input_where_instructions_are_not_cached():
    body = await body_of(RESPONSES, request(model="gpt-6.2-sol"))

    assert (body["input"][0], body.get("instructions")) == ({"role": "system", "content": "Help."}, None)


async def test_second_reply_replaces_the_abandoned_one_whole():
    reply = await read(CREATED, *item(0, call(100)), CREATED, *item(0, call(5)), end(), CREATED, *item(0, call(6)))

    assert [each["input"] for each in reply.calls] == [{"n": 5}]


BROKEN = {
    "cut after a whole call": item(0, call(100)),
    "items start again": [*item(0, call(100)), *item(0, call(5)), end()],
    "a call is left open": [item(0, call(100))[0], *item(1, message("Hi.")), end()],
    "another reply's end": [*item(0, call(100)), end(call(5))],
    "failed": [*item(0, call(100)), {"type": "response.failed", "response": {"error": {"code": "server_error"}}}],
}


@pytest.mark.parametrize("events", BROKEN.values(), ids=BROKEN)
async def test_cut_or_spliced_stream_is_asked_for_again_and_charged(events):
    with pytest.raises(ModelFailure) as raised:
        await read(CREATED, *events)

    assert (raised.value.kind, raised.value.billed) == ("transient", True)


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("rate_limit_exceeded", "transient"),
        ("context_length_exceeded", "overflow"),
        ("insufficient_quota", "spend_cap"),
    ],
)
async def test_refusal_that_follows_the_streams_opening_costs_nothing(code, kind):
    with pytest.raises(ModelFailure) as raised:
        await read(CREATED, {"type": "error", "code": code, "message": "No."})

    assert (raised.value.kind, raised.value.billed) == (kind, False)


@pytest.mark.parametrize(
    ("last", "stop"),
    [
        (end(call(5), status="incomplete", reason="max_output_tokens"), Stop.OUT_OF_TOKENS),
        (end(call(5), status="incomplete", reason="content_filter"), Stop.REFUSED),
        (end(call(5), status="incomplete", reason="reasoning_deadline_exceeded"), Stop.UNUSABLE),
        (end({**call(5), "status": "incomplete"}), Stop.UNUSABLE),
        (end({"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}), Stop.REFUSED),
        (
            {"type": "response.completed", "response": {"usage": {"input_tokens": 1, "output_tokens": 1000}}},
            Stop.OUT_OF_TOKENS,
        ),
    ],
)
async def test_reply_that_is_not_whole_is_marked_to_be_dropped(last, stop):
    assert (await read(CREATED, last)).stop is stop
