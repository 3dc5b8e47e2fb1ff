"""Replays recorded traffic through Stead's clients and through the providers' SDKs, and compares what they read.

    python benchmarks/model_traffic.py PATH

PATH holds messages.jsonl.gz, responses.jsonl.gz and chat_completions.jsonl.gz; results/models.md gives their origin.
Nothing leaves the process. The exit status is 1 if a reply is read worse than by the SDK, or an error is missorted.
"""

import asyncio
import gzip
import json
import re
import sys
import warnings
from collections import Counter
from pathlib import Path

import anthropic
import httpx2
import openai

from stead.core import blocks
from stead.core.budget import Tariff
from stead.model.connecting import connect
from stead.model.endpoint import Endpoint
from stead.model.prompt import Prompt
from stead.model.protocol import ModelFailure, ModelRequest, Stop

FILES = {"messages": "messages", "responses": "responses", "chat": "chat_completions"}
URL = "http://recorded.invalid"
PIECE = 7
"""How many characters each delta has, in a stream that is made from a whole reply."""

LABELS = {
    "access": "model_name_suggestion|auth_error|invalid_api_keys|specific_api_keys|test_tool_regular_error",
    "rate limit": "test_openrouter_errors_raised|azure.*context_length_exceeded",
    "overflow": "context_length_exceeded",
    "invalid": "audio-openai",
    "signature": "thinking_with_modified_history",
    "permanent": "xhigh_unsupported|interleaved_function|model_http_error|o1_mini_system_role|model_not_supported",
    "unusable reply": "tool_use_failed",
    "out of tokens": "test_openrouter_stream_error",
}
"""What each recorded error means, by its recording's name. A model wrote these labels after reading each error."""

SDK_STOPS = {
    "max_tokens": Stop.OUT_OF_TOKENS,
    "length": Stop.OUT_OF_TOKENS,
    "incomplete": Stop.OUT_OF_TOKENS,
    "refusal": Stop.REFUSED,
    "pause_turn": Stop.PAUSED,
}


def events_in(response):
    if not isinstance(response, str):
        return [response]
    return [json.loads(line[5:]) for line in response.split("\n") if re.match(r"data: ?\{", line)]


def is_error(exchange):
    return exchange["status"] != 200 or any(event.get("error") for event in events_in(exchange["response"]))


def why_left_out(exchange):
    request = exchange["request"]
    if exchange["host"].startswith("demo-endpoints"):
        return "not a model's answer"
    hosted = any(tool.get("type") not in (None, "function", "custom") for tool in request.get("tools") or ())
    searches = "web_search_options" in request or request["model"].startswith("compound")
    if hosted or searches or request.get("mcp_servers"):
        return "tools that the server runs"
    if request.get("background"):
        return "background mode"
    if request.get("context_management"):
        return "compaction on the server"
    return None


# A whole reply as a stream.


def pieces(text):
    return [text[start : start + PIECE] for start in range(0, len(text), PIECE)]


def messages_events(whole):
    yield {"type": "message_start", "message": {**whole, "content": [], "stop_reason": None}}
    for index, block in enumerate(whole["content"]):
        start = dict(block)
        deltas = []
        for kind in ("text", "thinking", "signature"):
            if kind in block:
                start[kind] = ""
                deltas += [{"type": f"{kind}_delta", kind: piece} for piece in pieces(block[kind])]
        if "input" in block:
            start["input"] = {}
            deltas += [{"type": "input_json_delta", "partial_json": p} for p in pieces(json.dumps(block["input"]))]
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_reason": whole["stop_reason"]}, "usage": whole["usage"]}
    yield {"type": "message_stop"}


def responses_events(whole):
    yield {"type": "response.created", "response": {**whole, "output": [], "status": "in_progress"}}
    for index, item in enumerate(whole["output"]):
        yield {"type": "response.output_item.added", "output_index": index, "item": item}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": "response.completed", "response": whole}


