"""Starts a schedule's run, at one of its times or because someone asks."""

from stead.core.policy import Caller
from stead.runs import submitting
from stead.runs.requests import Submission
from stead.store import schedules
from stead.store.database import Database
from stead.store.schedules import ScheduleRow
from stead.temporal import Temporal


async def start(db: Database, temporal: Temporal, schedule: ScheduleRow, caller: Caller, key: str | None) -> str:
    """Return the id of the new run, or of the schedule's last one if that is still live."""
    body = Submission(
        agent=schedule.agent,
        goal=schedule.goal,
        input=schedule.input,
        concurrency_key=f"schedule:{schedule.name}",
        on_conflict="join",
    )
    run_id = await submitting.submit(db, temporal, caller, body, key, None)
    async with db.connection() as connection:
        await schedules.note_run(connection, schedule, run_id)
    return run_id
