"""Builds a reply from the events of a Responses stream."""

from typing import Any, Literal

from stead.core.messages import Native, TextBlock, ThinkingBlock
from stead.model.openai_api import common
from stead.model.profiles import Profile
from stead.model.protocol import ModelRequest, Reply, Stop
from stead.model.wire import calls
from stead.model.wire.errors import ServerError

_STOPS = {
    "completed": Stop.FINISHED,
    "complete": Stop.FINISHED,
    "max_output_tokens": Stop.OUT_OF_TOKENS,
    "content_filter": Stop.REFUSED,
}


class ResponsesReplyBuilder:
    """Deltas are only passed on. The reply is made of the items that the server has declared done."""

    def __init__(self, request: ModelRequest, profile: Profile) -> None:
        self._request = request
        self._profile = profile
        self.begun = False
        self.has_output = False
        self.complete = False
        self._response: dict[str, Any] = {}
        self._latest_part: dict[str, object] = {}
        self._start_afresh()

    def take(self, event: dict[str, Any] | None) -> None:
        if self.complete or event is None:
            return
        if event.get("type") == "error" or event.get("error"):
            self._fail(event.get("error") or event)
            return
        self.begun |= event["type"].startswith("response.")
        self.has_output |= "output_index" in event
        match event["type"]:
            case "response.created":
                # A proxy that retries in mid-stream sends a second reply. Nothing of the abandoned one is kept.
                self._start_afresh()
            case "response.output_item.added":
                self._start_item(event)
            case "response.output_item.done":
                self._finish_item(event)
            case "response.output_text.delta":
                self._pass_on("text", event)
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self._pass_on("thinking", event)
            case "response.completed" | "response.incomplete":
                self._response = {"status": event["type"].removeprefix("response."), **event["response"]}
                self.complete = True
            case "response.failed":
                self._fail(event["response"].get("error") or {"code": "server_error"})

    def finish(self) -> Reply | None:
        if not self.complete:
            return None
        response = self._response
        reason = (response.get("incomplete_details") or {}).get("reason") or response["status"]
        reply = Reply(
            stop=_STOPS.get(reason, Stop.UNUSABLE),
            stop_reason=reason,
            model=response.get("model"),
            id=response.get("id"),
        )
        reader = common.CallReader(self._request)
        for item in self._items(reply.stop):
            match item["type"]:
                case "reasoning":
                    reply.blocks.append(self._thinking(item))
                case "message":
                    self._add_message(reply, item)
                case "function_call":
                    reader.add(reply, item.get("call_id") or "", item["name"], calls.arguments_text(item["arguments"]))
                    if item.get("status") == "incomplete" and reply.stop is Stop.FINISHED:
                        reply.stop = Stop.UNUSABLE
        common.count(reply, self._request, response.get("usage"))
        if "incomplete_details" not in response and reply.usage.output_tokens == self._request.max_tokens:
            reply.stop = Stop.OUT_OF_TOKENS  # llama.cpp calls every reply completed.
            reply.stop_reason = "max_output_tokens"
        if response.get("input_transformations"):
            reply.warnings.append("The server left out some of the reasoning of earlier steps.")
        return reply

    def _start_afresh(self) -> None:
        self._started: set[int] = set()
        self._calls_started = 0
        self._done: dict[int, dict[str, Any]] = {}

    def _start_item(self, event: dict[str, Any]) -> None:
        index = event.get("output_index", len(self._started))
        if index in self._started:
            raise ValueError("an item began twice")
        self._started.add(index)
        if event["item"]["type"] == "function_call":
            self._calls_started += 1

    def _finish_item(self, event: dict[str, Any]) -> None:
        index = event.get("output_index", len(self._done))
        if self._done.setdefault(index, event["item"]) != event["item"]:
            raise ValueError("an item ended twice")

    def _fail(self, error: Any) -> None:
        if isinstance(error, dict) and error.get("code") in common.MODEL_FAULTS:
            self._start_afresh()
            self._response = {"status": error["code"], "incomplete_details": None}
            self.complete = True
            return
        raise ServerError(error)

    def _pass_on(self, kind: Literal["text", "thinking"], event: dict[str, Any]) -> None:
        if not self._request.on_delta or not event["delta"]:
            return
        part = (event.get("output_index"), event.get("summary_index"))
        follows_another_part = self._latest_part.get(kind, part) != part
        self._latest_part[kind] = part
        self._request.on_delta(kind, f"\n{event['delta']}" if follows_another_part else event["delta"])

    def _items(self, stop: Stop) -> list[dict[str, Any]]:
        """The reply's items. The last event repeats them, but its encrypted reasoning may not be the one to send."""
        done = [item for _, item in sorted(self._done.items())]
        repeated: list[dict[str, Any]] = self._response.get("output") or []
        if stop is not Stop.FINISHED:
            return done or repeated
        items = done
        if len(repeated) > len(done):
            items = repeated
        elif repeated and _call_ids(done) != _call_ids(repeated):
            raise ValueError("the calls that were streamed are not those of the finished reply")
        if len(_call_ids(items)) < self._calls_started:
            raise ValueError("a call was left unfinished, and the reply went on")
        return items

    def _thinking(self, item: dict[str, Any]) -> ThinkingBlock:
        summary = item.get("summary") or []
        content = item.get("content") or []
        words = "\n".join(part["text"] for part in summary or content)
        block: ThinkingBlock = {"type": "thinking", "thinking": words, "signature": ""}
        fields: dict[str, Any] = {}
        if content:  # A server of open models wants its words back, and some of them insist on an id.
            fields.update(id=item.get("id"), summary=summary, content=content)
        if item.get("encrypted_content"):
            fields.update(summary=summary, encrypted_content=item["encrypted_content"])
        block["native"] = self._native(fields)
        return block

    def _add_message(self, reply: Reply, item: dict[str, Any]) -> None:
        parts = item.get("content") or []
        if refusal := "".join(part["refusal"] for part in parts if part["type"] == "refusal"):
            reply.stop = Stop.REFUSED
            reply.stop_reason = "refusal"
            reply.refusal = refusal
        words = "".join(part["text"] for part in parts if part["type"] == "output_text")
        block: TextBlock = {"type": "text", "text": words}
        if item.get("phase"):
            block["native"] = self._native({"phase": item["phase"]})
        if words.strip():
            reply.blocks.append(block)

    def _native(self, fields: dict[str, Any]) -> Native:
        return {"origin": self._profile.origin, "fields": fields}


def _call_ids(items: list[dict[str, Any]]) -> list[str]:
    return sorted(item.get("call_id") or "" for item in items if item["type"] == "function_call")
