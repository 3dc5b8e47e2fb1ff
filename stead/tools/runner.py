"""Runs users' code away from the worker's own event loop, so that a tool that blocks starves no heartbeat."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import inspect
import sys
import threading
import time
import traceback
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, Literal

from stead.core.errors import ToolError, TransientError
from stead.core.text import clean, clip, describe
from stead.threads import off_loop
from stead.tools.context import Context
from stead.tools.results import masked
from stead.tools.secrets import Mask, Secrets

Kind = Literal["returned", "tool_error", "transient", "exception", "timeout", "not_begun"]

BLOCKED_SECONDS = 5.0
"""The tools' loop counts as blocked when it has not turned for this long."""
_TICK_SECONDS = 0.25

_current_job: "contextvars.ContextVar[Job | None]" = contextvars.ContextVar("job", default=None)


@dataclass(frozen=True)
class Attempt:
    """How a piece of users' code ended."""

    kind: Kind
    value: Any = None
    error: BaseException | None = None
    mask: Mask | None = None
    blocks_loop: bool = False
    """It timed out while it held the loop that all async tools share. Another attempt would block another worker."""

    @property
    def did_nothing(self) -> bool:
        return self.kind in ("tool_error", "transient", "not_begun")

    @property
    def message(self) -> str:
        if self.error is None:
            return "It did not finish in time."
        words = describe(self.error, self.mask)
        if not self.did_nothing:
            return words
        without_type = words.partition(": ")[2] or words
        return clean(clip(without_type, 2000))


class Job:
    """Code that is running. It goes on when its waiter is cancelled, unless `cancel` is called."""

    def __init__(self, runner: "Runner", name: str, mask: Mask | None) -> None:
        self.name = name
        self._runner = runner
        self._mask = mask
        self._outcome: concurrent.futures.Future[Attempt] = concurrent.futures.Future()
        self._waiter = asyncio.wrap_future(self._outcome)
        self._begun = threading.Lock()
        self._cancel: Callable[[], object] | None = None

    async def wait(self, timeout: float | None = None) -> Attempt:
        """Wait for the code to end. The kind is `not_begun` when other code has kept it from starting."""
        to_begin = BLOCKED_SECONDS
        if self._runner.blocker:
            to_begin = 0
        elif timeout is not None:
            to_begin = min(timeout, BLOCKED_SECONDS)
        await asyncio.wait([self._waiter], timeout=to_begin)
        if self._begun.acquire(blocking=False):
            # It never began, and now it never will, so nothing is in doubt.
            return Attempt("not_begun", error=TransientError("Other code is blocking the worker's loop for tools."))
        if not self._waiter.done():
            remaining = None if timeout is None else timeout - to_begin
            await asyncio.wait([self._waiter], timeout=remaining)
        if self._waiter.done():
            return self._waiter.result()
        return Attempt("timeout", blocks_loop=await self._runner.is_held_by(self))

    def cancel(self) -> None:
        """Interrupt async code. A thread cannot be interrupted."""
        if self._cancel:
            self._cancel()

    def _finish(self, value: Any = None, error: BaseException | None = None) -> None:

        if self._mask:
            value = masked(value, self._mask)
        self._outcome.set_result(Attempt(_kind_of(error), value, error, self._mask))


def _kind_of(error: BaseException | None) -> Kind:
    if error is None:
        return "returned"
    if isinstance(error, ToolError):
        return "tool_error"
    if isinstance(error, TransientError):
        return "transient"
    return "exception"


def _mask_for(arguments: tuple[Any, ...]) -> Mask | None:
    if arguments and isinstance(arguments[0], Context) and isinstance(arguments[0].secrets, Secrets):
        return arguments[0].secrets.mask
    return None


