"""One streamed call to the Messages API, with every way it can fail sorted."""

import asyncio
import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import anthropic
import httpx2
import pydantic_core

from stead.core import retry_after
from stead.core.blocks import Block
from stead.core.budget import Usage
from stead.core.errors import SteadError
from stead.core.text import clean, clip, describe, flaw

_EVENTS = anthropic.AsyncStream[object]
_RETRIED_TYPES = ("rate_limit_error", "api_error", "timeout_error", "overloaded_error", "conflict_error")
_SPEND_CAPS = ("enforced_spend_limit_reached", "contract_spend_limit_reached")
_ABOUT_A_FILE = re.compile(r"image|pdf|document|base64|media", re.IGNORECASE)
_TOO_LONG = re.compile(r"prompt is too long|exceeds? (the )?(available )?context|context (window|limit)", re.IGNORECASE)


class ModelFailure(Exception):
    def __init__(
        self,
        message: str,
        kind: Literal["transient", "permanent", "invalid", "overflow", "signature", "deadline"],
        *,
        billed: bool = False,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(clean(clip(message, 1000)))
        self.kind = kind
        self.billed = billed
        """The model may have begun, so the call may have cost money."""
        self.retry_after = retry_after


@dataclass
class Reply:
    blocks: list[Block] = field(default_factory=list)
    stop_reason: str | None = None
    stop_details: dict[str, Any] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)
    model: str | None = None
    id: str | None = None
    flawed: dict[str, str] = field(default_factory=dict)
    """Why a call's arguments could not be kept, by the call's id."""


class Model:
    def __init__(self, provider: str = "anthropic", **options: Any) -> None:
        """`options` go to the SDK's client. It makes no retries and no spans, since Stead makes both."""
        clients: dict[str, Callable[..., Any]] = {
            "anthropic": anthropic.AsyncAnthropic,
            "bedrock": anthropic.AsyncAnthropicBedrock,
            "vertex": anthropic.AsyncAnthropicVertex,
        }
        try:
            self._client = clients[provider](max_retries=0, open_telemetry=False, **options)
        except (anthropic.AnthropicError, ValueError, ImportError) as error:
            raise SteadError(f"Cannot set up the {provider} client: {error}") from error
        self._direct = provider == "anthropic"
        if self._direct and not (self._client.api_key or self._client.auth_token or self._client.credentials):
            local = " (any value will do for a local server)" if os.environ.get("ANTHROPIC_BASE_URL") else ""
            raise SteadError(f"Set ANTHROPIC_API_KEY{local}, so that the worker can call the model.")

    async def close(self) -> None:
        await self._client.close()

    async def call(
        self, request: dict[str, Any], hear: Callable[[str, str], None] | None = None, seconds: float | None = None
    ) -> Reply:
        """Ask for one reply, within `seconds`. Raises `ModelFailure`.

        `hear` is given "text" or "thinking", and each part of it as it arrives.
        """
        stream = _Stream(hear)
        body = {**request, "stream": True}
        # The SDK copies a body block by block, which costs more with every step. The clouds' clients have to edit it.
        sent = {"content": pydantic_core.to_json(body)} if self._direct else {"body": body}
        try:
            post = self._client.post("/v1/messages", **sent, cast_to=object, stream=True, stream_cls=_EVENTS)
            async with asyncio.timeout(seconds), await post as events:
                async for event in events:
                    stream.take(event)
        except TimeoutError as error:
            if not stream.complete:
                raise ModelFailure("The model did not finish in time.", "deadline", billed=stream.begun) from error
        except anthropic.APIStatusError as error:
            raise _sorted(error, billed=stream.begun) from error
        except (anthropic.APIConnectionError, httpx2.HTTPError) as error:
            cause = error.__cause__ or error
            message = f"The connection to {self._client.base_url.host} failed ({describe(cause)})."
            raise ModelFailure(message, "transient", billed=stream.begun) from error
        except anthropic.AnthropicError as error:
            raise ModelFailure(describe(error), "permanent", billed=stream.begun) from error
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            message = f"The stream was malformed ({describe(error)})."
            raise ModelFailure(message, "transient", billed=stream.begun) from error
        if stream.reply.stop_reason is None:
            raise ModelFailure("The stream ended before the reply did.", "transient", billed=stream.begun)
        return stream.finish()


