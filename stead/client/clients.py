"""The two clients. They differ only in how they send and sleep."""

import asyncio
import functools
import time
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from contextlib import aclosing, closing
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import httpx2

from stead.client import consents as consent_operations
from stead.client import downloads, incidents, operations, slack, triggers
from stead.client.exchange import Exchange, Outcome, Steps
from stead.client.operations import Moment, View
from stead.client.stream import Item, StreamReader
from stead.client.target import http_options
from stead.core.records import Run

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(operation: Callable[Concatenate[Exchange, P], Steps[T]]) -> Callable[Concatenate["Client", P], T]:
    """Make an operation into a method of `Client`, which performs the operation's steps one by one."""

    @functools.wraps(operation, assigned=("__name__", "__doc__"))
    def method(client: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        steps = operation(client._api, *args, **kwargs)
        outcome = None
        while True:
            try:
                step = steps.send(outcome)
            except StopIteration as done:
                result: T = done.value
                return result
            outcome = client._perform(step)

    return method


def _awaited(
    operation: Callable[Concatenate[Exchange, P], Steps[T]],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    """Make an operation into a method of `AsyncClient`."""

    @functools.wraps(operation, assigned=("__name__", "__doc__"))
    async def method(client: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        steps = operation(client._api, *args, **kwargs)
        outcome = None
        while True:
            try:
                step = steps.send(outcome)
            except StopIteration as done:
                result: T = done.value
                return result
            outcome = await client._perform(step)

    return method


class Client:
    """Calls Stead's REST API: by default at STEAD_URL with STEAD_API_KEY, or else the local stack's.

    It rides out an outage of up to `retry_seconds`, and no retry takes effect twice. Threads may share it.
    """

    def __init__(self, url: str | None = None, api_key: str | None = None, *, retry_seconds: float = 30) -> None:
        self._http = httpx2.Client(**http_options(url, api_key))
        self._api = Exchange(self._http, retry_seconds)
        self.url = str(self._http.base_url).rstrip("/")

    submit = _blocking(operations.submit)
    get = _blocking(operations.get)
    wait = _blocking(operations.wait)
    runs = _blocking(operations.runs)
    events = _blocking(operations.events)
    reviews = _blocking(operations.reviews)
    review = _blocking(operations.review)
    decide = _blocking(operations.decide)
    message = _blocking(operations.message)
    files = _blocking(downloads.files)
    download = _blocking(downloads.download)
    token = _blocking(operations.token)
    callback = _blocking(operations.callback)
    cancel = _blocking(operations.cancel)
    fork = _blocking(operations.fork)
    undo = _blocking(operations.undo)
    resume = _blocking(incidents.resume)
    pause = _blocking(incidents.pause)
    unpause = _blocking(incidents.unpause)
    pauses = _blocking(incidents.pauses)
    effects = _blocking(incidents.effects)
    schedules = _blocking(triggers.schedules)
    trigger_schedule = _blocking(triggers.trigger_schedule)
    deliveries = _blocking(triggers.deliveries)
    delivery = _blocking(triggers.delivery)
    retry_delivery = _blocking(triggers.retry_delivery)
    erase_delivery = _blocking(triggers.erase_delivery)
    confirm_consent = _blocking(consent_operations.confirm_consent)
    delete_consents = _blocking(consent_operations.delete_consents)
    consents = _blocking(consent_operations.consents)
    link_slack = _blocking(slack.link_slack)
    unlink_slack = _blocking(slack.unlink_slack)
    request = _blocking(operations.request)
    items = _blocking(operations.items)

    def stream(self, run: Run | str, *, view: View = "trace", after: int = 0) -> Generator[Item, None, None]:
        """Each stored event once and in order, with previews between them, until the run ends."""
        reader = StreamReader(self._api, operations.id_of(run), view, after)
        while True:
            outcome: Outcome | None = None
            try:
                with closing(self._http.send(reader.request(), stream=True)) as response:
                    if reader.accept(response):
                        for frame in httpx2.EventSource(response, max_event_size=None):
                            yield from reader.read_frame(frame.data)
                            if reader.ended:
                                return
                    else:
                        response.read()
                        outcome = response
            except httpx2.RequestError as error:
                outcome = error
            yield from reader.drop_preview()
            time.sleep(reader.pause_after(outcome))

    def effects_csv(self, **filters: Moment) -> Generator[str, None, None]:
        """The ledger as CSV, in pieces. It takes the filters of `effects`, and raises if it is cut short."""
        try:
            with closing(self._http.send(incidents.csv_request(self._api, filters), stream=True)) as response:
                if not response.is_success:
                    response.read()
                    raise self._api.failure(response)
                yield from response.iter_text()
        except httpx2.RequestError as error:
            raise self._api.failure(error) from error

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _perform(self, step: httpx2.Request | float) -> Outcome | None:
        if not isinstance(step, httpx2.Request):
            time.sleep(step)
            return None
        try:
            return self._http.send(step)
        except httpx2.RequestError as error:
            return error


class AsyncClient:
    """`Client` for asyncio: the same methods, awaited."""

    def __init__(self, url: str | None = None, api_key: str | None = None, *, retry_seconds: float = 30) -> None:
        self._http = httpx2.AsyncClient(**http_options(url, api_key))
        self._api = Exchange(self._http, retry_seconds)
        self.url = str(self._http.base_url).rstrip("/")

    submit = _awaited(operations.submit)
    get = _awaited(operations.get)
    wait = _awaited(operations.wait)
    runs = _awaited(operations.runs)
    events = _awaited(operations.events)
    reviews = _awaited(operations.reviews)
    review = _awaited(operations.review)
    decide = _awaited(operations.decide)
    message = _awaited(operations.message)
    files = _awaited(downloads.files)
    download = _awaited(downloads.download)
    token = _awaited(operations.token)
    callback = _awaited(operations.callback)
    cancel = _awaited(operations.cancel)
    fork = _awaited(operations.fork)
    undo = _awaited(operations.undo)
    resume = _awaited(incidents.resume)
    pause = _awaited(incidents.pause)
    unpause = _awaited(incidents.unpause)
    pauses = _awaited(incidents.pauses)
    effects = _awaited(incidents.effects)
    schedules = _awaited(triggers.schedules)
    trigger_schedule = _awaited(triggers.trigger_schedule)
    deliveries = _awaited(triggers.deliveries)
    delivery = _awaited(triggers.delivery)
    retry_delivery = _awaited(triggers.retry_delivery)
    erase_delivery = _awaited(triggers.erase_delivery)
    confirm_consent = _awaited(consent_operations.confirm_consent)
    delete_consents = _awaited(consent_operations.delete_consents)
    consents = _awaited(consent_operations.consents)
    link_slack = _awaited(slack.link_slack)
    unlink_slack = _awaited(slack.unlink_slack)
    request = _awaited(operations.request)
    items = _awaited(operations.items)

    async def stream(self, run: Run | str, *, view: View = "trace", after: int = 0) -> AsyncGenerator[Item, None]:
        """Each stored event once and in order, with previews between them, until the run ends."""
        reader = StreamReader(self._api, operations.id_of(run), view, after)
        while True:
            outcome: Outcome | None = None
            try:
                async with aclosing(await self._http.send(reader.request(), stream=True)) as response:
                    if reader.accept(response):
                        async for frame in httpx2.EventSource(response, max_event_size=None):
                            for item in reader.read_frame(frame.data):
                                yield item
                            if reader.ended:
                                return
                    else:
                        await response.aread()
                        outcome = response
            except httpx2.RequestError as error:
                outcome = error
            for item in reader.drop_preview():
                yield item
            await asyncio.sleep(reader.pause_after(outcome))

    async def effects_csv(self, **filters: Moment) -> AsyncGenerator[str, None]:
        """The ledger as CSV, in pieces. It takes the filters of `effects`, and raises if it is cut short."""
        try:
            request = incidents.csv_request(self._api, filters)
            async with aclosing(await self._http.send(request, stream=True)) as response:
                if not response.is_success:
                    await response.aread()
                    raise self._api.failure(response)
                async for text in response.aiter_text():
                    yield text
        except httpx2.RequestError as error:
            raise self._api.failure(error) from error

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _perform(self, step: httpx2.Request | float) -> Outcome | None:
        if not isinstance(step, httpx2.Request):
            await asyncio.sleep(step)
            return None
        try:
            return await self._http.send(step)
        except httpx2.RequestError as error:
            return error
