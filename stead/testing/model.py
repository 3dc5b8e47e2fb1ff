"""A scripted, strict stand-in for Anthropic's Messages API, and OpenAI's Responses and Chat Completions."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from time import monotonic
from typing import Self

from pydantic_core import from_json

from stead.testing.delivery import send_broken, send_error, send_whole
from stead.testing.errors import Json, Refused
from stead.testing.messages.format import MessagesFormat
from stead.testing.messages.rules import known_parameters
from stead.testing.messages.traits import MAX_OUTPUT_TOKENS
from stead.testing.openai.format import ChatFormat, ResponsesFormat
from stead.testing.output import filler
from stead.testing.request import Api, Request
from stead.testing.script import Script, Turns
from stead.testing.server import Exchange, Server
from stead.testing.turns import Fault, Reply
from stead.testing.wire import Format

MAX_BODY_BYTES = 32_000_000

_APIS: dict[tuple[str, str], Api] = {
    ("POST", "/v1/messages"): "messages",
    ("POST", "/v1/responses"): "responses",
    ("POST", "/v1/chat/completions"): "chat",
}
_COUNT_TOKENS = ("POST", "/v1/messages/count_tokens")


class FakeModel:
    """Serves the APIs at `url` inside a `with` block. It answers from scripts and refuses what the real ones would.

    `requests` holds every request for a reply in order, unless `record` is false. `refused` holds the error
    message of each request that broke a rule or had no script; scripted faults are not in it.
    """

    def __init__(self, *, port: int = 0, context_window: int = 1_000_000, record: bool = True) -> None:
        self.context_window = context_window
        self.requests: list[Request] = []
        self.refused: list[str] = []
        self._port = port
        self._record = record
        self._scripts: list[Script] = []
        self._messages = MessagesFormat()
        self._formats: dict[Api, Format] = {
            "messages": self._messages,
            "responses": ResponsesFormat(),
            "chat": ChatFormat(),
        }

    def __enter__(self) -> Self:
        known_parameters()  # Now, so that the first request is not the slow one.
        self._threads = ThreadPoolExecutor(256, "FakeModel script")
        self._server = Server(self._handle, self._port)
        self._server.open()
        self._port = self._server.port
        return self

    def __exit__(self, *_: object) -> None:
        self._server.close()
        self._threads.shutdown(wait=False, cancel_futures=True)

    @property
    def url(self) -> str:
        """The value for ANTHROPIC_BASE_URL. With `/v1` added, it is the one for OPENAI_BASE_URL."""
        if not self._port:
            raise RuntimeError("FakeModel has no port until it starts. Use it in a `with` block.")
        return f"http://127.0.0.1:{self._port}"

    def script(self, turns: Turns, match: str = "") -> None:
        """Answers conversations whose first user message contains `match`. The latest matching script wins.

        A function is asked at every request. In a list, the Nth reply answers the request that holds N assistant
        messages; a Fault, or a Reply that a client must discard, takes no position and is served `times` times
        per conversation ahead of the next reply.
        """
        self._scripts.append(Script(turns, match))

    async def _handle(self, exchange: Exchange) -> None:
        route = (exchange.method, exchange.path)
        api = _APIS.get(route, "messages")
        request = Request(_parse(exchange.raw), exchange.raw, exchange.headers, monotonic(), api=api)
        wire = self._formats[api]
        exchange.id_header = wire.id_header
        if route in _APIS and self._record:
            self.requests.append(request)
        try:
            if len(request.raw) > MAX_BODY_BYTES:
                raise Refused("Request exceeds the maximum allowed number of bytes.", 413)
            wire.check_headers(request.headers)
            if route in _APIS:
                await self._answer(exchange, request, wire)
            elif route == _COUNT_TOKENS:
                with _checking(request):
                    tokens = self._messages.count_tokens(request)
                await exchange.json(200, {"input_tokens": tokens})
            elif exchange.method == "GET" and exchange.path.startswith("/v1/models/"):
                await exchange.json(200, self._describe(exchange.path.removeprefix("/v1/models/")))
            else:
                raise Refused(f"FakeModel does not serve {exchange.method} {exchange.path}", 404)
        except Refused as refusal:
            self.refused.append(refusal.message)
            fault = Fault(refusal.status, message=refusal.message, error_code=refusal.code)
            await send_error(exchange, request, fault, wire.error_body(fault, exchange.id))
        except asyncio.CancelledError:
            request.disconnected = not exchange.ended
            raise

    async def _answer(self, exchange: Exchange, request: Request, wire: Format) -> None:
        with _checking(request):
            spell = wire.accept(request, self.context_window)
            goal = request.goal
        script = next((script for script in reversed(self._scripts) if script.match in goal), None)
        if script is None:
            raise Refused(f"FakeModel: no script matches {goal[:200]!r}. Add one with script().")
        turn = await script.answer(request, self._threads)
        if isinstance(turn, Reply):
            turn = wire.as_fault(turn) or turn
        if isinstance(turn, Fault) and _is_plain_status(turn, request.body):
            await send_error(exchange, request, turn, wire.error_body(turn, exchange.id))
            return
        reply = _reply_to_send(turn, script, request)
        try:
            draft = spell(reply)
        except (TypeError, ValueError) as error:
            raise Refused(f"FakeModel: {reply!a} cannot be sent as JSON: {error}") from error
        if isinstance(turn, Fault):
            await send_broken(exchange, request, draft, turn)
        else:
            await send_whole(exchange, request, draft, turn.delay, turn._writing_seconds)

    def _describe(self, model: str) -> Json:
        return {
            "type": "model",
            "id": model,
            "display_name": model,
            "created_at": "2026-01-01T00:00:00Z",
            "lifecycle": "active",
            "capabilities": None,
            "max_input_tokens": self.context_window,
            "max_tokens": MAX_OUTPUT_TOKENS,
        }


def _is_plain_status(fault: Fault, body: Json) -> bool:
    """Whether the fault reaches the client as an HTTP status. Without a stream, an error in mid-reply does too."""
    return fault._kind == "status" or (fault._kind == "mid_stream" and not body.get("stream"))


def _reply_to_send(turn: Reply | Fault, script: Script, request: Request) -> Reply:
    """The turn's own reply or, for a fault, the reply that it breaks off."""
    if isinstance(turn, Reply):
        return turn
    return script.upcoming(request) or filler(turn._after)


def _parse(raw: bytes) -> Json:
    """Parse a body, or return {} for a bad one. Like the API, and unlike `json`, it rejects lone surrogates and NaN."""
    try:
        body = from_json(raw, allow_inf_nan=False)
    except ValueError:
        return {}
    return body if isinstance(body, dict) else {}


@contextmanager
def _checking(request: Request) -> Iterator[None]:
    if not request.body:
        raise Refused("The request body is not valid JSON, or is not an object with fields.")
    try:
        yield
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        # The rules assume the types that the SDK declares, and trip over anything else.
        raise Refused(f"A field of the request is missing or has the wrong type: {error!r}") from error
