"""The time budget: a timer that stands still while the run only waits, or a sub-agent works for it."""

from collections.abc import Callable

from temporalio import workflow

from stead.core.protocol import RunState


class Clock:
    def __init__(self, state: RunState, paused: Callable[[], bool]) -> None:
        self._state = state
        self._paused = paused
        self._since: float | None = None

    @property
    def run_out(self) -> bool:
        return self._state.seconds_used >= self._state.seconds

    @property
    def left(self) -> float:
        """The seconds left for a new call. It reaches 0 before `run_out` is true, since Temporal's timer fires late."""
        running = 0.0 if self._since is None else workflow.time() - self._since
        return round(max(self._state.seconds - self._state.seconds_used - running, 0), 3)

    async def keep(self) -> None:
        """Keep a timer on the rest of the budget whenever the clock is not paused."""
        state = self._state
        while True:
            await workflow.wait_condition(lambda: not self._paused() and not self.run_out)
            limit = state.seconds
            self._since = workflow.time()
            try:
                await workflow.wait_condition(
                    lambda limit=limit: self._paused() or self._since is None or state.seconds != limit,  # type: ignore[misc]
                    timeout=max(limit - state.seconds_used, 0.001),
                    timeout_summary=f"time budget of {limit:g} s",
                )
                self.pause()
            except TimeoutError:
                state.seconds_used = limit
                self._since = None

    def pause(self) -> None:
        if self._since is not None:
            self._state.seconds_used += workflow.time() - self._since
            self._since = None
