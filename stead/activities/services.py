"""What activities work with. The worker builds it."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from stead.activities.lease import Lease
from stead.activities.previews import Previews
from stead.activities.served import Served
from stead.core.errors import Later
from stead.model.client import Model
from stead.model.prompt import Prompt
from stead.settings import Settings
from stead.store import transcript
from stead.store.database import Database
from stead.store.runs import RunRow, RunTx
from stead.store.transcript import Transcripts
from stead.temporal import Temporal
from stead.tools.log_mask import LogMask
from stead.tools.runner import Runner

if TYPE_CHECKING:
    from stead.telemetry.exporting import Tracing

T = TypeVar("T")

_PROMPTS_KEPT = 200


class Flights:
    """Work that goes on when the activity that began it is cancelled, and that a retry joins instead of repeating."""

    def __init__(self) -> None:
        self._tasks: dict[object, asyncio.Task[Any]] = {}

    def join(self, key: object, work: Callable[[], Coroutine[Any, Any, T]]) -> Awaitable[T]:
        return asyncio.shield(self.start(key, work))

    def start(self, key: object, work: Callable[[], Coroutine[Any, Any, T]]) -> "asyncio.Task[T]":
        if key not in self._tasks:
            self._tasks[key] = asyncio.create_task(work())
            self._tasks[key].add_done_callback(lambda _: self._land(key))
        return self._tasks[key]

    async def drain(self, seconds: float) -> int:
        """Wait for the work in flight, then give up on the rest and say how much that was."""
        deadline = asyncio.get_running_loop().time() + seconds
        while self._tasks and (left := deadline - asyncio.get_running_loop().time()) > 0:
            await asyncio.wait(list(self._tasks.values()), timeout=left)
        abandoned = list(self._tasks.values())
        for task in abandoned:
            task.cancel()
        await asyncio.gather(*abandoned, return_exceptions=True)
        return len(abandoned)

    def _land(self, key: object) -> None:
        task = self._tasks.pop(key)
        if not task.cancelled():
            task.exception()  # Whoever joined has seen it, and a retry starts afresh from the record.


@dataclass
class Services:
    settings: Settings
    db: Database
    temporal: Temporal
    model: Model
    runner: Runner
    lease: Lease
    agents: Mapping[str, Served]
    tracing: "Tracing | None" = None
    log_mask: LogMask = field(default_factory=LogMask)
    flights: Flights = field(default_factory=Flights)
    transcripts: Transcripts = field(default_factory=Transcripts)
    prompts: dict[str, Prompt] = field(default_factory=dict)

    @cached_property
    def previews(self) -> Previews:
        return Previews(self.db)

    def served(self, run: RunRow) -> Served:
        if run.agent not in self.agents:
            raise Later(f"This worker does not serve the agent {run.agent}.", 1)
        if not (self.agents[run.agent].ready or run.halted):
            raise Later(f"The agent {run.agent} waits for a tool server that it has not reached yet.", 1)
        return self.agents[run.agent]

    async def prompt(self, tx: RunTx) -> Prompt:
        """The run's frozen prompt."""
        frozen = tx.run.progress.prompt
        assert frozen
        if frozen not in self.prompts:
            body = await transcript.load_prompt(tx.connection, frozen)
            if len(self.prompts) >= _PROMPTS_KEPT:
                self.prompts.clear()
            self.prompts[frozen] = Prompt.model_validate_json(body)
        return self.prompts[frozen]
