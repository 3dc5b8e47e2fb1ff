"""A reply as the Chat Completions API sends it: one completion, or the chunks of a stream."""

import secrets
import time
from collections.abc import Iterator

from stead.testing.errors import Json
from stead.testing.openai.cache import prompt_details, prompt_tokens
from stead.testing.openai.errors import error_of
from stead.testing.openai.seals import seal
from stead.testing.openai.traits import Traits
from stead.testing.output import REFUSAL, Output
from stead.testing.tokens import split_into_deltas
from stead.testing.turns import Call, Fault
from stead.testing.wire import Draft, Frame

_FINISH_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "pause_turn": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "refusal": "content_filter",
}


def compose(output: Output, body: Json, usage: Json, account: str) -> Draft:
    traits = Traits(body["model"])
    message = _message(output, traits, account)
    finish_reason = _FINISH_REASONS.get(output.stop_reason, output.stop_reason)
    if output.stop_reason == "refusal" and not output.pieces:
        message["refusal"] = REFUSAL
        finish_reason = "stop"
    head = {"id": f"chatcmpl-{secrets.token_hex(14)}", "created": int(time.time()), "model": body["model"]}
    reported = _usage(usage, output, traits)
    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    completion = {**head, "object": "chat.completion", "choices": [choice], "usage": reported}

    def chunk(delta: Json, finish: str | None = None) -> Json:
        choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
        return {**head, "object": "chat.completion.chunk", "choices": choices, "usage": None}

    def frames() -> list[Frame]:
        found = [Frame.unnamed(chunk({"role": "assistant", "content": None}))]
        found += [Frame.unnamed(chunk(delta), is_delta=has_text) for delta, has_text in _deltas(message, output)]
        found.append(Frame.unnamed(chunk({}, finish_reason)))
        if (body.get("stream_options") or {}).get("include_usage"):
            found.append(Frame.unnamed({**chunk({}), "choices": [], "usage": reported}))
        return [*found, Frame(b"data: [DONE]\n\n")]

    return Draft(completion, usage, frames, Frame(b": keep-alive\n\n"), _error_frames)


def _message(output: Output, traits: Traits, account: str) -> Json:
    message: Json = {"role": "assistant", "content": "".join(_texts(output)) or None, "refusal": None}
    if any(output.thoughts):
        message["reasoning_content"] = "".join(output.thoughts)
    calls: list[Json] = []
    for piece in output.pieces:
        if isinstance(piece.part, Call):
            function = {"name": piece.part.name, "arguments": piece.text}
            calls.append({"id": f"call_{secrets.token_hex(12)}", "type": "function", "function": function})
    if calls:
        message["tool_calls"] = calls
    if calls and traits.is_gemini:
        calls[0]["extra_content"] = {"google": {"thought_signature": seal("thought", account)}}
    return message


def _texts(output: Output) -> list[str]:
    return [piece.text for piece in output.pieces if isinstance(piece.part, str)]


def _usage(usage: Json, output: Output, traits: Traits) -> Json:
    reported = {
        "prompt_tokens": prompt_tokens(usage),
        "prompt_tokens_details": prompt_details(usage),
        "total_tokens": prompt_tokens(usage) + output.tokens,
    }
    if traits.is_gemini:
        # Gemini's thinking shows only in the total.
        return {**reported, "completion_tokens": output.tokens - output.thinking_tokens}
    details = {"reasoning_tokens": output.thinking_tokens}
    return {**reported, "completion_tokens": output.tokens, "completion_tokens_details": details}


def _deltas(message: Json, output: Output) -> Iterator[tuple[Json, bool]]:
    """Each delta, and whether it carries a piece of text, of thought or of arguments."""
    sources = {"reasoning_content": output.thoughts, "content": _texts(output), "refusal": [message["refusal"] or ""]}
    for key, texts in sources.items():
        for text in texts:
            for delta in split_into_deltas(text):
                yield {key: delta}, True
    for index, call in enumerate(message.get("tool_calls", ())):
        yield {"tool_calls": [{**call, "index": index, "function": {**call["function"], "arguments": ""}}]}, False
        for delta in split_into_deltas(call["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": delta}}]}, True


def _error_frames(fault: Fault, request_id: str) -> list[Frame]:
    return [Frame.unnamed({"error": error_of(fault)})]
