"""A worker, from start to drain."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta
from importlib.metadata import version

import httpx2
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from stead import background
from stead.activities.heartbeats import Heartbeats
from stead.activities.wrappers import Activities
from stead.agent import Agent
from stead.engine import wiring
from stead.engine.deployed_agent import connect_all, deploy_all
from stead.engine.lease import Lease
from stead.engine.memory.background import tended
from stead.engine.services import Services
from stead.gateway.declaration import Gateway, as_agents
from stead.model.protocol import ModelClient
from stead.model.router import FakeRouter, Router
from stead.settings import Settings
from stead.store import startup
from stead.store.database import Database, DatabaseAway
from stead.temporal import Temporal
from stead.tools.runner import Runner
from stead.webhooks.sending import delivering
from stead.worker import intake, lifespans, publishing, rescuing, sweeping, watching
from stead.workflows.agent_run import AgentRun
from stead.workflows.consolidation import Consolidation
from stead.workflows.firing import ScheduleFiring
from stead.workflows.upkeep import Janitor, UndoRun

log = logging.getLogger(__name__)

WORKFLOWS = (AgentRun, UndoRun, Consolidation, Janitor, ScheduleFiring)


@dataclass(frozen=True)
class Running:
    services: Services
    polling: "asyncio.Task[None]"


@asynccontextmanager
async def serving(
    agents: Sequence[Agent | Gateway],
    queue: str,
    settings: Settings,
    *,
    temporal: Temporal | None = None,
    model: ModelClient | None = None,
) -> AsyncIterator[Running]:
    """Serve agents until the block ends, then drain."""
    async with AsyncExitStack() as stack:
        deployed = deploy_all(as_agents(agents), settings.model_provider)
        if model is None and settings.scripted_url:
            http = await stack.enter_async_context(httpx2.AsyncClient(trust_env=False))
            model = FakeRouter(settings.scripted_url, http)
        elif model is None:
            model = Router()
            stack.push_async_callback(model.close)
            connect_all(model, deployed.values())
        db = await stack.enter_async_context(startup.opened(settings))
        temporal = temporal or await Temporal.connect(settings)
        runner = Runner()
        stack.push_async_callback(runner.close)
        await stack.enter_async_context(lifespans.entered(runner, deployed.values()))
        lease = await stack.enter_async_context(_leased(settings.require_database(), queue))

        services = Services(settings, db, temporal, model, runner, lease, deployed)
        wiring.add_runtime_tools(services)
        if settings.traces:
            from stead.telemetry.exporting import Tracing

            services.tracing = Tracing(db, settings.model_provider)
            await stack.enter_async_context(services.tracing.exporting())
        stack.enter_context(services.log_mask.applied())
        await stack.enter_async_context(tended(services, queue))
        await stack.enter_async_context(delivering(db, settings))
        heartbeats = Heartbeats(db)
        worker = _worker(services, queue, heartbeats)
        if settings.janitor_seconds:
            await temporal.schedule_janitor(queue, sweeping.BACKSTOP_SECONDS)
        publication = AsyncExitStack()
        await stack.enter_async_context(publication)
        await publication.enter_async_context(publishing.published(services, queue))
        await stack.enter_async_context(watching.watched(services, queue, heartbeats))
        polling = asyncio.create_task(worker.run())
        stack.push_async_callback(_drain, services, worker, polling, publication)
        yield Running(services, polling)


def _worker(services: Services, queue: str, heartbeats: Heartbeats) -> Worker:
    return Worker(
        services.temporal.client,
        task_queue=queue,
        identity=rescuing.identity(services.lease),
        # The SDK would otherwise make one by hashing every loaded module, which takes seconds.
        build_id=f"stead-{version('stead')}",
        workflows=WORKFLOWS,
        activities=Activities(services, heartbeats).all,
        # The sandbox guards against a workflow's own imports. Stead's are held to `core` by import-linter.
        workflow_runner=UnsandboxedWorkflowRunner(),
        tuner=intake.tuner(services.db, services.settings),
        # After a worker dies, its runs wait this long before another worker is offered them.
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
        # Cancellation reaches an activity with the answer to a heartbeat.
        max_heartbeat_throttle_interval=timedelta(seconds=1.5),
        graceful_shutdown_timeout=timedelta(seconds=services.settings.drain_seconds),
    )


@asynccontextmanager
async def _leased(database_url: str, queue: str) -> AsyncIterator[Lease]:
    db = await Database.connect(database_url, 1)
    lease = Lease(db, queue)
    await lease.renew()
    try:
        async with background.running(lease.keep()):
            yield lease
    finally:
        with contextlib.suppress(DatabaseAway):
            await lease.give_up()
        await db.close()


async def _drain(
    services: Services, worker: Worker, polling: "asyncio.Task[None]", publication: AsyncExitStack
) -> None:
    seconds = services.settings.drain_seconds
    deadline = time.monotonic() + seconds
    # Together, so that no run is sent to this queue for this worker's sake, and an outage delays no drain.
    stopping = [asyncio.create_task(publication.aclose())]
    if not polling.done():
        stopping.append(asyncio.create_task(worker.shutdown()))
    await asyncio.wait(stopping, timeout=seconds + 5)
    for task in stopping:
        task.cancel()
    if abandoned := await services.single_flight.drain(deadline - time.monotonic()):
        log.warning("The drain time is over with work still in flight (%d). The ledger will settle it.", abandoned)
