"""A reply as the Messages API sends it: one message, or the events of a stream."""

import secrets
from collections.abc import Iterator

from pydantic_core import from_json

from stead.testing.errors import Json, error_body
from stead.testing.messages.signatures import Signer
from stead.testing.output import REFUSAL, Output, Piece
from stead.testing.tokens import split_into_deltas
from stead.testing.turns import Call, Fault, Thinking
from stead.testing.wire import Draft, Frame

_DELTAS = {
    "text": ("text_delta", "text"),
    "thinking": ("thinking_delta", "thinking"),
    "tool_use": ("input_json_delta", "partial_json"),
}


def compose(output: Output, model: str, input_usage: Json, signer: Signer) -> Draft:
    usage = {**input_usage, "output_tokens": output.tokens}
    refusal = {"type": "refusal", "category": None, "explanation": REFUSAL}
    message: Json = {
        "id": f"msg_{secrets.token_hex(12)}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": signer.sign([_block(piece) for piece in output.pieces]),
        "stop_reason": output.stop_reason,
        "stop_sequence": None,
        "stop_details": refusal if output.stop_reason == "refusal" else None,
        "usage": usage,
    }
    if signer.dropped:
        dropped = {"type": "thinking_dropped", "reason": "prefix_binding_mismatch"}
        message["input_transformations"] = [{**dropped, "path": path} for path in signer.dropped]

    def frames() -> list[Frame]:
        events = _events(message, output.pieces)
        return [Frame.named(event, is_delta=event["type"] == "content_block_delta") for event in events]

    return Draft(message, usage, frames, Frame.named({"type": "ping"}), _error_frames)


def _block(piece: Piece) -> Json:
    match piece.part:
        case Thinking(redacted=True):
            return {"type": "redacted_thinking"}
        case Thinking():
            return {"type": "thinking", "thinking": piece.text}
        case Call(name=name):
            return {
                "type": "tool_use",
                "id": f"toolu_{secrets.token_hex(12)}",
                "name": name,
                "input": from_json(piece.text, allow_partial=True),
                "caller": {"type": "direct"},
            }
        case _:
            return {"type": "text", "text": piece.text}


def _events(message: Json, pieces: list[Piece]) -> Iterator[Json]:
    ending = {key: message[key] for key in ("stop_reason", "stop_sequence", "stop_details")}
    opening = {**message, **dict.fromkeys(ending), "content": [], "usage": {**message["usage"], "output_tokens": 1}}
    yield {"type": "message_start", "message": opening}
    for index, (block, piece) in enumerate(zip(message["content"], pieces, strict=True)):
        blanks: Json = {"text": "", "thinking": "", "signature": "", "input": {}}
        empty = {key: blanks.get(key, value) for key, value in block.items()}
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        for delta in _deltas(block, piece.text):
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    usage = {key: count for key, count in message["usage"].items() if key != "cache_creation"}
    yield {"type": "message_delta", "delta": ending, "usage": usage}
    yield {"type": "message_stop"}


def _deltas(block: Json, source: str) -> Iterator[Json]:
    for text in split_into_deltas(source):
        kind, key = _DELTAS[block["type"]]
        yield {"type": kind, key: text}
    if block["type"] == "thinking":
        yield {"type": "signature_delta", "signature": block["signature"]}


def _error_frames(fault: Fault, request_id: str) -> list[Frame]:
    return [Frame.named(error_body(fault.status, fault.message, request_id))]
