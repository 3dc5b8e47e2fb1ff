"""Makes one streamed call in any wire format: its deadline, its key, and what its failures mean."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from typing import Any, ClassVar, Protocol

import httpx2

from stead.core.text import describe
from stead.model import profiles
from stead.model.endpoint import Endpoint
from stead.model.profiles import Profile
from stead.model.protocol import ModelFailure, ModelRequest, Reply, Stop
from stead.model.wire import errors, fitting
from stead.model.wire.body import ClosingBody
from stead.model.wire.errors import ServerError

_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
_SHORTEST_REAL_KEY = 8


class ReplyBuilder(Protocol):
    begun: bool
    """The server has started its reply, so the call may cost money."""
    has_output: bool
    """The model has started to think or write."""
    complete: bool

    def take(self, event: Any) -> None:
        """Add an event. Raises `ServerError`, or `ValueError` for one that shows parts of two replies to be mixed."""

    def finish(self) -> Reply | None:
        """The reply, or None if the stream ended before it did."""


class StreamingClient(ABC):
    """A subclass gives its SDK's client and errors, and translates requests and replies."""

    _status_error: ClassVar[type[Any]]
    _connection_error: ClassVar[type[Exception]]

    def __init__(self, endpoint: Endpoint, client: Any) -> None:
        self._endpoint = endpoint
        self._client = client

    async def close(self) -> None:
        await self._client.close()

    async def call(self, request: ModelRequest) -> Reply:
        profile = profiles.of(request.prompt.model, self._endpoint)
        builder = self._builder(request, profile)
        headers = httpx2.Headers()
        warnings: list[str] = []
        try:
            async with asyncio.timeout(request.seconds):
                request, warnings = await fitting.fit(request, profile)
                await self._exchange(request, profile, builder, headers)
        except TimeoutError:
            if not builder.complete:
                failure = ModelFailure("The model did not finish in time.", "deadline", billed=builder.begun)
                failure.request_id = errors.request_id(headers)
                raise failure from None
        except (ServerError, self._connection_error, httpx2.HTTPError, *_MALFORMED) as error:
            if isinstance(error, ServerError) and errors.is_unparsed_reply(error):
                return Reply(stop=Stop.UNUSABLE, stop_reason="output_parse_failed")
            if not builder.complete:
                # The cause is not chained, since its text may hold the key.
                raise self._as_failure(error, request, builder, headers) from None
        reply = self._finish(request, builder, headers)
        reply.request_id = errors.request_id(headers)
        reply.warnings += [*warnings, *fitting.unread(request, reply)]
        return reply

    @abstractmethod
    def _builder(self, request: ModelRequest, profile: Profile) -> ReplyBuilder: ...

    @abstractmethod
    async def _post(self, request: ModelRequest, profile: Profile, options: dict[str, Any]) -> Any:
        """Send the request with the SDK's `options`, and return the SDK's stream."""

    @abstractmethod
    def _events(self, stream: Any) -> AsyncIterator[Any]: ...

    @abstractmethod
    def _take_whole(self, body: dict[str, Any], builder: ReplyBuilder) -> None:
        """Read the answer of a server that did not stream it."""

    def _take_error(self, error: ServerError, builder: ReplyBuilder) -> None:
        """Raise an error, unless the format has it stand for a reply."""
        raise error

    async def _exchange(
        self, request: ModelRequest, profile: Profile, builder: ReplyBuilder, headers: httpx2.Headers
    ) -> None:
        """Send the request, give `builder` its events, and fill in the answer's `headers`."""
        try:
            async with await self._open(request, profile) as stream:
                stream.response.stream = ClosingBody(stream.response.stream)
                headers.update(stream.response.headers)
                if await _is_json(stream.response):
                    self._read_whole(stream.response.json(), builder)
                    return
                async for event in self._events(stream):
                    builder.take(event)
        except self._status_error as error:
            headers.update(error.response.headers)
            self._take_error(ServerError(error.body, error.status_code), builder)

    async def _open(self, request: ModelRequest, profile: Profile) -> Any:
        options: dict[str, Any] = {}
        if self._endpoint.secret:
            key = (request.api_key or "").strip()
            if not (key and key.isascii() and key.isprintable()):
                problem = f"The model's secret {self._endpoint.secret} is blank, or has characters that no key has."
                raise ModelFailure(problem, "access")
            options["headers"] = {"Authorization": f"Bearer {key}"}
        try:
            return await self._post(request, profile, options)
        except (*_MALFORMED, httpx2.InvalidURL) as error:
            problem = self._masked(f"The request could not be made ({describe(error)}).", request)
            raise ModelFailure(problem, "permanent") from None

    def _read_whole(self, body: Any, builder: ReplyBuilder) -> None:
        if isinstance(body, list) or body.get("error"):
            raise ServerError(body)
        self._take_whole(body, builder)

    def _finish(self, request: ModelRequest, builder: ReplyBuilder, headers: httpx2.Headers) -> Reply:
        try:
            reply = builder.finish()
        except _MALFORMED as error:
            raise self._as_failure(error, request, builder, headers) from None
        if reply is None:
            message = "The stream ended before the reply did."
            raise ModelFailure(message, "transient", billed=builder.begun, request_id=errors.request_id(headers))
        return reply

    def _as_failure(
        self, error: Exception, request: ModelRequest, builder: ReplyBuilder, headers: httpx2.Headers
    ) -> ModelFailure:
        if isinstance(error, ServerError):
            found = errors.sort(error, headers, begun=builder.begun)
            return ModelFailure(
                self._masked(found.message, request),
                found.kind,
                # A server may open a stream only to say that it is overloaded. An outage must not spend a budget.
                billed=builder.has_output,
                retry_after=found.retry_after,
                rate_limited=found.rate_limited,
                request_id=found.request_id,
            )
        if isinstance(error, _MALFORMED):
            message = f"The stream was malformed ({describe(error)})."
        else:
            message = f"The connection to {self._client.base_url.host} failed ({describe(error.__cause__ or error)})."
        message = self._masked(message, request)
        return ModelFailure(message, "transient", billed=builder.begun, request_id=errors.request_id(headers))

    def _masked(self, message: str, request: ModelRequest) -> str:
        """Take the key out of a message. A local server's key may be a common word, which is left in."""
        keys = [(request.api_key or "").strip()]
        for name in ("api_key", "auth_token"):
            key = (getattr(self._client, name, None) or "").strip()
            if len(key) >= _SHORTEST_REAL_KEY:
                keys.append(key)
        for key in filter(None, keys):
            message = message.replace(key, "[secret]")
        return message


async def _is_json(response: httpx2.Response) -> bool:
    """Whether the answer is one JSON value. A proxy may give a stream that content type too."""
    if not response.headers.get("content-type", "").startswith("application/json"):
        return False
    return (await response.aread()).lstrip().startswith((b"{", b"["))
