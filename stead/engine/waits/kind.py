"""What each kind of wait must be able to do. Waking, expiring and resending go through this alone."""

from dataclasses import dataclass
from typing import Any, Protocol

from stead.core.protocol import Wait
from stead.store.database import Connection
from stead.store.runs import RunTx


@dataclass(frozen=True)
class Unheard:
    """A wait that has been settled, and whose workflow has not yet looked at it."""

    run_id: str
    wait_id: str
    run_has_ended: bool


class WaitKind(Protocol):
    def owns(self, wait_id: str) -> bool:
        """Whether an id is of this kind, by its prefix."""
        ...

    async def pending(self, connection: Connection, wait_id: str) -> Wait | None:
        """The wait as its workflow is told of it. None once it has been settled in a way that lets the run go on."""
        ...

    async def status(self, tx: RunTx, wait_id: str) -> str:
        """The word "open", or how it was settled. Raises `NotFound` unless it is a wait of this run."""
        ...

    async def check_signal(self, wait_id: str, payload: dict[str, Any]) -> Any:
        """Do the slow part of `take_signal`, before the run's lock is taken."""
        ...

    async def take_signal(self, tx: RunTx, wait_id: str, payload: dict[str, Any], checked: Any) -> str:
        """Settle the wait as a signal says, if it may, and return its status. Raises `Refused`."""
        ...

    async def time_out(self, tx: RunTx, wait_id: str) -> None:
        """Do what follows when a wait's time is up."""
        ...

    async def unheard(self, connection: Connection, queue: str, limit: int) -> list[Unheard]: ...

    async def mark_heard(self, connection: Connection, wait_id: str) -> None: ...
