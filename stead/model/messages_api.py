"""Anthropic's Messages API, directly or through Bedrock or Vertex: the request's body, and its failures sorted."""

import asyncio
import os
import re
from collections.abc import Callable
from typing import Any

import anthropic
import httpx2
import pydantic_core

from stead.core import retry_after
from stead.core.errors import SteadError
from stead.core.messages import Message
from stead.core.text import describe
from stead.model.messages_stream import ReplyBuilder
from stead.model.protocol import ModelFailure, ModelRequest, Reply

_EVENTS = anthropic.AsyncStream[object]
_CLIENTS: dict[str, Callable[..., Any]] = {
    "anthropic": anthropic.AsyncAnthropic,
    "bedrock": anthropic.AsyncAnthropicBedrock,
    "vertex": anthropic.AsyncAnthropicVertex,
}
_CACHED = {"cache_control": {"type": "ephemeral"}}
_THINKS_UNASKED = re.compile(r"claude-(opus-5-[5-9]|sonnet-5-[5-9]|fable-|(opus|sonnet)-[6-9])")
_RETRIED_TYPES = ("rate_limit_error", "api_error", "timeout_error", "overloaded_error", "conflict_error")
_SPEND_CAPS = ("enforced_spend_limit_reached", "contract_spend_limit_reached")
_ABOUT_A_FILE = re.compile(r"image|pdf|document|base64|media", re.IGNORECASE)
_TOO_LONG = re.compile(r"prompt is too long|exceeds? (the )?(available )?context|context (window|limit)", re.IGNORECASE)


class MessagesModel:
    def __init__(self, provider: str = "anthropic", **options: Any) -> None:
        """Set up the SDK's client with `options`. It makes no retries and no spans, since Stead makes both."""
        try:
            self._client = _CLIENTS[provider](max_retries=0, open_telemetry=False, **options)
        except (anthropic.AnthropicError, ValueError, ImportError) as error:
            raise SteadError(f"Cannot set up the {provider} client: {error}") from error
        self._provider = provider
        if provider == "anthropic" and not (
            self._client.api_key or self._client.auth_token or self._client.credentials
        ):
            local = " (any value will do for a local server)" if os.environ.get("ANTHROPIC_BASE_URL") else ""
            raise SteadError(f"Set ANTHROPIC_API_KEY{local}, so that the worker can call the model.")

    async def close(self) -> None:
        await self._client.close()

    async def call(self, request: ModelRequest) -> Reply:
        builder = ReplyBuilder(request.on_delta)
        try:
            async with asyncio.timeout(request.seconds), await self._post(request) as events:
                async for event in events:
                    builder.take(event)
        except TimeoutError as error:
            if not builder.complete:
                raise ModelFailure("The model did not finish in time.", "deadline", billed=builder.begun) from error
        except anthropic.APIStatusError as error:
            raise _as_failure(error, billed=builder.begun) from error
        except (anthropic.APIConnectionError, httpx2.HTTPError) as error:
            message = f"The connection to {self._client.base_url.host} failed ({describe(error.__cause__ or error)})."
            raise ModelFailure(message, "transient", billed=builder.begun) from error
        except anthropic.AnthropicError as error:
            raise ModelFailure(describe(error), "permanent", billed=builder.begun) from error
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            message = f"The stream was malformed ({describe(error)})."
            raise ModelFailure(message, "transient", billed=builder.begun) from error
        return builder.finish()

    async def _post(self, request: ModelRequest) -> Any:
        body = {**request_body(request), "stream": True}
        options = {"cast_to": object, "stream": True, "stream_cls": _EVENTS}
        if self._provider != "anthropic":  # The clouds' clients have to edit the body.
            return await self._client.post("/v1/messages", body=body, **options)
        # The SDK would copy the body block by block, which costs more with every step.
        return await self._client.post("/v1/messages", content=pydantic_core.to_json(body), **options)


def request_body(request: ModelRequest) -> dict[str, Any]:
    prompt = request.prompt
    body: dict[str, Any] = {
        "model": prompt.model,
        "max_tokens": request.max_tokens,
        "system": [{"type": "text", "text": prompt.system, **_CACHED}],
        "messages": _with_cache_breakpoints(request.messages),
    }
    if prompt.tools:
        body["tools"] = prompt.tools
        if request.words_only:
            body["tool_choice"] = {"type": "none"}
    if _THINKS_UNASKED.search(prompt.model):
        # These models narrate in thinking blocks, which come back empty unless asked for. Reviewers need them.
        body["thinking"] = {"type": "adaptive", "display": "summarized"}
    config: dict[str, Any] = {}
    if prompt.effort:
        config["effort"] = prompt.effort
    if prompt.output_format and not request.words_only:
        config["format"] = {"type": "json_schema", "schema": prompt.output_format}
    if config:
        body["output_config"] = config
    return body


def _with_cache_breakpoints(messages: list[Message]) -> list[Any]:
    """Mark the end, and the previous request's end, which a long turn would put beyond the cache's look-back."""
    marked: list[Any] = list(messages)
    replies = [position for position, message in enumerate(messages) if message["role"] == "assistant"]
    for position in {len(messages) - 1, *(reply - 1 for reply in replies[-1:])}:
        if position >= 0 and messages[position]["role"] == "user":
            *rest, last = messages[position]["content"]
            marked[position] = {"role": "user", "content": [*rest, {**last, **_CACHED}]}
    return marked


def _as_failure(error: anthropic.APIStatusError, *, billed: bool) -> ModelFailure:
    status = error.status_code
    said = error.api_message or error.message
    message = f"The model's API answered {error.type or status}: {said}"
    if status == 413 or (status == 400 and _TOO_LONG.search(said)):
        return ModelFailure(message, "overflow")
    if status == 400 and "signature" in said:
        return ModelFailure(message, "signature")
    if status == 400 and _ABOUT_A_FILE.search(said):
        return ModelFailure(message, "invalid")
    if not _is_transient(error):
        return ModelFailure(message, "permanent", billed=billed)
    return ModelFailure(message, "transient", billed=billed, retry_after=_retry_after(error.response.headers))


def _is_transient(error: anthropic.APIStatusError) -> bool:
    if error.error_code in _SPEND_CAPS:
        return False
    should_retry = error.response.headers.get("x-should-retry")
    if should_retry in ("true", "false"):
        return bool(should_retry == "true")
    if error.status_code == 200:  # An error in mid-stream, so only its type tells.
        return error.type in _RETRIED_TYPES
    return error.status_code in (408, 409, 429) or error.status_code >= 500


def _retry_after(headers: httpx2.Headers) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if (asked := retry_after.seconds(headers.get(name))) is not None:
            return min(max(asked * unit, 0.01), 3600)
    return None
