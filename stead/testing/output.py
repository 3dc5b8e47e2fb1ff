"""What the model gets to say of a Reply, before a wire format spells it."""

from dataclasses import dataclass

from stead.testing.tokens import DELTAS_PER_BLOCK, count_tokens, serialize
from stead.testing.turns import Call, Reply, Thinking

NO_TOOLS = "I cannot use tools now, so this is my final answer."
REFUSAL = "The script refuses this request."


@dataclass(frozen=True)
class Piece:
    part: str | Call | Thinking
    text: str
    """The text, thought or JSON of the part, as far as the limit on output let it get."""


@dataclass(frozen=True)
class Output:
    pieces: list[Piece]
    stop_reason: str
    tokens: int

    @property
    def thoughts(self) -> list[str]:
        return [piece.text for piece in self.pieces if isinstance(piece.part, Thinking)]

    @property
    def thinking_tokens(self) -> int:
        return min(count_tokens("".join(self.thoughts).encode()), self.tokens)


def filler(deltas: int) -> Reply:
    """A reply that has more to say after that many deltas."""
    return Reply(*["Let me look into that and see what I can find. "] * (deltas // DELTAS_PER_BLOCK + 1))


def generate(reply: Reply, *, may_call: bool, max_tokens: int) -> Output:
    """Fit a reply to the request's `tool_choice` and its limit on output."""
    parts, stop_reason = _allowed(reply, may_call)
    sources = [_source(part) for part in parts]
    whole = b"".join(sources)
    tokens = reply.output_tokens
    if tokens is None:
        tokens = max(count_tokens(whole), 1)
    bytes_left = len(whole)
    if tokens > max_tokens:
        bytes_left = bytes_left * max_tokens // tokens
        tokens = max_tokens
        stop_reason = "max_tokens"
    pieces = []
    for part, source in zip(parts, sources, strict=True):
        text = source[: max(bytes_left, 0)].decode(errors="ignore")
        bytes_left -= len(source)
        if text or not source or isinstance(part, Thinking):
            pieces.append(Piece(part, text))
    return Output(pieces, stop_reason, tokens)


def _allowed(reply: Reply, may_call: bool) -> tuple[list[str | Call | Thinking], str]:
    parts = list(reply.parts)
    stop_reason = reply.stop_reason
    if parts and not may_call:
        parts = [part for part in parts if not isinstance(part, Call)]
        if not any(isinstance(part, str) and part.strip() for part in parts):
            parts.append(NO_TOOLS)
        if stop_reason == "tool_use":
            stop_reason = None
    if not stop_reason:
        has_calls = any(isinstance(part, Call) for part in parts)
        stop_reason = "tool_use" if has_calls else "end_turn"
    if reply.redacted_thinking:
        parts.insert(0, Thinking("", redacted=True))
    if reply.thinking is not None:
        parts.insert(0, Thinking(reply.thinking))
    return parts, stop_reason


def _source(part: str | Call | Thinking) -> bytes:
    if isinstance(part, Call):
        return serialize(part.arguments)
    if isinstance(part, Thinking):
        return part.text.encode()
    return part.encode()