class _Stream:
    """Builds the reply from events. The SDK's accumulator would guess at the arguments of a truncated call."""

    _USAGE = (
        ("input_tokens", "input_tokens"),
        ("output_tokens", "output_tokens"),
        ("cache_read_tokens", "cache_read_input_tokens"),
        ("cache_write_tokens", "cache_creation_input_tokens"),
    )

    def __init__(self, hear: Callable[[str, str], None] | None) -> None:
        self._hear = hear
        self.begun = False
        self.complete = False
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.reply = Reply()
        self._blocks: dict[int, Block] = {}
        self._arguments: dict[int, list[str]] = {}
        self._unfinished_calls: set[int] = set()
        self._last_stopped = -1

    def take(self, event: dict[str, Any]) -> None:
        """Raises `ValueError` for an event that shows parts of two replies to be mixed."""
        if self.complete:
            return
        self.begun |= event["type"] != "ping"
        match event["type"]:
            case "message_start":
                # A proxy that retries in mid-stream sends a second reply. Nothing of the abandoned one is kept.
                self._start_afresh()
                self.reply.model, self.reply.id = event["message"].get("model"), event["message"].get("id")
                self._count(event["message"].get("usage"))
            case "content_block_start":
                if event["index"] in self._blocks:
                    raise ValueError("a block began twice")
                self._blocks[event["index"]] = {k: v for k, v in event["content_block"].items() if v is not None}
                if event["content_block"]["type"] == "tool_use":
                    self._unfinished_calls.add(event["index"])
            case "content_block_stop":
                self._unfinished_calls.discard(event["index"])
                self._last_stopped = max(self._last_stopped, event["index"])
            case "message_stop":
                self.complete = self.reply.stop_reason is not None
            case "content_block_delta":
                self._extend(event["index"], event["delta"])
            case "message_delta":
                if any(index < self._last_stopped for index in self._unfinished_calls):
                    raise ValueError("a call was left unfinished, and the reply went on")
                self.reply.stop_reason = event["delta"].get("stop_reason")
                self.reply.stop_details = event["delta"].get("stop_details") or {}
                self._count(event.get("usage"))

    def finish(self) -> Reply:
        for index, block in sorted(self._blocks.items()):
            if "input" in block or index in self._arguments:
                block["input"] = self._parse(block, "".join(self._arguments.get(index, ())))
            if block["type"] != "text" or block["text"].strip():
                self.reply.blocks.append(block)
        return self.reply

    def _extend(self, index: int, delta: dict[str, Any]) -> None:
        block = self._blocks[index]
        if delta["type"] == "input_json_delta":
            self._arguments.setdefault(index, []).append(delta["partial_json"])
        elif delta["type"] == "citations_delta":
            block.setdefault("citations", []).append(delta["citation"])
        elif (name := delta["type"].removesuffix("_delta")) in ("text", "thinking", "signature"):
            if self._hear and name != "signature" and delta[name]:
                follows = not block.get(name) and any(other.get(name) for other in self._blocks.values())
                self._hear(name, "\n" * follows + delta[name])
            block[name] = block.get(name, "") + delta[name]

    def _parse(self, block: Block, text: str) -> dict[str, Any]:
        try:
            arguments = json.loads(text) if text.strip() else block.get("input", {})
            problem = flaw(arguments) if isinstance(arguments, dict) else "the arguments are not a JSON object"
        except (ValueError, RecursionError):
            problem = "the arguments are not valid JSON"
        if problem:
            self.reply.flawed[block["id"]] = problem
        return {} if problem else arguments

    def _count(self, usage: dict[str, Any] | None) -> None:
        for ours, theirs in self._USAGE:
            if usage and usage.get(theirs) is not None:
                setattr(self.reply.usage, ours, usage[theirs])


def _sorted(error: anthropic.APIStatusError, *, billed: bool) -> ModelFailure:
    status, headers = error.status_code, error.response.headers
    said = error.api_message or error.message
    message = f"The model's API answered {error.type or status}: {said}"
    if status == 413 or (status == 400 and _TOO_LONG.search(said)):
        return ModelFailure(message, "overflow")
    if status == 400 and "signature" in said:
        return ModelFailure(message, "signature")
    if status == 400 and _ABOUT_A_FILE.search(said):
        return ModelFailure(message, "invalid")
    # An error in mid-stream arrives with status 200, so only its type tells.
    transient = error.type in _RETRIED_TYPES if status == 200 else status in (408, 409, 429) or status >= 500
    transient = {"true": True, "false": False}.get(headers.get("x-should-retry", ""), transient)
    if not transient or error.error_code in _SPEND_CAPS:
        return ModelFailure(message, "permanent", billed=billed)
    return ModelFailure(message, "transient", billed=billed, retry_after=_retry_after(headers))


def _retry_after(headers: httpx2.Headers) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if (asked := retry_after.seconds(headers.get(name))) is not None:
            return min(max(asked * unit, 0.01), 3600)
    return None