def chat_events(whole):
    choice = whole["choices"][0]
    rest = dict(choice["message"])
    deltas = []
    for name in ("reasoning", "reasoning_content", "content"):
        if isinstance(rest.get(name), str):
            deltas += [{name: piece} for piece in pieces(rest.pop(name))]
    for index, call in enumerate(rest.pop("tool_calls", None) or ()):
        deltas.append({"tool_calls": [{**call, "index": index, "function": {"name": call["function"]["name"]}}]})
        for piece in pieces(call["function"].get("arguments") or ""):
            deltas.append({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    head = {"id": whole["id"], "model": whole["model"]}
    yield from ({**head, "choices": [{"index": 0, "delta": delta}]} for delta in [*deltas, rest])
    yield {**head, "choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    yield {**head, "choices": [], "usage": whole.get("usage")}


def as_stream(api, whole):
    if api == "chat":
        return "".join(f"data: {json.dumps(event)}\n\n" for event in chat_events(whole)) + "data: [DONE]\n\n"
    events = messages_events(whole) if api == "messages" else responses_events(whole)
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


def serving(status, body):
    def answer(request):
        if isinstance(body, str):
            kind = "text/event-stream" if status == 200 else "application/json"
            return httpx2.Response(status, text=body, headers={"content-type": kind})
        return httpx2.Response(status, json=body)

    return httpx2.AsyncClient(transport=httpx2.MockTransport(answer))


# What Stead reads.


async def ask_stead(api, exchange, body):
    endpoint = Endpoint(api=api, provider="anthropic" if api == "messages" else "openai", base_url=URL)
    name = exchange["request"]["model"]
    prompt = Prompt(model=name, system="", tools=[], versions={}, tariff=Tariff.flat(None), context_tokens=0)
    messages = [blocks.from_user([blocks.text("Go on.")])]
    client = connect(endpoint, http_client=serving(exchange["status"], body))
    try:
        return await client.call(ModelRequest(purpose="step", prompt=prompt, messages=messages, max_tokens=100_000))
    finally:
        await client.close()


def stead_reading(reply):
    natives = [block["native"]["fields"] for block in reply.blocks if "native" in block]
    sealed = [block.get("signature") or block.get("data") for block in reply.blocks]
    for fields in natives:
        sealed += [fields.get("encrypted_content"), fields.get("phase"), fields.get("extra_content")]
        sealed += [part.get("signature") or part.get("data") for part in fields.get("reasoning_details", ())]
    return reading(
        text="".join(blocks.texts(reply.blocks)),
        thinking=reply.thinking,
        sealed=sealed,
        calls=[(call["id"], call["name"], call["input"]) for call in reply.calls],
        stop=reply.stop,
        prompt=reply.usage.prompt_tokens,
        cached=reply.usage.cache_read_tokens,
        written=reply.usage.cache_write_tokens,
        output=reply.usage.output_tokens,
    )


def reading(*, text, thinking, sealed, **rest):
    """What is compared. `sealed` is what must go back to the server: signatures, encrypted reasoning and phases."""
    sealed = sorted(json.dumps(each, sort_keys=True) for each in sealed if each)
    return {"text": text.strip(), "thinking": thinking.replace("\n", "").strip(), "sealed": sealed, **rest}


# What the SDKs read, from the recording as it is.


async def sdk_messages(http, streamed):
    messages = anthropic.AsyncAnthropic(api_key="none", base_url=URL, http_client=http).messages
    if streamed:
        async with messages.stream(model="any", messages=[], max_tokens=1) as stream:
            whole = (await stream.get_final_message()).to_dict()
    else:
        whole = (await messages.create(model="any", messages=[], max_tokens=1)).to_dict()
    content = whole["content"]
    usage = whole["usage"]
    cached = usage.get("cache_read_input_tokens") or 0
    written = usage.get("cache_creation_input_tokens") or 0
    return whole, reading(
        text="".join(block.get("text", "") for block in content),
        thinking="".join(block.get("thinking", "") for block in content),
        sealed=[block.get("signature") or block.get("data") for block in content],
        calls=[(block["id"], block["name"], block["input"]) for block in content if block["type"] == "tool_use"],
        stop=SDK_STOPS.get(whole["stop_reason"], Stop.FINISHED),
        prompt=usage["input_tokens"] + cached + written,
        cached=cached,
        written=written,
        output=usage["output_tokens"],
    )


async def sdk_responses(http, streamed):
    responses = openai.AsyncOpenAI(api_key="none", base_url=URL, http_client=http).responses
    if streamed:
        events = [event async for event in await responses.create(model="any", input="", stream=True)]
        response = events[-1].response
        items = [event.item.to_dict() for event in events if event.type == "response.output_item.done"]
    else:
        response = await responses.create(model="any", input="")
        items = response.to_dict()["output"]
    whole = response.to_dict()
    details = whole["usage"].get("input_tokens_details") or {}
    thoughts = [item.get("summary") or item.get("content") or [] for item in items if item["type"] == "reasoning"]
    asked = [item for item in whole["output"] if item["type"] == "function_call"]
    return whole, reading(
        text=response.output_text,
        thinking="".join(part["text"] for parts in thoughts for part in parts),
        sealed=[item.get("encrypted_content") or item.get("phase") for item in items],
        calls=[(item["call_id"], item["name"], json.loads(item["arguments"] or "{}")) for item in asked],
        stop=SDK_STOPS.get(whole["status"], Stop.FINISHED),
        prompt=whole["usage"]["input_tokens"],
        cached=details.get("cached_tokens") or 0,
        written=details.get("cache_write_tokens") or 0,
        output=whole["usage"]["output_tokens"],
    )


async def sdk_chat(http, streamed):
    completions = openai.AsyncOpenAI(api_key="none", base_url=URL, http_client=http).chat.completions
    if streamed:
        async with completions.stream(model="any", messages=[]) as stream:
            await stream.until_done()
            whole = stream.current_completion_snapshot.to_dict()
    else:
        whole = (await completions.create(model="any", messages=[])).to_dict()
    choice = whole["choices"][0]
    message = choice["message"]
    usage = whole.get("usage") or {}
    details = usage.get("prompt_tokens_details") or {}
    thoughts = message.get("reasoning_details") or ()
    thinking = message.get("reasoning_content") or message.get("reasoning") or ""
    text = message.get("content") or ""
    if isinstance(text, list):
        thinking = "".join(inner["text"] for part in text for inner in part.get("thinking", ()))
        text = "".join(part.get("text", "") for part in text)
    return whole, reading(
        text=text,
        thinking=thinking or "".join(part.get("text") or part.get("summary") or "" for part in thoughts),
        sealed=[message.get("extra_content"), *(part.get("signature") or part.get("data") for part in thoughts)],
        calls=[
            (call["id"], call["function"]["name"], json.loads(call["function"].get("arguments") or "{}"))
            for call in message.get("tool_calls") or ()
        ],
        stop=SDK_STOPS.get(choice.get("finish_reason"), Stop.FINISHED),
        prompt=usage.get("prompt_tokens", 0),
        cached=details.get("cached_tokens") or 0,
        written=details.get("cache_write_tokens") or 0,
        output=usage.get("completion_tokens", 0),
    )


SDKS = {"messages": sdk_messages, "responses": sdk_responses, "chat": sdk_chat}


# The comparison.


def improve(theirs, ours, whole, exchange):
    """Correct the SDK's reading where the recording shows it to fall short, and name each correction."""
    usage = whole.get("usage") or {}
    events = events_in(exchange["response"])
    if not usage and (usage := events[-1].get("x_groq", {}).get("usage", {})):
        theirs.update(prompt=usage["prompt_tokens"], output=usage["completion_tokens"])
        yield "usage found in the server's own field"
    if (unlisted := usage.get("total_tokens", 0) - theirs["prompt"]) > theirs["output"]:
        theirs["output"] = unlisted
        yield "thinking counted that only the total holds"
    if not theirs["prompt"] and ours["prompt"]:
        theirs.update(prompt=ours["prompt"], output=theirs["output"] or ours["output"])
        yield "usage estimated where none was reported"
    if (cached := usage.get("num_cached_tokens") or usage.get("cached_tokens") or 0) > theirs["cached"]:
        theirs["cached"] = cached
        yield "usage found in the server's own field"
    if theirs["cached"] > theirs["prompt"]:
        theirs["prompt"] += theirs["cached"]
        yield "cached tokens added to a prompt that left them out"
    if theirs["cached"] + theirs["written"] > theirs["prompt"]:
        theirs["cached"] = theirs["prompt"] - theirs["written"]
        yield "tokens reported as both written and read counted once"
    contents = [choice.get("delta", {}).get("content") for event in events for choice in event.get("choices", ())]
    if any(isinstance(content, list) for content in contents):
        parts = [part for each in contents for part in (each if isinstance(each, list) else [{"text": each or ""}])]
        thinking = "".join(inner["text"] for part in parts for inner in part.get("thinking", ()))
        text = "".join(part.get("text", "") for part in parts)
        sent = {"thinking": thinking.replace("\n", "").strip(), "text": text.strip()}
        if sent != {name: theirs[name] for name in sent}:
            theirs.update(sent)
            yield "words kept that the SDK loses"
    if tagged := re.fullmatch(r"<think>(.*?)(?:</think>(.*))?", theirs["text"], re.DOTALL):
        theirs.update(thinking=tagged[1].replace("\n", "").strip(), text=(tagged[2] or "").strip())
        yield "reasoning in tags kept out of the answer"
    if any(not call[0] for call in theirs["calls"]) and all(call[0] for call in ours["calls"]):
        theirs["calls"] = [(mine[0], *call[1:]) for mine, call in zip(ours["calls"], theirs["calls"], strict=True)]
        yield "an id given to a call that had none"


async def compare(api, exchange):
    recorded = exchange["response"]
    streamed = isinstance(recorded, str)
    try:
        ours = stead_reading(await ask_stead(api, exchange, recorded if streamed else as_stream(api, recorded)))
    except ModelFailure as failure:
        return f"WORSE: {failure}"
    async with serving(200, recorded) as http:
        whole, theirs = await SDKS[api](http, streamed)
    corrections = list(improve(theirs, ours, whole, exchange))
    if differences := {name: (ours[name], theirs[name]) for name in ours if ours[name] != theirs[name]}:
        return f"WORSE: {differences!s:.600}"
    if corrections:
        return f"better: {corrections[0]}"
    return "same"


async def sort_error(api, exchange):
    try:
        reply = await ask_stead(api, exchange, exchange["response"])
        ours = {Stop.UNUSABLE: "unusable reply", Stop.OUT_OF_TOKENS: "out of tokens"}.get(reply.stop, "a reply")
    except ModelFailure as failure:
        ours = "rate limit" if failure.rate_limited else failure.kind
    label = next((label for label, names in LABELS.items() if re.search(names, exchange["source"])), None)
    if ours != label:
        return f"WORSE: sorted as {ours}, and labelled {label}"
    return f"error sorted as {label}"


async def main(folder):
    warnings.simplefilter("ignore")  # The SDKs warn of each field that a server has bent.
    worse = 0
    for api, name in FILES.items():
        with gzip.open(folder / f"{name}.jsonl.gz", "rt") as lines:
            exchanges = [json.loads(line) for line in lines]
        print(f"{api}: {len(exchanges)} exchanges")
        counts = Counter()
        for exchange in exchanges:
            if is_error(exchange):
                outcome = await sort_error(api, exchange)
            elif why := why_left_out(exchange):
                outcome = f"left out: {why}"
            else:
                outcome = await compare(api, exchange)
                counts["(compared, recorded as a stream)"] += isinstance(exchange["response"], str)
            if outcome.startswith("WORSE"):
                print(f"  {exchange['source']}\n    {outcome}")
                outcome = "worse"
            counts[outcome] += 1
        for outcome, count in sorted(counts.items()):
            print(f"{count:6} {outcome}")
        worse += counts["worse"]
    return int(worse > 0)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sys.exit(asyncio.run(main(Path(sys.argv[1]))))
