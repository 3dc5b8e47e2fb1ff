"""Takes a lost worker's activities from it, so that Temporal gives them to another without waiting for a heartbeat."""

import asyncio
import logging
import os
import socket
from collections.abc import Collection, Iterator

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import PendingActivityState
from temporalio.api.failure.v1 import ApplicationFailureInfo, Failure
from temporalio.api.workflowservice.v1 import ResetStickyTaskQueueRequest, RespondActivityTaskFailedByIdRequest
from temporalio.client import Client

from stead.engine.lease import DISCONNECTED_SECONDS, Lease
from stead.engine.services import Services
from stead.store import pollers
from stead.store.database import DatabaseAway
from stead.temporal import TemporalAway, unless_missing

log = logging.getLogger(__name__)

_LEAST_PAUSE = 0.25
_AT_ONCE = 8
_LOST = Failure(message="The worker has lost its lease.", application_failure_info=ApplicationFailureInfo(type="Lost"))


def identity(lease: Lease) -> str:
    """A worker's name in Temporal. It ends with the lease's id, by which a survivor finds the worker's activities."""
    return f"{os.getpid()}@{socket.gethostname()} {lease.worker}"


async def keep_rescuing(services: Services, queue: str) -> None:
    while True:
        pause = 0.0
        try:
            if services.lease.is_steady:  # After an outage, other workers may not have renewed their leases yet.
                async with services.db.connection() as connection:
                    due_in = await pollers.due_in(connection, queue, DISCONNECTED_SECONDS)
                pause = min(due_in.values(), default=0)
                if pause <= 0:
                    await _rescue(services, queue, [worker for worker, seconds in due_in.items() if seconds <= 0])
        except (DatabaseAway, TemporalAway) as error:
            log.debug("A rescue is put off, since a server is away: %s", error)
        except Exception:
            log.exception("Could not take a lost worker's activities from it. They will time out instead.")
            pause = DISCONNECTED_SECONDS
        await asyncio.sleep(max(pause, _LEAST_PAUSE))


async def _rescue(services: Services, queue: str, silent: list[str]) -> None:
    """Fail the activities of those of these workers that have lost their lease. Temporal then retries them."""
    async with services.db.connection() as connection:
        if not services.lease.is_steady:  # The wait for a connection may have been an outage.
            return
        lost = []
        for worker in silent:
            await pollers.end_lease_if_disconnected(connection, worker, DISCONNECTED_SECONDS)
            if await pollers.claim_rescue(connection, worker):
                lost.append(worker)
        if not lost:
            return
        run_ids = iter(await pollers.runs_at_work(connection, queue, lost))

    async def work_through(remaining: Iterator[str]) -> int:
        return sum([await _fail_activities(services.temporal.client, run_id, lost) for run_id in remaining])

    shares = [asyncio.create_task(work_through(run_ids)) for _ in range(_AT_ONCE)]
    try:
        failed = sum(await asyncio.gather(*shares))
    finally:
        for share in shares:
            share.cancel()
    if failed:
        log.warning("Lost %s. Activities that are tried again: %d.", " and ".join(lost), failed)


async def _fail_activities(client: Client, run_id: str, lost: Collection[str]) -> int:
    described = await unless_missing(client.get_workflow_handle(run_id).describe())
    if described is None:
        return 0
    stranded = [
        pending.activity_id
        for pending in described.raw_description.pending_activities
        if pending.state == PendingActivityState.PENDING_ACTIVITY_STATE_STARTED
        and pending.last_worker_identity.rpartition(" ")[2] in lost
    ]
    if not stranded:
        return 0
    service = client.workflow_service
    # Otherwise the workflow's next task would be offered to the lost worker first.
    execution = WorkflowExecution(workflow_id=run_id, run_id=described.run_id)
    await unless_missing(
        service.reset_sticky_task_queue(ResetStickyTaskQueueRequest(namespace=client.namespace, execution=execution))
    )
    for activity_id in stranded:
        request = RespondActivityTaskFailedByIdRequest(
            namespace=client.namespace,
            workflow_id=run_id,
            run_id=described.run_id,
            activity_id=activity_id,
            failure=_LOST,
            identity=client.identity,
        )
        await unless_missing(service.respond_activity_task_failed_by_id(request))
    return len(stranded)
