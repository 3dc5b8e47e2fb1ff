"""What activities work with. The worker builds it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from stead.activities.lease import Lease
from stead.activities.previews import Previews
from stead.activities.served import Served
from stead.core.errors import Later
from stead.flights import Flights
from stead.model.client import Model
from stead.model.prompt import Prompt
from stead.settings import Settings
from stead.store import transcript
from stead.store.database import Connection, Database
from stead.store.histories import Histories
from stead.store.runs import RunRow
from stead.store.transcript import Transcripts
from stead.temporal import Temporal
from stead.tools.log_mask import LogMask
from stead.tools.runner import Runner

if TYPE_CHECKING:
    from stead.telemetry.exporting import Tracing

_PROMPTS_KEPT = 200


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
    histories: Histories = field(default_factory=Histories)
    prompts: dict[str, Prompt] = field(default_factory=dict)

    @cached_property
    def previews(self) -> Previews:
        return Previews(self.db)

    def served(self, run: RunRow) -> Served:
        if run.agent not in self.agents:
            raise Later(f"The worker that was asked does not serve the agent {run.agent}.", 1, "worker")
        if not (self.agents[run.agent].ready or run.halted):
            raise Later(f"The agent {run.agent} waits for a tool server that it has not reached yet.", 1, "tool")
        return self.agents[run.agent]

    async def prompt(self, connection: Connection, run: RunRow) -> Prompt:
        """The run's frozen prompt."""
        frozen = run.progress.prompt
        assert frozen
        if frozen not in self.prompts:
            body = await transcript.load_prompt(connection, frozen)
            assert body
            if len(self.prompts) >= _PROMPTS_KEPT:
                self.prompts.clear()
            self.prompts[frozen] = Prompt.model_validate_json(body, extra="ignore")
        return self.prompts[frozen]
