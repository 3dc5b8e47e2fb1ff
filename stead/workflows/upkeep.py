"""The workflows beside the loop: undoing a run, and the janitor."""

from temporalio import workflow

from stead.core.protocol import JANITOR, UNDO_RUN
from stead.workflows import activities

_SWEEPS = 300


@workflow.defn(name=UNDO_RUN)
class UndoRun:
    @workflow.run
    async def run(self, run_id: str) -> None:
        while await activities.undo_next(run_id):
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(run_id)


@workflow.defn(name=JANITOR)
class Janitor:
    """Started by a schedule. One execution sweeps many times, so that janitors do not crowd runs out of the web UI."""

    @workflow.run
    async def run(self, seconds: float) -> None:
        for _ in range(_SWEEPS):
            await activities.sweep(workflow.info().task_queue)
            await workflow.sleep(seconds, summary="until the next sweep")
