"""Stead's errors."""

from collections.abc import Awaitable, Callable
from typing import Literal

WaitKind = Literal["review", "callback", "sleep", "queue", "pause", "model", "worker", "tool", "retry"]


RESTORED = "Temporal is ahead of the database, as after a restore from a backup."
"""In the `detail` of a run that ended with `RecordBehind`."""


class SteadError(Exception):
    """A problem whose message alone tells a person the cause and the next step."""


class DefinitionError(SteadError):
    """A tool or an agent is declared in a way that cannot work."""


class ToolError(Exception):
    """Raised by a tool: this attempt did nothing, and the model reads the message."""


class TransientError(Exception):
    """Raised by a tool: this attempt did nothing, and another may succeed."""


class Refused(SteadError):
    """A request that Stead will not carry out. The subclass says why, and the API turns that into a status."""

    def __init__(self, message: str, *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Malformed(Refused):
    """The request cannot be read."""


class TooLarge(Refused):
    """The request is past a limit on its size."""


class Invalid(Refused):
    """The request can be read, and what it says is wrong."""


class Unauthenticated(Refused):
    """Nobody is known to have sent the request."""


class Forbidden(Refused):
    """The caller may not do this."""


class NotFound(Refused):
    """There is no such thing, or the caller may not know of it."""


class Conflict(Refused):
    """The request does not fit the state that things are in."""


class LimitReached(Refused):
    """One of the tenant's limits allows no more, until `retry_after`."""


class Unavailable(Refused):
    """The same request is likely to work after `retry_after`."""


class APIError(SteadError):
    """A client's request failed. `status` is the HTTP status, or None when no answer came.

    With None or a 5xx the request may have been carried out. Repeating it with `idempotency_key` is safe.
    """

    def __init__(
        self,
        message: str,
        status: int | None = None,
        retry_after: float | None = None,
        idempotency_key: str | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after
        self.idempotency_key = idempotency_key


class RetryLater(Exception):
    """An activity cannot go on yet. Temporal tries it again after `seconds`; no attempt is used up.

    The run's `waiting_for` shows `kind` and `why`, so `why` must hold none of the run's content.
    """

    def __init__(
        self,
        why: str,
        seconds: float = 1.0,
        kind: WaitKind = "retry",
        turn: Callable[[], Awaitable[bool]] | None = None,
    ) -> None:
        super().__init__(why)
        self.seconds = seconds
        self.kind = kind
        self.turn = turn
        """Waits in this worker for a short time. If it returns True, the activity can go on at once."""


class Paused(RetryLater):
    """A call may not begin, because its tool or its agent is paused. A live run turns this into a wait."""

    def __init__(self, tool: str) -> None:
        super().__init__(f"The tool {tool}, or its agent, is paused.", 2.0, "pause")


class RecordBehind(Exception):
    """Postgres lacks something that it is known to have committed, as after a restore from a backup."""