class Runner:
    """Runs users' code. Async code shares one loop in a thread of its own, and sync code gets a thread per call."""

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._tasks: set[asyncio.Task[None]] = set()
        self._jobs: dict[asyncio.Task[Any], Job] = {}
        self._loop.set_task_factory(self._create_task)  # type: ignore[arg-type]
        self._ticked_at = time.monotonic()
        self._loop.call_soon(self._tick)
        self._thread = threading.Thread(target=self._run_loop, name="stead-tools", daemon=True)
        self._thread.start()

    @property
    def blocker(self) -> str | None:
        """The name of the code that blocks the loop, or None while the loop turns."""
        if time.monotonic() - self._ticked_at < BLOCKED_SECONDS:
            return None
        job = self._running_job()
        return job.name if job else "some code"

    def stack(self) -> str:
        """Where the loop's thread is now."""
        frame = sys._current_frames().get(self._thread.ident or 0)
        return "".join(traceback.format_stack(frame, limit=6)) if frame else ""

    async def is_held_by(self, job: Job) -> bool:
        """Whether this job has the loop, and does not let go of it."""
        ticked_at = self._ticked_at
        if self._running_job() is not job:
            return False
        await asyncio.sleep(_TICK_SECONDS * 2)
        return self._running_job() is job and self._ticked_at == ticked_at

    def start(
        self, function: Callable[..., Any], *arguments: Any, is_async: bool | None = None, name: str = "some code"
    ) -> Job:
        """Start a call. When its first argument is a `Context`, that context's secrets are masked in the outcome."""
        job = Job(self, name, _mask_for(arguments))

        def in_thread() -> None:
            try:
                value = function(*arguments)
            except BaseException as error:
                job._finish(error=error)
            else:
                if inspect.isawaitable(value):
                    self._submit(job, lambda: value)
                else:
                    job._finish(value)

        if is_async is None:
            is_async = inspect.iscoroutinefunction(function)
        if is_async:
            self._submit(job, lambda: function(*arguments), claim=True)
        else:
            job._begun.acquire()
            threading.Thread(target=contextvars.copy_context().run, args=(in_thread,), daemon=True).start()
        return job

    async def run(
        self,
        function: Callable[..., Any],
        *arguments: Any,
        timeout: float | None,
        is_async: bool | None = None,
        name: str = "some code",
    ) -> Attempt:
        """Run a call, and cancel it when the wait ends early. Use it only for code that is safe to interrupt."""
        job = self.start(function, *arguments, is_async=is_async, name=name)
        try:
            return await job.wait(timeout)
        finally:
            job.cancel()

    async def close(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        await asyncio.to_thread(self._thread.join, 2)

    def _submit(self, job: Job, make: Callable[[], Any], *, claim: bool = False) -> None:
        async def perform() -> None:
            if claim and not job._begun.acquire(blocking=False):
                return
            try:
                value = await make()
            except BaseException as error:  # A tool that calls sys.exit() must not take the loop with it.
                job._finish(error=error)
            else:
                if job._mask:  # Masking reads the whole result, which must not hold up the other tools.
                    await asyncio.shield(off_loop(job._finish, value))
                else:
                    job._finish(value)

        def begin() -> None:
            _current_job.set(job)
            task = self._loop.create_task(perform())
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
            started.append(task)

        def cancel() -> None:
            if not job._outcome.done():
                with contextlib.suppress(RuntimeError):
                    self._loop.call_soon_threadsafe(lambda: started[0].cancel())

        started: list[asyncio.Task[None]] = []
        self._loop.call_soon_threadsafe(begin)
        job._cancel = cancel

    def _create_task(
        self, loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, Any], **options: Any
    ) -> asyncio.Task[Any]:
        """Make a task and note the job that made it, so that the right tool is named when it blocks."""
        task = asyncio.Task(work, loop=loop, **options)
        if job := _current_job.get():
            self._jobs[task] = job
            task.add_done_callback(self._jobs.pop)
        return task

    def _running_job(self) -> Job | None:
        task = asyncio.current_task(self._loop)
        return self._jobs.get(task) if task else None

    def _tick(self) -> None:
        self._ticked_at = time.monotonic()
        self._loop.call_later(_TICK_SECONDS, self._tick)

    def _run_loop(self) -> None:
        asyncio.set_event_loop(self._loop)
        self._loop.run_forever()
        left = asyncio.all_tasks(self._loop)
        for task in left:
            task.cancel()
        if left:
            self._loop.run_until_complete(asyncio.wait(left, timeout=1))
        self._loop.run_until_complete(self._loop.shutdown_asyncgens())
        self._loop.close()
