"""Sends every request with a token to an application of its own, so that no route written for keys ever sees one."""

from collections import Counter

from fastapi import FastAPI, Request, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from stead.api import problems
from stead.api.backend import Backend
from stead.api.end_users import routes
from stead.api.end_users.tokens import token_of
from stead.core.errors import Forbidden, LimitReached

MAX_OPEN_REQUESTS = 10


class EndUsers:
    """Middleware, inside the guard that authenticates."""

    def __init__(self, app: ASGIApp, backend: Backend) -> None:
        self._for_others = app
        self._for_tokens = _create_app(backend)
        self._open: Counter[str] = Counter()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        token = token_of(Request(scope)) if scope["type"] == "http" else None
        if token is None:
            await self._for_others(scope, receive, send)
            return
        if self._open[token.id] >= MAX_OPEN_REQUESTS:
            message = f"This token may have {MAX_OPEN_REQUESTS} requests and streams open at once."
            await problems.respond(LimitReached(message, retry_after=1))(scope, receive, send)
            return
        self._open[token.id] += 1
        try:
            await self._for_tokens(scope, receive, send)
        finally:
            self._open[token.id] -= 1
            if not self._open[token.id]:
                del self._open[token.id]


def _create_app(backend: Backend) -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.state.backend = backend
    for kind in problems.HANDLED:
        app.add_exception_handler(kind, problems.handle)
    for no_such_route in (404, 405):
        app.add_exception_handler(no_such_route, _refuse)
    app.include_router(routes.router)
    return app


async def _refuse(request: Request, error: Exception) -> Response:
    return problems.respond(Forbidden("A token reaches only its conversation's messages and confirmations."))
