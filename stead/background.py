"""Tasks that run beside a process's main work, and how they stop."""

import asyncio
from collections.abc import AsyncIterator, Collection, Coroutine
from contextlib import asynccontextmanager
from typing import Any


@asynccontextmanager
async def running(*jobs: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    """Run these until the block ends."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        yield
    finally:
        await _cancel(tasks)


async def drain(tasks: Collection["asyncio.Task[Any]"], seconds: float) -> None:
    """Wait this long for the tasks to finish, and cancel those that have not."""
    if tasks:
        _, late = await asyncio.wait(tasks, timeout=seconds)
        await _cancel(late)


async def _cancel(tasks: Collection["asyncio.Task[Any]"]) -> None:
    # Again until it takes: Python 3.11's `wait_for` swallows a cancellation that comes just as its work finishes.
    while tasks:
        for task in tasks:
            task.cancel()
        _, tasks = await asyncio.wait(tasks, timeout=1)
