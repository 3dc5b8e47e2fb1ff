"""The least that a loop on Temporal can cost: two activities a step that do nothing, or only wait."""

import asyncio
from datetime import timedelta

from temporalio import activity, workflow

from benchmarks.speed.peers.on_temporal import serve_workflow
from benchmarks.speed.work import Job


@activity.defn
async def wait(seconds: float) -> None:
    await asyncio.sleep(seconds)


@workflow.defn
class Floor:
    @workflow.run
    async def run(self, goal: str) -> str:
        job = Job.in_text(goal)
        for seconds in [job.model_seconds, job.tool_seconds] * job.steps + [job.model_seconds]:
            await workflow.execute_activity(wait, seconds, start_to_close_timeout=timedelta(days=2))
        return job.answer


async def main() -> None:
    await serve_workflow(Floor, [wait], [])
