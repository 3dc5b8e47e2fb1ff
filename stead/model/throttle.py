"""The line in which a worker's runs wait for an endpoint that is failing, or that limits their rate."""

import asyncio
import random
import time

from stead.core.text import digest
from stead.model.pace import Pace
from stead.model.prompt import Prompt

_LONGEST_ABSENCE = 60.0
_RETURNS_A_SECOND = 10
"""How many of the runs that were sent away come back each second. Each return costs an activity."""
_LOOK_SECONDS = 0.25
_THROTTLES_KEPT = 10_000


class Throttle:
    """A place in the line holds an activity's slot, so there are few. Other runs are told when to come back."""

    def __init__(self, places: int) -> None:
        self.pace = Pace()
        self._places = places
        self._in_line = 0
        self._front = asyncio.Lock()
        self._held: dict[str, float] = {}
        """When each run was last refused, oldest first."""
        self._called: set[str] = set()
        """The runs whose turn has come, and which have not used it yet."""

    def admit(self, run_id: str) -> bool:
        """Whether the run may send a request now."""
        now = time.monotonic()
        self._held.pop(run_id, None)
        self._forget_runs_that_left(now)
        if run_id in self._called or (not self._in_line and self.pace.take(now)):
            self._called.discard(run_id)
            return True
        self._held[run_id] = now
        return False

    async def wait(self, run_id: str, seconds: float) -> bool:
        """Wait in the line. True when the run's turn has come, so that its next `admit` succeeds."""
        if self._in_line >= self._places:
            return False
        self._in_line += 1
        try:
            async with asyncio.timeout(seconds), self._front:
                while not self.pace.take(time.monotonic()):
                    await asyncio.sleep(min(self.seconds_to_next(), _LOOK_SECONDS))  # A success brings it forward.
        except TimeoutError:
            return False
        finally:
            self._in_line -= 1
        self._called.add(run_id)
        return True

    def seconds_to_next(self) -> float:
        return self.pace.seconds_to_next(time.monotonic())

    def seconds_away(self) -> float:
        """For how long to send away a run that got no turn. The larger the crowd, the longer."""
        return min(max(len(self._held) / _RETURNS_A_SECOND, 1), _LONGEST_ABSENCE) * random.uniform(0.5, 1)

    def _forget_runs_that_left(self, now: float) -> None:
        while self._held:
            run_id, since = next(iter(self._held.items()))
            if now - since < 2 * _LONGEST_ABSENCE:
                return
            del self._held[run_id]
            self._called.discard(run_id)


class Throttles:
    """One throttle for each endpoint, model and key, since providers limit each of those apart."""

    def __init__(self, places: int) -> None:
        self._places = places
        self._throttles: dict[object, Throttle] = {}

    def of(self, prompt: Prompt, api_key: str | None) -> Throttle:
        key = (prompt.endpoint, prompt.model, api_key and digest(api_key))
        throttle = self._throttles.pop(key, None) or Throttle(self._places)
        self._throttles[key] = throttle
        if len(self._throttles) > _THROTTLES_KEPT:
            del self._throttles[next(iter(self._throttles))]
        return throttle
