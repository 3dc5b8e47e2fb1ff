"""Builds a reply from the chunks of a Chat Completions stream."""

from typing import Any

from stead.model.openai_api import common
from stead.model.openai_api.chat_calls import StreamedCall, StreamedCalls
from stead.model.openai_api.chat_words import StreamedWords
from stead.model.profiles import Profile
from stead.model.protocol import ModelRequest, Reply, Stop
from stead.model.wire import calls
from stead.model.wire.errors import ServerError

_STOPS = {
    **dict.fromkeys(("stop", "tool_calls", "end_turn", "tool_use", "stop_sequence", "eos", "eos_token"), Stop.FINISHED),
    **dict.fromkeys(("length", "max_tokens"), Stop.OUT_OF_TOKENS),
    **dict.fromkeys(("model_length", "model_context_window_exceeded"), Stop.OUT_OF_CONTEXT),
    **dict.fromkeys(("content_filter", "refusal", "sensitive"), Stop.REFUSED),
}
_SERVER_FAULTS = ("error", "network_error", "insufficient_system_resource")


class ChatReplyBuilder:
    def __init__(self, request: ModelRequest, profile: Profile) -> None:
        self._request = request
        self._profile = profile
        self.begun = False
        self.has_output = False
        self.complete = False
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._id: str | None = None
        self._chunks_under_id = 0
        self._had_role = True
        self._has_reopened = False
        self._model: str | None = None
        self._usage: dict[str, Any] | None = None
        self._reason = ""
        self._refusal: list[str] = []
        self._extra_content: dict[str, Any] | None = None
        self._words = StreamedWords(self._request.on_delta)
        self._calls = StreamedCalls()

    def take(self, chunk: dict[str, Any] | None) -> None:
        """Add a chunk. None stands for the `[DONE]` that ends the stream."""
        if self.complete:
            return
        if chunk is None:
            self.complete = self.begun
            return
        choice = (chunk.get("choices") or [{}])[0]
        delta = choice.get("delta") or choice.get("message") or {}
        self._follow_role(delta)
        self._follow_id(chunk.get("id"), delta)
        if self.complete:
            return
        self._model = chunk.get("model") or self._model
        self._usage = chunk.get("usage") or (chunk.get("x_groq") or {}).get("usage") or self._usage
        if error := chunk.get("error") or choice.get("error"):
            self._fail(error)
            return
        if chunk.get("object") == "error":  # vLLM once sent an error's fields bare.
            self._fail(chunk)
            return
        self.begun |= bool(choice)
        self._take_delta(delta)
        self._take_reason(str(choice.get("finish_reason") or "").lower())

    def finish(self) -> Reply | None:
        if not (self.complete or self._reason):
            return None
        reply = Reply(
            stop=_STOPS.get(self._reason or "stop", Stop.UNUSABLE),
            stop_reason=self._reason or "stop",
            model=self._model,
            id=self._id,
        )
        asked = self._calls.finish()
        if asked:  # Gemini wants the signature on the first call, and has also been seen to send it on the message.
            asked[0].extra_content = asked[0].extra_content or self._extra_content
            self._extra_content = None
        reply.blocks += self._words.blocks(self._profile.origin, self._extra_content)
        reader = common.CallReader(self._request)
        for call in asked:
            block = reader.add(reply, call.id, call.name, call.arguments)
            if call.extra_content:
                block["native"] = {"origin": self._profile.origin, "fields": {"extra_content": call.extra_content}}
        common.count(reply, self._request, self._usage)
        if self._profile.cache_breakpoints and self._request.prompt.cache_ttl == "1h":
            reply.hour_cache_tokens = reply.usage.cache_write_tokens
        if self._refusal:
            reply.stop = Stop.REFUSED
            reply.stop_reason = "refusal"
            reply.refusal = "".join(self._refusal)
        if reply.stop is Stop.FINISHED and asked and not calls.is_whole(asked[-1].arguments):
            self._doubt_last_call(reply, asked[-1])
        return reply

    def _follow_role(self, delta: dict[str, Any]) -> None:
        """Notice a second reply under the first one's id, by the chunk with only a role that opens it."""
        says_something = any(value for name, value in delta.items() if name != "role")
        if self._has_reopened and says_something:
            if self._reason:
                self.complete = True
            else:
                self._start_afresh()
        if delta.get("role") and not says_something and not self._had_role:
            self._has_reopened = True
        if says_something:
            self.has_output = True
            self._had_role = bool(delta.get("role"))

    def _follow_id(self, chunk_id: str | None, delta: dict[str, Any]) -> None:
        """Notice a second reply, which a proxy sends when it retries. Some servers give each chunk a new id, though."""
        if not chunk_id:
            return
        if self._id and chunk_id != self._id:
            was_steady = self._chunks_under_id > 1
            if self._reason and (delta.get("role") or delta.get("content") or delta.get("tool_calls")):
                self.complete = True
                return
            if delta.get("role") and (was_steady or self._calls):
                self._start_afresh()
            elif was_steady and (self._calls or delta.get("content") or delta.get("tool_calls")) and not self._reason:
                raise ValueError("parts of two replies were mixed")
            self._chunks_under_id = 0
        self._id = chunk_id
        self._chunks_under_id += 1

    def _take_delta(self, delta: dict[str, Any]) -> None:
        self._words.take(delta)
        for piece in delta.get("tool_calls") or ():
            self._calls.take(piece)
        if delta.get("refusal"):
            self._refusal.append(delta["refusal"])
        self._extra_content = delta.get("extra_content") or self._extra_content

    def _take_reason(self, reason: str) -> None:
        """Of two reasons, one that drops the reply wins."""
        if reason in _SERVER_FAULTS:
            raise ServerError({"code": "server_error", "message": f"The reply stopped with {reason}."})
        if reason and _STOPS.get(self._reason or "stop") is Stop.FINISHED:
            self._reason = reason

    def _fail(self, error: Any) -> None:
        if isinstance(error, dict) and error.get("code") in common.MODEL_FAULTS:
            self._reason = error["code"]
        elif _STOPS.get(self._reason) is not Stop.OUT_OF_TOKENS:  # OpenRouter follows `length` with an error.
            raise ServerError(error)
        self.complete = True

    def _doubt_last_call(self, reply: Reply, last: StreamedCall) -> None:
        """Drop a reply whose last call may have been cut. Some servers give `tool_calls` as the reason even then."""
        if reply.usage.output_tokens >= self._request.max_tokens:
            reply.stop = Stop.OUT_OF_TOKENS
            reply.stop_reason = "length"
        elif not self._reason and last.pieces:
            reply.stop = Stop.UNUSABLE
            reply.stop_reason = "incomplete"
