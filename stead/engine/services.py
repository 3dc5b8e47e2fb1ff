"""What the engine works with. The worker builds it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from stead.core.errors import RetryLater
from stead.core.instructions import with_instructions
from stead.engine.deployed_agent import DeployedAgent
from stead.engine.lease import Lease
from stead.engine.live_text import Previews
from stead.engine.quick_reads import QuickReads
from stead.engine.runtime_tool import RuntimeTools
from stead.model.endpoint import Endpoint
from stead.model.prompt import Prompt
from stead.model.protocol import ModelClient
from stead.model.throttle import Throttles
from stead.settings import Settings
from stead.single_flight import SingleFlight
from stead.store import instructions, transcript
from stead.store.database import Connection, Database
from stead.store.files import Attachments
from stead.store.histories import Histories
from stead.store.runs import RunRow
from stead.store.transcript import Transcripts
from stead.temporal import Temporal
from stead.tools.log_mask import LogMask
from stead.tools.runner import Runner
from stead.tools.toolset import why_not_ready

if TYPE_CHECKING:
    from stead.telemetry.exporting import Tracing

_PROMPTS_KEPT = 200


@dataclass
class Services:
    settings: Settings
    db: Database
    temporal: Temporal
    model: ModelClient
    runner: Runner
    lease: Lease
    agents: Mapping[str, DeployedAgent]
    tracing: "Tracing | None" = None
    runtime_tools: RuntimeTools = field(default_factory=RuntimeTools)
    log_mask: LogMask = field(default_factory=LogMask)
    single_flight: SingleFlight = field(default_factory=SingleFlight)
    quick_reads: QuickReads = field(default_factory=QuickReads)
    transcripts: Transcripts = field(default_factory=Transcripts)
    histories: Histories = field(default_factory=Histories)
    attachments: Attachments = field(default_factory=Attachments)
    prompts: dict[tuple[str, str | None], Prompt] = field(default_factory=dict)
    callback_secret: str | None = None

    @cached_property
    def previews(self) -> Previews:
        return Previews(self.db)

    @cached_property
    def throttles(self) -> Throttles:
        return Throttles(places=self.settings.max_activities // 10)

    def deployed(self, run: RunRow) -> DeployedAgent:
        """The run's agent. Raises `RetryLater` while this worker cannot work for it."""
        if not self.serves(run):
            raise self.why_not_served(run)
        deployed = self.as_known(run)
        assert deployed
        return deployed

    def as_known(self, run: RunRow) -> DeployedAgent | None:
        """The run's agent, with those of its tools that this worker knows by now."""
        deployed = self.agents.get(run.agent)
        return deployed and (deployed.as_listed(run.progress.opening.listings) or deployed)

    def serves(self, run: RunRow) -> bool:
        deployed = self.agents.get(run.agent)
        if deployed is None:
            return False
        return run.halted or (deployed.ready and deployed.as_listed(run.progress.opening.listings) is not None)

    def why_not_served(self, run: RunRow) -> RetryLater:
        if run.agent in self.agents:
            waits = f"The agent {run.agent} waits for a tool server that it has not reached yet."
            causes = filter(None, map(why_not_ready, self.agents[run.agent].toolsets))
            return RetryLater(" ".join([waits, *causes]), 1, "tool")
        return RetryLater(f"The worker that was asked does not serve the agent {run.agent}.", 1, "worker")

    async def prompt(self, connection: Connection, run: RunRow) -> Prompt:
        """The run's frozen prompt, for the model that the run is on."""
        return (await self.frozen_prompt(connection, run)).for_each_model[run.progress.fallback.model_index]

    async def frozen_prompt(self, connection: Connection, run: RunRow) -> Prompt:
        opening = run.progress.opening
        assert opening.prompt
        frozen = (opening.prompt, opening.instructions_hash)
        if frozen not in self.prompts:
            body = await transcript.load_prompt(connection, opening.prompt)
            assert body
            if len(self.prompts) >= _PROMPTS_KEPT:
                self.prompts.clear()
            # A prompt from a release that knew one endpoint names none.
            fields = {"endpoint": Endpoint.of(self.settings.model_provider), **json.loads(body)}
            if opening.instructions_hash:
                written = await instructions.load(connection, run.id)
                assert written
                fields["system"] = with_instructions(fields["system"], written)
            self.prompts[frozen] = Prompt.model_validate(fields, extra="ignore")
        return self.prompts[frozen]
