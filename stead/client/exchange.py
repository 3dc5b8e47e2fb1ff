"""One request with its retries, as a generator of steps that does no I/O, so that both clients can share it."""

import json
import random
import time
import uuid
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeVar
from urllib.parse import quote

import httpx2
from pydantic import RootModel
from pydantic_core import to_jsonable_python

from stead.core import retry_after
from stead.core.errors import APIError, SteadError
from stead.core.text import clean, describe

T = TypeVar("T")

Outcome = httpx2.Response | httpx2.RequestError
Steps = Generator[httpx2.Request | float, Outcome | None, T]
"""Yields a request to send and is given its outcome, or yields seconds to sleep."""

NULL = RootModel[None](None)
"""Sent as a body's null, where None would be left out."""

_LONG_POLL = 25
_RETRYABLE_STATUSES = (None, 429, 502, 503, 504)
_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout)


@dataclass
class Backoff:
    """How long to keep trying, counted from the first failure."""

    seconds: float
    _first_failure: float | None = None
    _pause: float = field(default=0.1, init=False)

    def pause_after(self, error: APIError, deadline: float | None = None) -> float:
        """The seconds to sleep before the next try. Raises the error when there is to be none."""
        now = time.monotonic()
        if self._first_failure is None:
            self._first_failure = now
        left = self._first_failure + self.seconds - now
        if deadline is not None:
            left = min(left, deadline - now)
        if error.status not in _RETRYABLE_STATUSES or left <= (error.retry_after or 0):
            raise error
        pause = self._pause * random.uniform(0.5, 1)
        self._pause = min(self._pause * 2, 3)
        return min((error.retry_after or 0) + pause, left)


@dataclass(frozen=True)
class Exchange:
    http: httpx2.Client | httpx2.AsyncClient
    retry_seconds: float

    def call(
        self,
        method: str,
        path: Sequence[str],
        *,
        query: Mapping[str, Any] | None = None,
        body: Mapping[str, Any] | None = None,
        key: str | None = None,
        repeatable: bool = False,
        poll_until: float | None = None,
        raw: bool = False,
    ) -> Steps[Any]:
        """The answer's JSON, or with `raw` its bytes.

        A request that could take effect twice is repeated only if it surely took none.
        With `poll_until`, a monotonic time, it is a long poll, and neither it nor its retries go far past that.
        """
        headers = {"Idempotency-Key": key} if key else {}
        request = self.build(method, path, query, body, headers)
        repeatable = repeatable or key is not None or method in ("GET", "PUT")
        backoff = Backoff(self.retry_seconds)
        while True:
            if poll_until is not None:
                seconds = round(min(max(0, poll_until - time.monotonic()), _LONG_POLL), 3)
                request = self.build(method, path, {**(query or {}), "wait": seconds}, body, {}, seconds + 10)
            outcome = yield request
            assert outcome is not None
            if isinstance(outcome, httpx2.Response) and outcome.is_success:
                if raw:
                    return outcome.content
                if outcome.status_code == 204:
                    return None
                try:
                    return outcome.json()
                except ValueError:
                    raise self.failure(outcome, key) from None
            error = self.failure(outcome, key)
            if not (repeatable or isinstance(outcome, _NEVER_SENT) or error.status == 429):
                raise error
            yield backoff.pause_after(error, poll_until)

    def build(
        self,
        method: str,
        path: Sequence[str],
        query: Mapping[str, Any] | None,
        body: Mapping[str, Any] | None,
        headers: Mapping[str, str],
        timeout: float | None = None,
    ) -> httpx2.Request:
        for part in path:
            if part in ("", ".", ".."):  # It would name another route.
                raise APIError(f"There is nothing with the id {part!r}.", 404)
        url = "/".join(["/v1", *(quote(part, safe="", errors="replace") for part in path)])
        params = {name: _parameter(value) for name, value in _without_none(query).items()}
        try:
            content = None
            if body is not None:
                content = json.dumps(_without_none(body), default=to_jsonable_python)
                headers = {**headers, "Content-Type": "application/json"}
            return self.http.build_request(
                method,
                url,
                params=params,
                content=content,
                headers=headers,
                timeout=httpx2.USE_CLIENT_DEFAULT if timeout is None else timeout,
            )
        except (httpx2.InvalidURL, TypeError, ValueError, RecursionError) as error:
            raise SteadError(f"That request cannot be sent: {describe(error)}") from error

    def failure(self, outcome: Outcome, key: str | None = None) -> APIError:
        where = str(self.http.base_url).rstrip("/")
        if isinstance(outcome, httpx2.RequestError):
            message = f"No answer came from Stead at {where} ({describe(outcome)}). The request may have taken effect."
            if isinstance(outcome, _NEVER_SENT):
                message = f"Cannot reach Stead at {where} ({describe(outcome)}). Is it running?"
            error = APIError(message, idempotency_key=key)
            error.__cause__ = outcome
            return error
        try:
            message = str(outcome.json()["detail"])
        except (ValueError, LookupError, TypeError):
            advice = "Is Stead running behind it?" if outcome.status_code in _RETRYABLE_STATUSES else "Check STEAD_URL."
            message = f"{where} answered {outcome.status_code}, and not as Stead does. {advice}"
        return APIError(message, outcome.status_code, retry_after.seconds(outcome.headers.get("retry-after")), key)


def idempotency_key(given: str | None) -> str:
    if given is None:
        return uuid.uuid4().hex
    if not (0 < len(given) <= 255 and given.isascii() and given.isprintable() and given == given.strip()):
        raise SteadError("An idempotency key is 1 to 255 printable ASCII characters, with no space at either end.")
    return given


def _parameter(value: Any) -> Any:
    if isinstance(value, datetime):
        if value.utcoffset() is None:
            raise SteadError(f"The time {value} has no time zone. Give it one, as in datetime.now(UTC).")
        return value.isoformat()
    if isinstance(value, str):
        return clean(value)
    return value


def _without_none(values: Mapping[str, Any] | None) -> dict[str, Any]:
    return {name: value for name, value in (values or {}).items() if value is not None}
