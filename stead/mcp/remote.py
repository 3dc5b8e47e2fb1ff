"""Connecting to a server by its URL: over Streamable HTTP, or the HTTP with SSE that came before it in 2024."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import httpx2
from mcp import Client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from stead.core.errors import SteadError
from stead.core.text import describe
from stead.mcp import failures

_LONGEST_EVENT = 16_000_000
_CONNECT_SECONDS = 10
_MAY_BE_THE_OLDER_TRANSPORT = (400, 404, 405)
"""The specification has a client try the older transport when its first POST gets one of these."""


@asynccontextmanager
async def connect(
    url: str,
    headers: Mapping[str, str],
    auth: httpx2.Auth | None,
    on_token: Callable[[str], None] | None,
    **options: Any,
) -> AsyncIterator[Client]:
    """Open a client with these `options`. A refusal names the HTTP status, which the SDK's own error leaves out."""
    status = 0

    async def note_status(response: httpx2.Response) -> None:
        nonlocal status
        status = response.status_code

    async def note_token(request: httpx2.Request) -> None:
        if on_token and (token := request.headers.get("authorization", "").partition(" ")[2]):
            on_token(token)

    def http_client(**_: Any) -> httpx2.AsyncClient:
        timeout = httpx2.Timeout(None, connect=_CONNECT_SECONDS)
        hooks: Any = {"request": [note_token], "response": [note_status]}
        return httpx2.AsyncClient(headers=dict(headers), auth=auth, timeout=timeout, event_hooks=hooks)

    async with AsyncExitStack() as stack:
        http = await stack.enter_async_context(http_client())
        try:
            transport = streamable_http_client(url, http_client=http, max_sse_event_size=_LONGEST_EVENT)
            client = await stack.enter_async_context(Client(transport, **options))
        except Exception as error:
            if status < 400 or failures.is_about_sign_in(error):
                raise
            kind = failures.Unauthorized if status in (401, 403) else SteadError
            refusal = kind(f"it answered HTTP {status} ({describe(error)}). Check `url` and `headers`.")
            if status not in _MAY_BE_THE_OLDER_TRANSPORT:
                raise refusal from error
            try:
                older = sse_client(url, httpx_client_factory=http_client, max_sse_event_size=_LONGEST_EVENT)  # type: ignore[arg-type]
                client = await stack.enter_async_context(Client(older, mode="legacy", **options))
            except Exception as older_error:
                if failures.is_about_sign_in(older_error):
                    raise
                raise refusal from older_error
        yield client
