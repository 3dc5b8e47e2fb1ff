"""How to carry out one entry of the ledger."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from stead.store.database import Connection
from stead.tools.runner import Attempt, Job


@dataclass(frozen=True)
class Write:
    start: Callable[[], Job] | None = None
    """Begins an attempt. Without it, the entry can only be settled."""
    admit: Callable[[Connection], Awaitable[None]] | None = None
    """Raises `RetryLater` to put an attempt off."""
    timeout: float = 60
    idempotent: bool = False
    reconcile: Callable[[], Awaitable[Attempt]] | None = None
    reviewers: str | None = None
    review_seconds: float = 86_400
