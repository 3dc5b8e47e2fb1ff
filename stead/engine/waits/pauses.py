"""A pause of the run's agent, or of a tool that it calls, as a wait."""

from dataclasses import dataclass

from stead.core.records import Ending
from stead.engine.waits.stored import StoredWaits
from stead.runs import pausing, waiting
from stead.runs.stopping import stop_run
from stead.store.runs import RunTx


@dataclass(frozen=True)
class PauseWaits(StoredWaits):
    async def time_out(self, tx: RunTx, wait_id: str) -> None:
        if await waiting.close_wait(tx, wait_id, "timed_out"):
            await stop_run(tx, Ending(reason="blocked", detail=f"It was paused for {pausing.LONGEST_WAIT_DAYS} days."))
