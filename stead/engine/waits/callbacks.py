"""A pending call as a wait."""

from stead.core.protocol import Wait
from stead.engine.waits.stored import StoredWaits
from stead.runs import callbacks
from stead.store import callbacks as stored_callbacks
from stead.store.database import Connection
from stead.store.runs import RunTx


class CallbackWaits(StoredWaits):
    async def pending(self, connection: Connection, wait_id: str) -> Wait | None:
        wait = await super().pending(connection, wait_id)
        if wait and (expected := await stored_callbacks.get(connection, wait_id)) and expected.poll_at:
            wait.poll = expected.poll
            wait.poll_at = expected.poll_at.timestamp()
        return wait

    async def time_out(self, tx: RunTx, wait_id: str) -> None:
        await callbacks.time_out(tx, wait_id)
