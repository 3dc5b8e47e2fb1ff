"""Requests to HTTP APIs."""

from typing import Any, Literal

from stead.builtins import web
from stead.builtins.base import (
    CHARACTERS,
    SPARE_SECONDS,
    Builtin,
    Characters,
    Count,
    Overrides,
    Prefix,
    Seconds,
    ToolSpec,
    checked,
    masked,
)
from stead.core.errors import ToolError, TransientError
from stead.core.text import clip, dumps
from stead.net import AllowList, Blocked, Guard, NoAnswer, Response, Unreachable
from stead.tools.context import Context
from stead.tools.headers import Headers
from stead.tools.tool import Options

_SHOWN_HEADERS = ("content-type", "location", "link", "retry-after")
# Not every 4xx: frameworks send 406 after the action has run, and proxies send 408 or 499 while it is running.
_REFUSALS = (400, 401, 402, 403, 404, 405, 407, *range(409, 418), 421, 422, 423, 425, 426, 428, 429, 431, 451)
# These ask for the request to be sent again elsewhere, but some frameworks also send them after the action.
_SEND_ELSEWHERE = (307, 308)


class HTTP(Builtin):
    """Calls APIs on the hosts in `allow`. Every one of them is sent `headers`."""

    @checked
    def __init__(
        self,
        *,
        allow: web.Allow,
        headers: web.HeaderMap | None = None,
        about: str = "",
        seconds: Seconds = 30,
        max_bytes: Count = 1_000_000,
        max_characters: Characters = CHARACTERS,
        options: Overrides = None,
        prefix: Prefix = "",
    ) -> None:
        self._headers = Headers(headers)
        self._characters = max_characters
        self._hidden = self._headers.hidden
        confidential = bool(self._hidden or self._headers.secrets)
        self._guard = Guard(AllowList(allow), seconds, max_bytes, confidential=confidential)
        if self._guard.allow.admits_any_host and confidential:
            raise self._definition_error(
                "with * in `allow`, the model could send `headers` to anyone. List the API's hosts"
            )
        note = f"Allowed hosts: {', '.join(allow)}. {about}"
        shared: Any = {"timeout": seconds + SPARE_SECONDS, "secrets": self._headers.secrets}
        read: Options = {"effect": "read", "outbound": True, "summary": "GET {url}"}
        send: Options = {"effect": "irreversible", "summary": "{method} {url}"}
        declared = [ToolSpec(self._http_get, read | shared, note), ToolSpec(self._http_send, send | shared, note)]
        self._set_tools(declared, options, prefix)
        self.tools[1].preview(self._preview)

    async def _http_get(self, ctx: Context, url: str) -> str:
        """Send a GET request to an API, and get the status and the body.

        Args:
            url: A full http:// or https:// address, with its query.
        """
        response = await web.get(self._guard, url, self._headers.filled(ctx.secrets))
        if response.status >= 400:
            raise ToolError(self._describe_response(ctx, response))
        return self._describe_response(ctx, response)

    async def _http_send(
        self,
        ctx: Context,
        method: Literal["POST", "PUT", "PATCH", "DELETE"],
        url: str,
        body: dict[str, Any] | list[Any] | str | None = None,
        content_type: Literal[
            "application/json", "application/x-www-form-urlencoded", "application/xml", "text/plain"
        ] = "application/json",
    ) -> str:
        """Send a request that changes something to an API, and get the status and the body.

        Args:
            url: A full http:// or https:// address, with its query.
            body: An object or a list is sent as JSON, and a string as it is.
        """
        headers = {"Idempotency-Key": ctx.idempotency_key} if ctx.idempotency_key else {}
        if body is not None:
            headers["Content-Type"] = content_type
        headers |= self._headers.filled(ctx.secrets)
        try:
            response = await self._guard.request(method, url, headers=headers, content=_body_text(body).encode())
        except Blocked as error:
            raise ToolError(str(error)) from error
        except Unreachable as error:
            raise TransientError(str(error)) from error
        if response.status in _REFUSALS:
            raise ToolError(self._describe_response(ctx, response))
        if response.status >= 400 or response.status in _SEND_ELSEWHERE:
            # The server may have acted. Any error but ToolError and TransientError makes the outcome unknown.
            raise NoAnswer(self._describe_response(ctx, response))
        return self._describe_response(ctx, response)

    def _preview(self, ctx: Context, arguments: dict[str, Any]) -> str:
        try:
            url = self._guard.check(arguments["url"])
        except Blocked as error:
            raise ToolError(str(error)) from error
        return f"{arguments['method']} {url}\n\n{_body_text(arguments['body'])}".rstrip()

    def _describe_response(self, ctx: Context, response: Response) -> str:
        # Masked before any cut, whose place the model can choose by padding a request that is echoed.
        headers = {name: masked(ctx, response.headers[name]) for name in _SHOWN_HEADERS if name in response.headers}
        lines = [f"{name}: {clip(value, 400)}" for name, value in headers.items()]
        text = web.text_of(response)
        if text is None:
            text = "[The body is not text.]"
        else:
            text = masked(ctx, text)
            if response.cut or len(text) > self._characters:
                text = f"{text[: self._characters]}\n[Cut here. Ask the API for less at a time.]"
        return "\n".join([f"Status {response.status}", *lines, "", text]).rstrip()


def _body_text(body: Any) -> str:
    if body is None:
        return ""
    if isinstance(body, str):
        return body
    return dumps(body)
