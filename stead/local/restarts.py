"""Bringing back a child that died, more slowly each time it dies again soon."""

import time
from collections.abc import Callable

from stead.core.errors import SteadError
from stead.local.output import say
from stead.local.service import Service

_FIRST_DELAY = 0.5
_LONGEST_DELAY = 30.0
_HEALTHY_AFTER = 60.0


class Restarter:
    def __init__(self, service: Service, clock: Callable[[], float] = time.monotonic) -> None:
        self._service = service
        self._clock = clock
        self._delay = _FIRST_DELAY
        self._launched = clock()
        self._due: float | None = None

    def tend(self) -> None:
        """Notice a death, or restart after one. It never waits, so one child's trouble holds up no other."""
        service = self._service
        now = self._clock()
        if service.pid is not None:
            return
        if self._due is None:
            if now - self._launched > _HEALTHY_AFTER:
                self._delay = _FIRST_DELAY
            service.log.finish()
            self._schedule(f"{service.title} {service.ending()} (see {service.log.path}).")
        elif now >= self._due:
            self._due = None
            self._launched = now
            try:
                service.launch()
            except SteadError as error:
                self._schedule(str(error))

    def _schedule(self, why: str) -> None:
        say(f"{why} Starting it again in {self._delay:g} s.")
        self._due = self._clock() + self._delay
        self._delay = min(self._delay * 2, _LONGEST_DELAY)
