"""Work that several callers share."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


class SingleFlight:
    """Work that goes on when whoever began it is cancelled, and that the next caller joins instead of repeating."""

    def __init__(self) -> None:
        self._tasks: dict[object, asyncio.Task[Any]] = {}

    def join(self, key: object, work: Callable[[], Coroutine[Any, Any, T]]) -> Awaitable[T]:
        """Wait for the work under this key, starting it if need be. Cancelling the wait does not cancel the work."""
        return asyncio.shield(self.start(key, work))

    def start(self, key: object, work: Callable[[], Coroutine[Any, Any, T]]) -> "asyncio.Task[T]":
        if key not in self._tasks:
            self._tasks[key] = asyncio.create_task(work())
            self._tasks[key].add_done_callback(lambda _: self._on_done(key))
        return self._tasks[key]

    async def drain(self, seconds: float) -> int:
        """Wait for the work in flight, then give up on the rest and say how much that was."""
        deadline = asyncio.get_running_loop().time() + seconds
        while self._tasks and (left := deadline - asyncio.get_running_loop().time()) > 0:
            await asyncio.wait(list(self._tasks.values()), timeout=left)
        abandoned = list(self._tasks.values())
        for task in abandoned:
            task.cancel()
        await asyncio.gather(*abandoned, return_exceptions=True)
        return len(abandoned)

    def _on_done(self, key: object) -> None:
        task = self._tasks.pop(key)
        if not task.cancelled():
            task.exception()  # Whoever joined has seen it, and the next caller starts afresh.
