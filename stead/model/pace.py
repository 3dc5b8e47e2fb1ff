"""How fast requests may go to one endpoint, learnt from how it answers. Times are seconds on any one clock."""

import random
from collections import deque
from dataclasses import dataclass, field

LONGEST_PAUSE = 15.0

_LONGEST_SHARED_WAIT = 60.0
"""One `retry-after` holds up other runs for at most this long."""
_SLOWEST_RATE = 1.0
_LEAST_FIRST_RATE = 4.0
_RATE_GAINED = 0.25
"""With each success. The rate then doubles about every three seconds."""
_CALM_SECONDS = 60.0
_RECENT_SECONDS = 10.0


def backoff(failures: int) -> float:
    """The pause after so many failures in a row, with jitter."""
    return min(0.5 * 2.0 ** min(failures - 1, 10), LONGEST_PAUSE) * random.uniform(1, 1.4)


@dataclass
class Pace:
    """Lets everything through until the endpoint fails. Then it lets single probes through, at growing intervals.

    Once one succeeds, requests go at a rate that halves with each round of failures and grows with each success.
    """

    _rate: float | None = None
    """Requests a second. None is no limit."""
    _failed_rounds: int = 0
    """Since the last success. Requests that were in flight together are one round."""
    _slowed_at: float = float("-inf")
    _next_at: float = float("-inf")
    _retry_at: float = float("-inf")
    """What the provider has asked for."""
    _last_to_fail: str | None = None
    _successes: deque[float] = field(default_factory=lambda: deque(maxlen=2000))

    def seconds_to_next(self, now: float) -> float:
        return max(self._next_at - now, self._retry_at - now, 0)

    def take(self, now: float) -> bool:
        """Whether a request may go now. If so, it has taken its turn."""
        if self.seconds_to_next(now) > 0:
            return False
        if self._failed_rounds:
            self._next_at = now + backoff(self._failed_rounds)
        elif self._rate:
            self._next_at = now + 1 / self._rate
        return True

    def succeeded(self, now: float) -> None:
        self._successes.append(now)
        self._last_to_fail = None
        if self._rate is None:
            return
        self._rate += _RATE_GAINED
        self._next_at = min(self._next_at, now + 1 / self._rate)
        if not self._failed_rounds and now - self._slowed_at > _CALM_SECONDS:
            self._rate = None
        self._failed_rounds = 0

    def failed(self, run_id: str, sent_at: float, now: float, *, rate_limited: bool, retry_after: float | None) -> None:
        is_alone = self._last_to_fail in (None, run_id)
        self._last_to_fail = run_id
        if retry_after:
            self._retry_at = max(self._retry_at, now + min(retry_after, _LONGEST_SHARED_WAIT))
        if is_alone and not rate_limited:
            return  # The cause may lie in this run's request, which must not hold up the others.
        if sent_at < self._slowed_at:
            return
        if self._rate is None:
            recent_rate = sum(at > now - _RECENT_SECONDS for at in self._successes) / _RECENT_SECONDS
            self._rate = max(recent_rate / 2, _LEAST_FIRST_RATE)
        else:
            self._rate = max(self._rate / 2, _SLOWEST_RATE)
        self._slowed_at = now
        self._failed_rounds += 1
        # A provider that says when to come back is believed, until that has failed twice.
        self._next_at = now if retry_after and self._failed_rounds <= 2 else now + backoff(self._failed_rounds)
