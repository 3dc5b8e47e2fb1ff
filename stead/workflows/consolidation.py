"""After a run: what it proposed to remember becomes long-term memory."""

from temporalio import workflow

from stead.workflows import activities

CONSOLIDATION = "Consolidation"


@workflow.defn(name=CONSOLIDATION)
class Consolidation:
    @workflow.run
    async def run(self, run_id: str) -> int:
        return await activities.consolidate(run_id)
