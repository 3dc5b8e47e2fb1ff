"""Builds a reply from the events of a Messages API stream."""

from typing import Any, Literal, cast

from stead.core.budget import Usage
from stead.core.messages import Block, ToolUseBlock
from stead.model.protocol import OnDelta, Reply, Stop
from stead.model.wire import calls

_STOPS = {
    "end_turn": Stop.FINISHED,
    "stop_sequence": Stop.FINISHED,
    "tool_use": Stop.FINISHED,
    "pause_turn": Stop.PAUSED,
    "compaction": Stop.COMPACTED,
    "max_tokens": Stop.OUT_OF_TOKENS,
    "model_context_window_exceeded": Stop.OUT_OF_CONTEXT,
    "refusal": Stop.REFUSED,
}
_USAGE = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cache_read_tokens": "cache_read_input_tokens",
    "cache_write_tokens": "cache_creation_input_tokens",
}


class MessagesReplyBuilder:
    """Stands in for the SDK's accumulator, which would guess at the arguments of a truncated call."""

    def __init__(self, on_delta: OnDelta | None) -> None:
        self._on_delta = on_delta
        self.begun = False
        self.has_output = False
        self.complete = False
        self._stop_reason: str | None
        self._stop_details: dict[str, Any]
        self._last_stopped: int
        self._start_afresh({})

    def take(self, event: dict[str, Any]) -> None:
        """Add an event. Raises `ValueError` for one that shows parts of two replies to be mixed."""
        if self.complete:
            return
        self.begun |= event["type"] != "ping"
        self.has_output |= event["type"] not in ("ping", "message_start")
        match event["type"]:
            case "message_start":
                # A proxy that retries in mid-stream sends a second reply. Nothing of the abandoned one is kept.
                self._start_afresh(event["message"])
            case "content_block_start":
                self._start_block(event["index"], event["content_block"])
            case "content_block_delta":
                self._extend_block(event["index"], event["delta"])
            case "content_block_stop":
                self._unfinished_calls.discard(event["index"])
                self._last_stopped = max(self._last_stopped, event["index"])
            case "message_delta":
                if any(index < self._last_stopped for index in self._unfinished_calls):
                    raise ValueError("a call was left unfinished, and the reply went on")
                self._stop_reason = event["delta"].get("stop_reason")
                self._stop_details = event["delta"].get("stop_details") or {}
                self._count(event.get("usage"))
            case "message_stop":
                self.complete = self._stop_reason is not None

    def finish(self) -> Reply | None:
        if self._stop_reason is None:
            return None
        reply = Reply(
            stop=_STOPS.get(self._stop_reason, Stop.UNUSABLE),
            stop_reason=self._stop_reason,
            refusal=self._stop_details.get("explanation") or self._stop_details.get("category"),
            usage=self._usage,
            model=self._message.get("model"),
            id=self._message.get("id"),
            hour_cache_tokens=min(self._hour_cache_tokens, self._usage.cache_write_tokens),
        )
        thoughts = [index for index, block in self._blocks.items() if "thinking" in block["type"]]
        among_thoughts = range(min(thoughts, default=0), max(thoughts, default=0))
        ids: set[str] = set()
        for index, block in sorted(self._blocks.items()):
            if "input" in block or index in self._arguments:
                calls.add_call(reply, cast(ToolUseBlock, block), "".join(self._arguments.get(index, ())), ids)
            elif block["type"] != "text" or block["text"].strip():
                reply.blocks.append(cast(Block, block))
            elif index in among_thoughts:
                # Without it the thinking counts as modified. The API refuses an empty text, and takes a space for it.
                reply.blocks.append({"type": "text", "text": block["text"] or " "})
        return reply

    def _start_afresh(self, message: dict[str, Any]) -> None:
        self._message = message
        self._stop_reason = None
        self._stop_details = {}
        self._usage = Usage()
        self._hour_cache_tokens = 0
        self._blocks: dict[int, dict[str, Any]] = {}
        self._arguments: dict[int, list[str]] = {}
        self._unfinished_calls: set[int] = set()
        self._last_stopped = -1
        self._count(message.get("usage"))

    def _start_block(self, index: int, block: dict[str, Any]) -> None:
        if index in self._blocks:
            raise ValueError("a block began twice")
        self._blocks[index] = {name: value for name, value in block.items() if value is not None}
        if block["type"] == "tool_use":
            self._unfinished_calls.add(index)

    def _extend_block(self, index: int, delta: dict[str, Any]) -> None:
        block = self._blocks[index]
        match delta["type"]:
            case "input_json_delta":
                self._arguments.setdefault(index, []).append(delta["partial_json"])
            case "citations_delta":
                block.setdefault("citations", []).append(delta["citation"])
            case "signature_delta":
                block["signature"] = block.get("signature", "") + delta["signature"]
            case "text_delta":
                self._add_words(block, "text", delta["text"])
            case "thinking_delta":
                self._add_words(block, "thinking", delta["thinking"])

    def _add_words(self, block: dict[str, Any], kind: Literal["text", "thinking"], words: str) -> None:
        if self._on_delta and words:
            follows_another_block = not block.get(kind) and any(other.get(kind) for other in self._blocks.values())
            self._on_delta(kind, f"\n{words}" if follows_another_block else words)
        block[kind] = block.get(kind, "") + words

    def _count(self, usage: dict[str, Any] | None) -> None:
        for ours, theirs in _USAGE.items():
            if usage and usage.get(theirs) is not None:
                setattr(self._usage, ours, usage[theirs])
        if usage and usage.get("cache_creation"):
            self._hour_cache_tokens = usage["cache_creation"].get("ephemeral_1h_input_tokens") or 0
