"""Anthropic's Messages API, directly or through Bedrock or Vertex."""

import importlib
import os
import re
from collections.abc import AsyncIterator, Callable
from typing import Any

import anthropic
import httpx2
import pydantic_core

from stead.core.errors import SteadError
from stead.core.messages import Message
from stead.core.text import describe
from stead.model import portable
from stead.model.endpoint import Endpoint, Provider
from stead.model.messages_stream import MessagesReplyBuilder
from stead.model.profiles import Profile
from stead.model.protocol import ModelFailure, ModelRequest
from stead.model.wire.client import ReplyBuilder, StreamingClient

_EVENTS = anthropic.AsyncStream[object]
_CLIENTS: dict[str, Callable[..., Any]] = {
    "anthropic": anthropic.AsyncAnthropic,
    "bedrock": anthropic.AsyncAnthropicBedrock,
    "vertex": anthropic.AsyncAnthropicVertex,
}
_EXTRAS = {"bedrock": "boto3", "vertex": "google.auth.transport.requests"}
"""The module that each extra brings. The SDK would miss it only once a call is under way."""
_THINKS_UNASKED = re.compile(r"claude-(opus-5-[5-9]|sonnet-5-[5-9]|fable-|(opus|sonnet)-[6-9])")


class MessagesModel(StreamingClient):
    _status_error = anthropic.APIStatusError
    _connection_error = anthropic.APIConnectionError

    def __init__(self, provider: Provider = "anthropic", *, endpoint: Endpoint | None = None, **options: Any) -> None:
        """Set up the SDK's client with `options`. It makes no retries and no spans, since Stead makes both."""
        _require_extra(provider)
        try:
            client = _CLIENTS[provider](max_retries=0, open_telemetry=False, **options)
        except Exception as error:  # Each cloud's library has errors of its own.
            raise SteadError(f"Cannot set up the {provider} client: {error}") from error
        if provider == "anthropic" and not (client.api_key or client.auth_token or client.credentials):
            local = " (any value will do for a local server)" if os.environ.get("ANTHROPIC_BASE_URL") else ""
            raise SteadError(f"Set ANTHROPIC_API_KEY{local}, so that the worker can call the model.")
        if provider == "vertex" and not client.project_id:
            raise SteadError("Set ANTHROPIC_VERTEX_PROJECT_ID, so that the worker can call the model.")
        super().__init__(endpoint or Endpoint.of(provider), client)
        self._provider = provider

    def _builder(self, request: ModelRequest, profile: Profile) -> ReplyBuilder:
        return MessagesReplyBuilder(request.on_delta)

    async def _post(self, request: ModelRequest, profile: Profile, options: dict[str, Any]) -> Any:
        body = {**request_body(request), "stream": True}
        content = pydantic_core.to_json(body)
        if profile.request_bytes and len(content) > profile.request_bytes:
            limit = f"{self._endpoint.provider} takes {profile.request_bytes:,}"
            raise ModelFailure(f"The request has {len(content):,} bytes, and {limit}.", "overflow")
        how = {"options": options, "cast_to": object, "stream": True, "stream_cls": _EVENTS}
        try:
            if self._provider != "anthropic":  # The clouds' clients have to edit the body.
                return await self._client.post("/v1/messages", body=body, **how)
            # The SDK would copy the body block by block, which costs more with every step.
            return await self._client.post("/v1/messages", content=content, **how)
        except (anthropic.APIError, httpx2.HTTPError, ValueError):
            raise
        except Exception as error:  # Credentials are looked up on first use, by libraries with errors of their own.
            problem = f"Cannot get credentials for {self._provider} ({describe(error)})."
            raise ModelFailure(self._masked(problem, request), "access") from None

    async def _events(self, stream: Any) -> AsyncIterator[Any]:
        try:
            async for event in stream:
                yield event
        except Exception as error:
            if type(error).__module__.startswith("botocore."):  # Bedrock's framing was damaged on the way.
                raise ValueError(type(error).__name__) from error
            raise

    def _take_whole(self, body: dict[str, Any], builder: ReplyBuilder) -> None:
        if body.get("type") != "message":
            return
        builder.take({"type": "message_start", "message": body})
        for index, block in enumerate(body["content"]):
            builder.take({"type": "content_block_start", "index": index, "content_block": block})
            builder.take({"type": "content_block_stop", "index": index})
        builder.take({"type": "message_delta", "delta": body})


def _require_extra(provider: Provider) -> None:
    if provider not in _EXTRAS:
        return
    try:
        importlib.import_module(_EXTRAS[provider])
    except ImportError as error:
        raise SteadError(f"Models on {provider} need an extra: pip install 'stead[{provider}]'") from error


def request_body(request: ModelRequest) -> dict[str, Any]:
    prompt = request.prompt
    cache = {"type": "ephemeral"}
    if prompt.cache_ttl == "1h":
        cache["ttl"] = "1h"
    body: dict[str, Any] = {
        "model": prompt.model,
        "max_tokens": request.max_tokens,
        "system": [{"type": "text", "text": prompt.system, "cache_control": cache}],
        "messages": _with_cache_breakpoints(portable.without_native(request.messages), cache),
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


def _with_cache_breakpoints(messages: list[Message], cache: dict[str, str]) -> list[Any]:
    """Mark the end, and the previous request's end, which a long turn would put beyond the cache's look-back."""
    marked: list[Any] = list(messages)
    replies = [position for position, message in enumerate(messages) if message["role"] == "assistant"]
    for position in {len(messages) - 1, *(reply - 1 for reply in replies[-1:])}:
        if position >= 0 and messages[position]["role"] == "user":
            *rest, last = messages[position]["content"]
            marked[position] = {"role": "user", "content": [*rest, {**last, "cache_control": cache}]}
    return marked
