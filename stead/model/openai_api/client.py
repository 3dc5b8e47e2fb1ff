"""Calls a server of either of OpenAI's formats through the `openai` SDK."""

import json
from collections.abc import AsyncIterator
from typing import Any

import anthropic
import openai
import pydantic_core

from stead.core.errors import SteadError
from stead.model.endpoint import Endpoint
from stead.model.openai_api import chat_request, common, responses_request
from stead.model.openai_api.chat_stream import ChatReplyBuilder
from stead.model.openai_api.responses_stream import ResponsesReplyBuilder
from stead.model.profiles import Profile
from stead.model.protocol import ModelRequest
from stead.model.wire.client import ReplyBuilder, StreamingClient
from stead.model.wire.errors import ServerError

_EVENTS = openai.AsyncStream[object]


class _OpenAIModel(StreamingClient):
    _status_error = openai.APIStatusError
    _connection_error = openai.APIConnectionError

    def __init__(self, endpoint: Endpoint, **options: Any) -> None:
        """Set up the SDK's client with `options`. It makes no retries, since Stead makes them."""
        try:
            client = openai.AsyncOpenAI(max_retries=0, **options)
        except (openai.OpenAIError, ValueError) as error:
            raise SteadError(f"Cannot set up the openai client: {error}") from error
        super().__init__(endpoint, client)

    async def _send(self, path: str, body: dict[str, Any], options: dict[str, Any]) -> Any:
        content = pydantic_core.to_json(body)
        return await self._client.post(
            path, content=content, options=options, cast_to=object, stream=True, stream_cls=_EVENTS
        )

    async def _events(self, stream: Any) -> AsyncIterator[Any]:
        """Each event, with None for `[DONE]`.

        The `openai` SDK hides `[DONE]`, which alone tells a cut stream from a whole one that has no finish reason. Its
        sibling offers the same decoder in public.
        """
        async for event in anthropic.AsyncStream.raw_events(stream.response):
            if event.data.startswith("[DONE]"):
                yield None
            elif event.event == "error":
                yield {"error": _error_in(event.data)}
            elif event.data.strip():
                yield json.loads(event.data)

    def _take_error(self, error: ServerError, builder: ReplyBuilder) -> None:
        if isinstance(error.body, dict) and error.body.get("code") in common.MODEL_FAULTS:
            builder.take({"error": error.body})
        else:
            raise error


class ResponsesModel(_OpenAIModel):
    def _builder(self, request: ModelRequest, profile: Profile) -> ReplyBuilder:
        return ResponsesReplyBuilder(request, profile)

    async def _post(self, request: ModelRequest, profile: Profile, options: dict[str, Any]) -> Any:
        return await self._send("/responses", responses_request.body(request, profile), options)

    def _take_whole(self, body: dict[str, Any], builder: ReplyBuilder) -> None:
        if "output" in body:
            builder.take({"type": "response.completed", "response": body})


class ChatModel(_OpenAIModel):
    def _builder(self, request: ModelRequest, profile: Profile) -> ReplyBuilder:
        return ChatReplyBuilder(request, profile)

    async def _post(self, request: ModelRequest, profile: Profile, options: dict[str, Any]) -> Any:
        return await self._send("/chat/completions", chat_request.body(request, profile), options)

    def _take_whole(self, body: dict[str, Any], builder: ReplyBuilder) -> None:
        builder.take(body)
        builder.take(None)


def _error_in(data: str) -> object:
    try:
        error = json.loads(data)
    except ValueError:
        return data or "It gave no reason."
    if isinstance(error, dict):
        return error.get("error") or error
    return error
