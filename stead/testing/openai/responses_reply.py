"""A reply as the Responses API sends it: one response, or the events of a stream."""

import secrets
import time
from collections.abc import Iterator

from stead.testing.errors import Json
from stead.testing.openai.cache import prompt_details, prompt_tokens
from stead.testing.openai.errors import error_of
from stead.testing.openai.seals import seal
from stead.testing.output import REFUSAL, Output, Piece
from stead.testing.tokens import split_into_deltas
from stead.testing.turns import Call, Fault, Thinking
from stead.testing.wire import Draft, Frame

_COMPLETE = ("end_turn", "stop_sequence", "tool_use", "pause_turn")
_INCOMPLETE = {"max_tokens": "max_output_tokens", "refusal": "content_filter"}


def compose(output: Output, body: Json, usage: Json, account: str) -> Draft:
    items = [_item(piece, output, account) for piece in output.pieces]
    ending: Json = {"status": "completed"}
    if output.stop_reason == "refusal" and not items:
        items = [_message({"type": "refusal", "refusal": REFUSAL}, "final_answer")]
    elif output.stop_reason not in _COMPLETE:
        reason = _INCOMPLETE.get(output.stop_reason, output.stop_reason)
        ending = {"status": "incomplete", "incomplete_details": {"reason": reason}}
        if items and "status" in items[-1]:
            items[-1]["status"] = "incomplete"
    opening = _opening(body)
    response = {**opening, **ending, "output": items, "usage": _usage(usage, output)}

    def frames() -> list[Frame]:
        return [
            Frame.named({**event, "sequence_number": number}, is_delta=event["type"].endswith(".delta"))
            for number, event in enumerate(_events(opening, response))
        ]

    def error_frames(fault: Fault, request_id: str) -> list[Frame]:
        error = error_of(fault)
        failure = {"code": error["code"] or "invalid_prompt", "message": error["message"]}
        failed = {**opening, "status": "failed", "error": failure}
        return [Frame.named({"type": "response.failed", "response": failed, "sequence_number": len(frames())})]

    return Draft(response, usage, frames, Frame(b": keep-alive\n\n"), error_frames)


def _opening(body: Json) -> Json:
    return {
        "id": f"resp_{secrets.token_hex(24)}",
        "object": "response",
        "created_at": int(time.time()),
        "model": body["model"],
        "status": "in_progress",
        "error": None,
        "incomplete_details": None,
        "output": [],
        "parallel_tool_calls": body.get("parallel_tool_calls") is not False,
        "tool_choice": body.get("tool_choice") or "auto",
        "tools": body.get("tools") or [],
        "usage": None,
    }


def _usage(usage: Json, output: Output) -> Json:
    return {
        "input_tokens": prompt_tokens(usage),
        "input_tokens_details": prompt_details(usage),
        "output_tokens": output.tokens,
        "output_tokens_details": {"reasoning_tokens": output.thinking_tokens},
        "total_tokens": prompt_tokens(usage) + output.tokens,
    }


def _item(piece: Piece, output: Output, account: str) -> Json:
    match piece.part:
        case Thinking():
            return _reasoning(piece.text, account)
        case Call(name=name):
            return {
                "id": f"fc_{secrets.token_hex(24)}",
                "type": "function_call",
                "status": "completed",
                "call_id": f"call_{secrets.token_hex(12)}",
                "name": name,
                "arguments": piece.text,
            }
        case _:
            phase = "commentary" if output.stop_reason in ("tool_use", "pause_turn") else "final_answer"
            return _message({"type": "output_text", "text": piece.text, "annotations": [], "logprobs": []}, phase)


def _reasoning(thought: str, account: str) -> Json:
    item: Json = {"id": f"rs_{secrets.token_hex(24)}", "type": "reasoning", "summary": []}
    if thought:
        item["summary"].append({"type": "summary_text", "text": thought})
    return {**item, "encrypted_content": seal(item["id"], account)}


def _message(part: Json, phase: str) -> Json:
    return {
        "id": f"msg_{secrets.token_hex(24)}",
        "type": "message",
        "status": "completed",
        "role": "assistant",
        "phase": phase,
        "content": [part],
    }


def _events(opening: Json, response: Json) -> Iterator[Json]:
    yield {"type": "response.created", "response": opening}
    yield {"type": "response.in_progress", "response": opening}
    for index, item in enumerate(response["output"]):
        yield {"type": "response.output_item.added", "output_index": index, "item": _unfinished(item)}
        for event in _item_events(item):
            yield {**event, "item_id": item["id"], "output_index": index}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{response['status']}", "response": response}


def _unfinished(item: Json) -> Json:
    # The API starts a reasoning item with encrypted content that is not yet whole.
    blanks = {"status": "in_progress", "arguments": "", "content": [], "summary": [], "encrypted_content": "unfinished"}
    return {key: blanks.get(key, value) for key, value in item.items()}


def _item_events(item: Json) -> Iterator[Json]:
    if item["type"] == "function_call":
        yield from _text_events("function_call_arguments", "arguments", item["arguments"], {})
    for part in item.get("summary", ()):
        place = {"summary_index": 0}
        yield {"type": "response.reasoning_summary_part.added", **place, "part": {**part, "text": ""}}
        yield from _text_events("reasoning_summary_text", "text", part["text"], place)
        yield {"type": "response.reasoning_summary_part.done", **place, "part": part}
    for part in item.get("content", ()):
        place = {"content_index": 0}
        key = "refusal" if part["type"] == "refusal" else "text"
        yield {"type": "response.content_part.added", **place, "part": {**part, key: ""}}
        yield from _text_events(part["type"], key, part[key], {**place, "logprobs": []})
        yield {"type": "response.content_part.done", **place, "part": part}


def _text_events(name: str, key: str, text: str, fields: Json) -> Iterator[Json]:
    for delta in split_into_deltas(text):
        yield {"type": f"response.{name}.delta", **fields, "delta": delta}
    yield {"type": f"response.{name}.done", **fields, key: text}
