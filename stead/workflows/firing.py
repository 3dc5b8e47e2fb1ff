"""What a schedule starts in Temporal. It only asks for a run, so that a firing is admitted as any submission is."""

from temporalio import workflow
from temporalio.common import SearchAttributeKey

from stead.core.protocol import SCHEDULE_FIRING, Firing, ScheduleRef
from stead.workflows import activities

_DUE = SearchAttributeKey.for_datetime("TemporalScheduledStartTime")


@workflow.defn(name=SCHEDULE_FIRING)
class ScheduleFiring:
    @workflow.run
    async def run(self, schedule: ScheduleRef) -> str:
        info = workflow.info()
        due = info.typed_search_attributes.get(_DUE) or info.workflow_start_time
        firing = Firing(
            schedule.agent,
            schedule.name,
            due=due.timestamp(),
            began=info.workflow_start_time.timestamp(),
            taken=workflow.time(),
        )
        return await activities.fire_schedule(firing)
