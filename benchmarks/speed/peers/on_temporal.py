"""Serves a peer's workflow, by default in Temporal's sandbox, which does not import the model's SDK again."""

import os
import uuid
from typing import Any

from temporalio.client import Client
from temporalio.worker import Worker, WorkflowRunner
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from benchmarks.speed.peers.serving import serve

_SANDBOX = SandboxedWorkflowRunner(
    restrictions=SandboxRestrictions.default.with_passthrough_modules("benchmarks", "anthropic")
)


async def serve_workflow(
    workflow: Any, activities: list[Any], plugins: list[Any], queue: str = "", runner: WorkflowRunner = _SANDBOX
) -> None:
    client, queue = await Client.connect(os.environ["TEMPORAL_ADDRESS"], plugins=plugins), queue or workflow.__name__
    options = {"workflow_runner": runner, "max_concurrent_activities": 500}
    async with Worker(client, task_queue=queue, workflows=[workflow], activities=activities, **options):
        await serve(lambda goal: client.execute_workflow(workflow.run, goal, id=uuid.uuid4().hex, task_queue=queue))
