"""Ends the reading of an answer's body when the answer is closed."""

from collections.abc import AsyncGenerator
from typing import Self, cast

import httpx2


class ClosingBody(httpx2.AsyncByteStream):
    """The SDKs leave httpx's generators to the garbage collector when a stream fails partway.

    The collector may run on any thread, where it races the event loop to close them. This is an iterator and no
    generator, so that nothing else closes them.
    """

    def __init__(self, body: httpx2.AsyncByteStream) -> None:
        self._body = body
        self._chunks = aiter(body)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        return await anext(self._chunks)

    async def aclose(self) -> None:
        try:
            await self._body.aclose()
        finally:
            await cast(AsyncGenerator[bytes, None], self._chunks).aclose()
