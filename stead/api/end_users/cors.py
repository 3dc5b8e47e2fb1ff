"""Lets pages of other origins call the API."""

from collections.abc import Sequence

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send


def admit_origins(app: ASGIApp, origins: Sequence[str]) -> ASGIApp:
    """Wrap the whole application, so that a page can read every error too, a 500 included.

    Credentials are not allowed, so a browser gives such a page nothing that it fetched with the console's cookie.
    """
    if not origins:
        return app
    with_cors = CORSMiddleware(
        app,
        allow_origins=origins,
        allow_methods=("GET", "POST"),
        allow_headers=("Authorization", "Content-Type", "Cache-Control", "Idempotency-Key", "Last-Event-ID"),
        expose_headers=("Retry-After",),
    )

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        chosen = with_cors if scope["path"].startswith("/v1/") else app
        await chosen(scope, receive, send)

    return serve
