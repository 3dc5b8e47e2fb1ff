"""A run's place in the queue for its concurrency key, as a wait."""

from dataclasses import dataclass

from stead.core.records import Ending
from stead.engine.waits.stored import StoredWaits
from stead.runs import queueing, waiting
from stead.runs.stopping import stop_run
from stead.store.runs import RunTx


@dataclass(frozen=True)
class QueueWaits(StoredWaits):
    async def time_out(self, tx: RunTx, wait_id: str) -> None:
        if await waiting.close_wait(tx, wait_id, "timed_out"):
            detail = f"Other runs had its concurrency key for {queueing.LONGEST_WAIT_DAYS} days."
            await stop_run(tx, Ending(reason="blocked", detail=detail))
