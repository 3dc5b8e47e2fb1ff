"""The REST API, for commands."""

import json
import time
import uuid
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import httpx2

from stead.cli.environment import settings_with_stack
from stead.core.errors import Refused, SteadError
from stead.core.text import describe

_TRIES = 4


class Remote:
    def __init__(self, url: str, key: str) -> None:
        if not (key.isascii() and key.isprintable()):
            raise SteadError("STEAD_API_KEY holds a character that a key cannot have.")
        self._url = url.rstrip("/")
        self._http = httpx2.Client(
            headers={"Authorization": f"Bearer {key.strip()}"}, timeout=httpx2.Timeout(45, connect=5)
        )

    @classmethod
    def find(cls) -> "Remote":
        settings = settings_with_stack("STEAD_URL")
        if not settings.url:
            raise SteadError(f"No stack is running on {settings.home}. Start one with `stead up`, or set STEAD_URL.")
        if not settings.api_key:
            raise SteadError(f"Set STEAD_API_KEY to a key for {settings.url}.")
        return cls(settings.url, settings.api_key)

    def get(self, *path: str, **query: Any) -> Any:
        return self.request("GET", path, params={name: value for name, value in query.items() if value is not None})

    def post(self, *path: str, **body: Any) -> Any:
        content = json.dumps({name: value for name, value in body.items() if value is not None})
        return self.request("POST", path, content=content, headers={"Idempotency-Key": uuid.uuid4().hex})

    def every(self, *path: str, **query: Any) -> Iterator[Any]:
        cursor = None
        while True:
            page = self.get(*path, cursor=cursor, **query)
            yield from page["items"]
            if (cursor := page["next"]) is None:
                return

    def request(self, method: str, path: tuple[str, ...], **options: Any) -> Any:
        url = "/".join([self._url, "v1", *(quote(part, safe="", errors="replace") for part in path)])
        for attempt in range(1, _TRIES + 1):
            try:
                response = self._http.request(method, url, **options)
            except (httpx2.HTTPError, httpx2.InvalidURL) as error:
                raise Refused(503, f"Cannot reach Stead at {self._url} ({describe(error)}). Is it running?") from error
            if response.status_code != 503 or attempt == _TRIES:
                break
            time.sleep(1)
        try:
            answer = response.json() if response.content else None
            if response.is_success:
                return answer
            raise Refused(response.status_code, answer["detail"])  # type: ignore[index]
        except (ValueError, LookupError, TypeError):
            raise SteadError(
                f"{self._url} answered {response.status_code}, and not as Stead does. Check STEAD_URL."
            ) from None
