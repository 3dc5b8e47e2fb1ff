"""The waits in the table `waits`. A kind with nothing more to do at its deadline needs no class of its own."""

from dataclasses import dataclass
from typing import Any

from stead.core import errors
from stead.core.errors import Forbidden, NotFound
from stead.core.protocol import Wait
from stead.core.redact import preview
from stead.engine.waits.kind import Unheard
from stead.runs import waiting
from stead.store import waits
from stead.store.database import Connection
from stead.store.runs import RunTx


@dataclass(frozen=True)
class StoredWaits:
    kind: errors.WaitKind

    def owns(self, wait_id: str) -> bool:
        return wait_id.startswith(f"{self.kind}_")

    async def pending(self, connection: Connection, wait_id: str) -> Wait | None:
        wait = await waits.get(connection, wait_id)
        if wait is None or wait.status != "open":
            return None
        return Wait(wait.id, wait.kind, preview(wait.summary), wait.until.timestamp())

    async def status(self, tx: RunTx, wait_id: str) -> str:
        wait = await waits.get(tx.connection, wait_id)
        if wait is None or wait.run_id != tx.run.id:
            raise NotFound("This run has no such wait.")
        return wait.status

    async def check_signal(self, wait_id: str, payload: dict[str, Any]) -> None:
        return None

    async def take_signal(self, tx: RunTx, wait_id: str, payload: dict[str, Any], checked: None) -> str:
        raise Forbidden(f"A signal can decide only a review, and this wait is a {self.kind}.")

    async def time_out(self, tx: RunTx, wait_id: str) -> None:
        await waiting.close_wait(tx, wait_id, "timed_out")

    async def unheard(self, connection: Connection, queue: str, limit: int) -> list[Unheard]:
        return [Unheard(*row) for row in await waits.undelivered(connection, self.kind, queue, limit)]

    async def mark_heard(self, connection: Connection, wait_id: str) -> None:
        await waits.mark_delivered(connection, wait_id)
