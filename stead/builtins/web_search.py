"""Web search through a SearXNG server."""

import base64
import json
from typing import Annotated, Any

import httpx2
from pydantic import Field

from stead.builtins import web
from stead.builtins.base import SPARE_SECONDS, Builtin, Overrides, Prefix, Seconds, ToolSpec, checked
from stead.core.errors import ToolError, TransientError
from stead.core.text import clip
from stead.net import AllowList, Blocked, Guard
from stead.tools.context import Context
from stead.tools.headers import Headers
from stead.tools.tool import Options


class WebSearch(Builtin):
    """Searches with the SearXNG server at `url`, which must have the `json` format turned on."""

    @checked
    def __init__(
        self,
        *,
        url: str,
        headers: web.HeaderMap | None = None,
        results: Annotated[int, Field(ge=1, le=50)] = 8,
        seconds: Seconds = 20,
        options: Overrides = None,
        prefix: Prefix = "",
    ) -> None:
        try:
            given = httpx2.URL(url)
            base = given.copy_with(userinfo=b"")
            self._guard = Guard(_OneServer([base.netloc.decode()]), seconds)
            self._guard.check(str(base))
        except (httpx2.InvalidURL, ValueError, Blocked):
            raise self._definition_error("`url` must be the server's address, such as http://localhost:8080") from None
        self._url = base.copy_with(path=base.path.rstrip("/").removesuffix("/search") + "/search")
        if given.userinfo:
            login = base64.b64encode(f"{given.username}:{given.password}".encode()).decode()
            headers = {"Authorization": f"Basic {login}", **(headers or {})}
        self._headers = Headers(headers)
        self._results = results
        self._hidden = list(filter(None, [*self._headers.hidden, given.password]))
        read: Options = {
            "effect": "read",
            "outbound": True,
            "timeout": seconds + SPARE_SECONDS,
            "secrets": self._headers.secrets,
            "summary": "Search the web for: {query}",
        }
        self._set_tools([ToolSpec(self._web_search, read)], options, prefix)

    async def _web_search(
        self,
        ctx: Context,
        query: Annotated[str, Field(min_length=1, max_length=500)],
        page: Annotated[int, Field(ge=1, le=20)] = 1,
    ) -> list[dict[str, str]]:
        """Search the web, and get the title, the address and an extract of each result."""
        url = self._url.copy_merge_params({"q": query, "format": "json", "pageno": page})
        response = await web.get(self._guard, str(url), self._headers.filled(ctx.secrets))
        if response.status != 200:
            hint = " Its settings.yml must list json under search.formats." if response.status == 403 else ""
            raise ToolError(f"The search server answered with status {response.status}.{hint}")
        try:
            answer = json.loads(response.body)
            found = [_result(item) for item in answer["results"] if isinstance(item, dict) and item.get("url")]
        except (ValueError, LookupError, TypeError, RecursionError):
            raise ToolError("The search server's answer is not SearXNG's JSON.") from None
        if not found and answer.get("unresponsive_engines"):
            raise TransientError("Nothing was found, but some of the server's search engines did not answer.")
        return found[: self._results]


class _OneServer(AllowList):
    """Admits one host at any address, even a private one, since the operator chose it and not the model."""

    def admits_address(self, address: object, port: int) -> bool:
        return True


def _result(item: dict[str, Any]) -> dict[str, str]:
    limits = {"title": 200, "url": 1000, "content": 500}
    return {name: clip(str(item.get(name) or ""), limit) for name, limit in limits.items()}
