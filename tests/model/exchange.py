"""One call through a real client and its SDK, answered in the same process."""

import io
import json

import httpx2
from PIL import Image
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from stead.core import blocks
from stead.core.budget import Tariff
from stead.model.connecting import connect
from stead.model.endpoint import Endpoint
from stead.model.prompt import Prompt
from stead.model.protocol import ModelRequest

APIS = ("messages", "responses", "chat")
LOCAL = "http://127.0.0.1:1/v1"
HELLO = blocks.from_user([blocks.text("Hello.")])


def endpoint(api, base_url=LOCAL, secret=None):
    return Endpoint(api=api, provider="anthropic" if api == "messages" else "openai", base_url=base_url, secret=secret)


def definition(name, **more):
    return {"name": name, "description": "Do it.", "input_schema": {"type": "object", "properties": {}}, **more}


def request(*messages, model="local", max_tokens=1000, words_only=False, on_delta=None, api_key=None, **prompt):
    defaults = {"system": "Help.", "tools": [], "versions": {}, "tariff": Tariff.flat(None), "context_tokens": 0}
    return ModelRequest(
        purpose="step",
        prompt=Prompt(model=model, **{**defaults, **prompt}),
        messages=list(messages or [HELLO]),
        max_tokens=max_tokens,
        words_only=words_only,
        on_delta=on_delta,
        api_key=api_key,
    )


def from_model(*content):
    return {"role": "assistant", "content": list(content)}


def step(call_id, *content, name="look", is_error=False):
    """A call and its result."""
    result = blocks.tool_result(call_id, list(content or [blocks.text("Found.")]), is_error=is_error)
    return from_model(blocks.tool_use(call_id, name, {})), blocks.from_user([result])


def results_for(reply):
    """A reply as the transcript holds it, and the results of its calls."""
    results = [blocks.tool_result(call["id"], [blocks.text("Found.")], is_error=False) for call in reply.calls]
    return from_model(*json.loads(json.dumps(reply.blocks))), blocks.from_user(results or [blocks.text("Go on.")])


def sse(*events, headers=None):
    """A stream. A text is sent as it is, and an event that has a type is sent under that name."""
    frames = []
    for event in events:
        if isinstance(event, str):
            frames.append(f"{event}\n\n")
        elif "type" in event:
            frames.append(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n")
        else:
            frames.append(f"data: {json.dumps(event)}\n\n")
    return httpx2.Response(200, text="".join(frames), headers={"content-type": "text/event-stream", **(headers or {})})


def whole_reply(api, input_tokens=10):
    """The answer of a server that does not stream."""
    usage = {"input_tokens": input_tokens, "output_tokens": 1}
    message = {"type": "message", "content": [{"type": "output_text", "text": "Done."}]}
    bodies = {
        "messages": {"type": "message", "content": [{"type": "text", "text": "Done."}], "stop_reason": "end_turn"},
        "responses": {"status": "completed", "output": [message]},
        "chat": {"choices": [{"message": {"content": "Done."}, "finish_reason": "stop"}]},
    }
    return httpx2.Response(200, json={**bodies[api], "usage": usage})


async def exchange(to, asked=None, answer=None):
    """Returns the reply, and the HTTP request that was made."""
    sent = []

    def serve(made):
        sent.append(made)
        return answer or whole_reply(to.api)

    client = connect(to, http_client=httpx2.AsyncClient(transport=httpx2.MockTransport(serve)))
    try:
        reply = await client.call(asked or request())
    finally:
        await client.close()
    [made] = sent
    return reply, made


async def body_of(to, asked):
    _, made = await exchange(to, asked)
    return json.loads(made.content)


def png():
    data = io.BytesIO()
    Image.new("RGB", (2, 2)).save(data, "PNG")
    return data.getvalue()


def pdf(*pages):
    def dictionary(**entries):
        return DictionaryObject({NameObject(f"/{name}"): value for name, value in entries.items()})

    writer = PdfWriter()
    font = dictionary(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for words in pages:
        page = writer.add_blank_page(200, 200)
        content = DecodedStreamObject()
        content.set_data(f"BT /F 12 Tf 10 100 Td ({words}) Tj ET".encode())
        page[NameObject("/Resources")] = dictionary(Font=dictionary(F=font))
        page.replace_contents(content.flate_encode())
    data = io.BytesIO()
    writer.write(data)
    return data.getvalue()
