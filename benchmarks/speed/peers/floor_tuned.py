"""The floor, run as Stead runs its own workflows: without Temporal's sandbox, and on Stead's event loop."""

from temporalio.worker import UnsandboxedWorkflowRunner

from benchmarks.speed.peers.floor import Floor, wait
from benchmarks.speed.peers.on_temporal import serve_workflow
from stead import eventloop

run_loop = eventloop.run


async def main() -> None:
    await serve_workflow(Floor, [wait], [], queue="tuned", runner=UnsandboxedWorkflowRunner())
