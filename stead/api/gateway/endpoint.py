"""What a request to a gateway passes before the MCP SDK sees it."""

import re
from contextlib import suppress
from importlib import import_module
from types import ModuleType
from urllib.parse import urlsplit

from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send

from stead.api import identity, problems
from stead.api.backend import Backend
from stead.api.gateway.calls import Visit
from stead.api.guard import read_body, replaying
from stead.api.parsing import parse_json
from stead.core.errors import Forbidden, Invalid, Malformed, NotFound, Refused
from stead.core.policy import Caller
from stead.core.records import AgentCard
from stead.core.text import clip, visible
from stead.store import workers
from stead.store.database import DatabaseAway
from stead.threads import off_loop

PATH = "/mcp/{name}"

_LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:[0-9]{1,5})?")
_USER = re.compile(r"[^\x00]{1,200}")


class Endpoint:
    """It keeps nothing between requests, so any replica can answer any of them."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            visit = await self._admit(request)
            body = await read_body(request, self._backend.settings.max_body_bytes)
            server = await off_loop(_check_and_load, body)
        except (Refused, DatabaseAway) as error:
            await problems.respond(error)(scope, receive, send)
            return
        except ClientDisconnect:
            return
        await server.answer(visit, scope, replaying(body, receive), send)

    async def _admit(self, request: Request) -> Visit:
        backend = self._backend
        _check_origin(request, backend.settings.public_url)
        caller = request.state.caller = await identity.by_key(backend, request)
        caller.require("submit")
        card = await self._card(request.path_params["name"], caller)
        return Visit(backend, request, caller, card, _user(request))

    async def _card(self, name: str, caller: Caller) -> AgentCard:
        card = None
        if name.isprintable():
            async with self._backend.db.connection() as connection:
                card = await workers.agent(connection, name)
        if card is None or card.gateway is None or not caller.sees(card):
            raise NotFound(f"No worker has published a gateway {clip(visible(name), 80)} that this key may use.")
        return card


def _check_and_load(body: bytes) -> ModuleType:
    """Refuse JSON that is too costly or cannot be stored. Load the SDK, which an API with no gateway never needs."""
    with suppress(Malformed):  # The SDK answers that as JSON-RPC does.
        parse_json(body)
    return import_module("stead.api.gateway.server")


def _check_origin(request: Request, public_url: str | None) -> None:
    """Refuse a request from a web page that is not Stead's own.

    An origin that equals the Host header proves nothing by itself: with DNS rebinding, both name the page's site.
    """
    for origin in request.headers.getlist("origin"):
        host = origin.lower().partition("://")[2]
        is_local = _LOOPBACK.fullmatch(host) and host == request.headers.get("host", "").lower()
        public = urlsplit(public_url or "")
        is_public = public_url and origin.lower() == f"{public.scheme}://{public.netloc}".lower()
        if not (is_local or is_public):
            raise Forbidden(f"A gateway takes no request from a page of {clip(visible(origin), 200)}.")


def _user(request: Request) -> str | None:
    for name in request.query_params:
        if name != "user" and not name.startswith("_"):
            raise Invalid(f"{clip(visible(name), 80)}: there is no such query parameter. This route takes: user.")
    user = request.query_params.get("user")
    if user is not None and not _USER.fullmatch(user):
        raise Invalid("user: it takes 1 to 200 characters.")
    return user
