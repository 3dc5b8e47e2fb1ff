"""A scripted, strict stand-in for Anthropic's Messages API."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from time import monotonic
from typing import Self

from pydantic_core import from_json

from stead.testing.blocks import read_block
from stead.testing.cache import Cache, breakpoints
from stead.testing.delivery import send_broken, send_error, send_whole
from stead.testing.errors import Json, Refused
from stead.testing.message import compose, filler
from stead.testing.prompt import Prompt, Reader
from stead.testing.request import Request
from stead.testing.rules import check_order, check_parameters, known_parameters
from stead.testing.script import Script, Turns
from stead.testing.server import Exchange, Server
from stead.testing.signatures import Signer
from stead.testing.traits import MAX_OUTPUT_TOKENS
from stead.testing.turns import Fault, Reply

MAX_BODY_BYTES = 32_000_000

_MESSAGES = ("POST", "/v1/messages")
_COUNT_TOKENS = ("POST", "/v1/messages/count_tokens")


class FakeModel:
    """Serves the API at `url` inside a `with` block. It answers from scripts and refuses what the real one would.

    `requests` holds every POST to /v1/messages in order, unless `record` is false. `refused` holds the error
    message of each request that broke a rule or had no script; scripted faults are not in it.
    """

    def __init__(self, *, port: int = 0, context_window: int = 1_000_000, record: bool = True) -> None:
        self.context_window = context_window
        self.requests: list[Request] = []
        self.refused: list[str] = []
        self._port = port
        self._record = record
        self._scripts: list[Script] = []
        self._reader = Reader()
        self._cache = Cache()
        self._paused: set[bytes] = set()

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
        """The value for ANTHROPIC_BASE_URL."""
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
        request = Request(_parse(exchange.raw), exchange.raw, exchange.headers, monotonic())
        route = (exchange.method, exchange.path)
        if route == _MESSAGES and self._record:
            self.requests.append(request)
        try:
            _check_envelope(request)
            if route == _MESSAGES:
                await self._answer(exchange, request)
            elif route == _COUNT_TOKENS:
                prompt, _, _ = self._check(request, counting=True)
                await exchange.json(200, {"input_tokens": prompt.tokens})
            elif exchange.method == "GET" and exchange.path.startswith("/v1/models/"):
                await exchange.json(200, self._describe(exchange.path.removeprefix("/v1/models/")))
            else:
                raise Refused(f"FakeModel does not serve {exchange.method} {exchange.path}", 404)
        except Refused as refusal:
            self.refused.append(refusal.message)
            await send_error(exchange, request, Fault(refusal.status, message=refusal.message))
        except asyncio.CancelledError:
            request.disconnected = not exchange.ended
            raise

    def _check(self, request: Request, *, counting: bool) -> tuple[Prompt, list[tuple[int, str]], Signer]:
        body = request.body
        if not body:
            raise Refused("The request body is not valid JSON, or is not an object with fields.")
        try:
            check_parameters(body, request.headers.get("anthropic-beta", ""), counting=counting)
            prompt = self._reader.read(body)
            check_order(body, prompt, self._paused)
            return prompt, breakpoints(body, prompt), Signer(body, prompt)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            # The rules assume the types that the SDK declares, and trip over anything else.
            raise Refused(f"A field of the request is missing or has the wrong type: {error!r}") from error

    async def _answer(self, exchange: Exchange, request: Request) -> None:
        prompt, marks, signer = self._check(request, counting=False)
        if prompt.tokens > self.context_window:
            raise Refused(f"prompt is too long: {prompt.tokens} tokens > {self.context_window} maximum")
        body = request.body
        goal = request.goal
        script = next((script for script in reversed(self._scripts) if script.match in goal), None)
        if script is None:
            raise Refused(f"FakeModel: no script matches {goal[:200]!r}. Add one with script().")
        turn = await script.answer(request, self._threads)
        if isinstance(turn, Fault) and _is_plain_status(turn, body):
            await send_error(exchange, request, turn)
            return
        reply = _reply_to_send(turn, script, request)
        usage = self._cache.use(body, prompt, marks, request.at)
        try:
            draft = compose(reply, body, usage, signer)
        except (TypeError, ValueError) as error:
            raise Refused(f"FakeModel: {reply!a} cannot be sent as JSON: {error}") from error
        if draft.message["stop_reason"] == "pause_turn":
            self._paused.update(read_block(last, "assistant", "").digest for last in draft.message["content"][-1:])
        if isinstance(turn, Fault):
            await send_broken(exchange, request, draft, turn)
        else:
            await send_whole(exchange, request, draft, turn.delay)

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


def _check_envelope(request: Request) -> None:
    if len(request.raw) > MAX_BODY_BYTES:
        raise Refused("Request exceeds the maximum allowed number of bytes.", 413)
    headers = request.headers
    if not (headers.get("authorization", "").removeprefix("Bearer").strip() or headers.get("x-api-key")):
        raise Refused("Authentication is required. Send any key as `Authorization: Bearer <key>`.", 401)
    if "anthropic-version" not in headers:
        raise Refused("anthropic-version: header is required")
