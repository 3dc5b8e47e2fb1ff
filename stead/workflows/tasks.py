"""The things that a run's workflow does at once."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from temporalio import workflow

T = TypeVar("T")


class Tasks:
    def __init__(self) -> None:
        self._running: list[asyncio.Task[Any]] = []
        self._cancelled = False
        self.failed = False
        """An activity gave up, or workflow code raised. Either is a bug in Stead."""

    def start(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T | None]":
        task = asyncio.create_task(self._guard(work))
        task.add_done_callback(lambda _: work.close())
        self._running = [*(other for other in self._running if not other.done()), task]
        return task

    def cancel(self) -> None:
        self._cancelled = True
        for task in self._running:
            task.cancel()

    async def _guard(self, work: Coroutine[Any, Any, T]) -> T | None:
        try:
            return await work
        except Exception:
            if not self._cancelled:
                workflow.logger.exception("The run cannot go on")
                self.failed = True
            return None
