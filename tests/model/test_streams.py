"""Streams that a proxy has cut, spliced or never begun, sent over a real socket."""

import json

import pytest

from stead.model.messages_api import MessagesModel
from stead.model.protocol import ModelFailure
from tests.loopback import Site
from tests.model.test_client import REQUEST


def start(name):
    return {"type": "message_start", "message": {"id": name, "usage": {"input_tokens": 10}}}


def call(index, amount, *, finished=True):
    block = {"type": "tool_use", "id": f"toolu_{amount}", "name": "refund", "input": {}}
    delta = {"type": "input_json_delta", "partial_json": json.dumps({"amount": amount})}
    events = [
        {"type": "content_block_start", "index": index, "content_block": block},
        {"type": "content_block_delta", "index": index, "delta": delta},
    ]
    return [*events, {"type": "content_block_stop", "index": index}] if finished else events


def words(index):
    return [
        {"type": "content_block_start", "index": index, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": index, "delta": {"type": "text_delta", "text": "Hello."}},
        {"type": "content_block_stop", "index": index},
    ]


def end(reason="tool_use"):
    return [{"type": "message_delta", "delta": {"stop_reason": reason}}, {"type": "message_stop"}]


async def ask(page):
    with Site() as site:
        site.pages["/v1/messages"] = page
        model = MessagesModel(api_key="test", base_url=site.url)
        try:
            return await model.call(REQUEST)
        finally:
            await model.close()


def stream(*events):
    body = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return 200, {"Content-Type": "text/event-stream"}, body.encode()


@pytest.mark.parametrize(
    ("second", "blocks"),
    [
        ([*words(0), *end("end_turn")], [{"type": "text", "text": "Hello."}]),
        ([*call(0, 5), *end()], [{"type": "tool_use", "id": "toolu_5", "name": "refund", "input": {"amount": 5}}]),
    ],
    ids=["an answer", "another call"],
)
@pytest.mark.parametrize("finished", [True, False])
async def test_second_reply_replaces_the_abandoned_one_whole(second, blocks, finished):
    abandoned = [start("first"), *call(0, 100), *call(1, 200, finished=finished)]

    reply = await ask(stream(*abandoned, start("second"), *second))

    assert (reply.id, reply.blocks) == ("second", blocks)


async def test_whatever_follows_a_finished_reply_is_ignored():
    reply = await ask(stream(start("first"), *words(0), *end("end_turn"), start("second"), *call(0, 5), *end()))

    assert (reply.id, reply.stop_reason, len(reply.blocks)) == ("first", "end_turn", 1)


@pytest.mark.parametrize(
    "events",
    [[*words(0), *call(1, 100), *words(0), *end()], [*call(0, 100, finished=False), *words(1), *end()]],
    ids=["blocks start again", "a call is left open"],
)
async def test_splice_without_a_new_start_is_asked_for_again(events):
    with pytest.raises(ModelFailure, match="malformed") as raised:
        await ask(stream(start("first"), *events))

    assert raised.value.kind == "transient"


@pytest.mark.parametrize(
    "page",
    [
        lambda handler: handler.connection.close(),
        stream(),
        stream({"type": "ping"}),
        (200, {"Content-Type": "text/html"}, b"<h1>Sign in to the proxy</h1>"),
        (200, {"Content-Type": "text/event-stream", "Content-Length": 99}, b""),
    ],
    ids=["hang-up", "empty", "pings", "a proxy's page", "headers alone"],
)
async def test_nothing_is_charged_before_a_reply_begins(page):
    with pytest.raises(ModelFailure) as raised:
        await ask(page)

    assert (raised.value.kind, raised.value.billed) == ("transient", False)


async def test_stream_that_a_proxy_labels_as_json_is_read():
    status, _, body = stream(start("first"), *words(0), *end("end_turn"))

    assert (await ask((status, {"Content-Type": "application/json"}, body))).text == "Hello."
