"""What every request under /v1 passes first: who sent it, how large it is, and whether its text can be kept."""

from urllib.parse import unquote

from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stead.api import identity, problems
from stead.api.backend import Backend
from stead.api.parsing import parse_body
from stead.core.errors import Invalid, Refused, TooLarge
from stead.store.database import DatabaseAway
from stead.threads import off_loop


class Guard:
    def __init__(self, app: ASGIApp, backend: Backend) -> None:
        self._app = app
        self._backend = backend

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not scope["path"].startswith("/v1"):
            await self._app(scope, receive, send)
            return
        request = Request(scope, receive)
        try:
            request.state.caller = await identity.authenticate(self._backend, request)
            if "\x00" in scope["path"] + unquote(scope["query_string"].decode("latin-1")):
                raise Invalid("The URL holds a NUL character.")
            body = await read_body(request, self._backend.settings.max_body_bytes)
            request.state.body = None
            if body:
                request.state.body = await off_loop(parse_body, body)
        except (Refused, DatabaseAway) as error:
            await problems.respond(error)(scope, receive, send)
            return
        except ClientDisconnect:
            return

        # Every body is JSON, whatever `curl -d` calls it.
        others = [(name, value) for name, value in scope["headers"] if name != b"content-type"]
        scope["headers"] = [*others, (b"content-type", b"application/json")]

        async def send_private(message: Message) -> None:
            # A proxy may cache what it served for a cookie, and a browser keeps it after sign-out.
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.setdefault("Cache-Control", "no-store")
                headers.setdefault("X-Content-Type-Options", "nosniff")
            await send(message)

        await self._app(scope, replaying(body, receive), send_private)


def replaying(body: bytes, receive: Receive) -> Receive:
    """Let an application read a body that has been read already."""
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        if unread:
            return unread.pop()
        return await receive()

    return replay


async def read_body(request: Request, limit: int) -> bytes:
    """Raises `TooLarge` as soon as the body is known to have more than `limit` bytes."""
    too_large = TooLarge(f"A request body may have at most {limit:,} bytes.")
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > limit:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise too_large
    return bytes(body)
