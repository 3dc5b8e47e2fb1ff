"""A Reply as the API would send it: one message, or the events of a stream."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass

from pydantic_core import from_json

from stead.testing.blocks import BYTES_PER_TOKEN, count_tokens, serialize
from stead.testing.errors import Json
from stead.testing.signatures import Signer
from stead.testing.turns import Call, Reply

NO_TOOLS = "I cannot use tools now, so this is my final answer."

_DELTAS_PER_BLOCK = 8
_DELTAS = {
    "text": ("text_delta", "text"),
    "thinking": ("thinking_delta", "thinking"),
    "tool_use": ("input_json_delta", "partial_json"),
}


@dataclass
class Draft:
    """`sources` holds, for each block of the message, the text or JSON that its deltas spell out."""

    message: Json
    sources: list[str]

    def events(self) -> Iterator[Json]:
        message = self.message
        ending = {key: message[key] for key in ("stop_reason", "stop_sequence", "stop_details")}
        opening = {**message, **dict.fromkeys(ending), "content": [], "usage": {**message["usage"], "output_tokens": 1}}
        yield {"type": "message_start", "message": opening}
        for index, (block, source) in enumerate(zip(message["content"], self.sources, strict=True)):
            blanks: Json = {"text": "", "thinking": "", "signature": "", "input": {}}
            empty = {key: blanks.get(key, value) for key, value in block.items()}
            yield {"type": "content_block_start", "index": index, "content_block": empty}
            for delta in _deltas(block, source):
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        usage = {key: count for key, count in message["usage"].items() if key != "cache_creation"}
        yield {"type": "message_delta", "delta": ending, "usage": usage}
        yield {"type": "message_stop"}


def _deltas(block: Json, source: str) -> Iterator[Json]:
    size = max(BYTES_PER_TOKEN, -(-len(source) // _DELTAS_PER_BLOCK))
    for start in range(0, len(source), size):
        kind, key = _DELTAS[block["type"]]
        yield {"type": kind, key: source[start : start + size]}
    if block["type"] == "thinking":
        yield {"type": "signature_delta", "signature": block["signature"]}


def filler(deltas: int) -> Reply:
    """A reply that has more to say after that many deltas."""
    return Reply(*["Let me look into that and see what I can find. "] * (deltas // _DELTAS_PER_BLOCK + 1))


def compose(reply: Reply, body: Json, usage: Json, signer: Signer) -> Draft:
    """Build the message for a reply, as the request's `tool_choice` and `max_tokens` allow."""
    parts = reply.parts
    stop_reason = reply.stop_reason
    if parts and (body.get("tool_choice") or {}).get("type") == "none":
        parts = tuple(part for part in parts if isinstance(part, str)) or (NO_TOOLS,)
        if stop_reason == "tool_use":
            stop_reason = None
    if not stop_reason:
        has_calls = any(isinstance(part, Call) for part in parts)
        stop_reason = "tool_use" if has_calls else "end_turn"

    sources = [(reply.thinking or "").encode()]
    sources += [_source(part) for part in parts]
    whole = b"".join(sources)
    tokens = reply.output_tokens
    if tokens is None:
        tokens = max(count_tokens(whole), 1)
    bytes_left = len(whole)
    if tokens > body["max_tokens"]:
        bytes_left = bytes_left * body["max_tokens"] // tokens
        tokens = body["max_tokens"]
        stop_reason = "max_tokens"
    kept = []
    for source in sources:
        kept.append(source[: max(bytes_left, 0)].decode(errors="ignore"))
        bytes_left -= len(source)

    blocks: list[tuple[Json, str]] = []
    if reply.thinking is not None:
        blocks.append(({"type": "thinking", "thinking": kept[0], "signature": signer.sign(kept[0])}, kept[0]))
    if reply.redacted_thinking:
        blocks.append(({"type": "redacted_thinking", "data": signer.sign("")}, ""))
    blocks += [(_block(part, text), text) for part, text in zip(parts, kept[1:], strict=True) if text]
    refusal = {"type": "refusal", "category": None, "explanation": "The script refuses this request."}
    message = {
        "id": f"msg_{secrets.token_hex(12)}",
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "content": [block for block, _ in blocks],
        "stop_reason": stop_reason,
        "stop_sequence": None,
        "stop_details": refusal if stop_reason == "refusal" else None,
        "usage": {**usage, "output_tokens": tokens},
    }
    if signer.dropped:
        dropped = {"type": "thinking_dropped", "reason": "prefix_binding_mismatch"}
        message["input_transformations"] = [{**dropped, "path": path} for path in signer.dropped]
    return Draft(message, [source for _, source in blocks])


def _source(part: str | Call) -> bytes:
    if isinstance(part, str):
        return part.encode()
    return serialize(part.arguments)


def _block(part: str | Call, source: str) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": source}
    return {
        "type": "tool_use",
        "id": f"toolu_{secrets.token_hex(12)}",
        "name": part.name,
        "input": from_json(source, allow_partial=True),
        "caller": {"type": "direct"},
    }
