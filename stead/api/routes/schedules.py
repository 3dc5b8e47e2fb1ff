"""Schedules."""

from dataclasses import replace
from datetime import UTC, datetime

from fastapi import APIRouter

from stead.api.backend import Back, Cursor, IdempotencyKey, Page, Who
from stead.api.listing import During, OptionalLimit, TenantFilter, page_of_list
from stead.api.routing import Route
from stead.core.errors import NotFound
from stead.core.records import Run
from stead.core.triggers import ScheduleInfo
from stead.runs import scheduling
from stead.store import schedules
from stead.store.schedules import ScheduleRow
from stead.threads import off_loop
from stead.triggers.cron import Cron

router = APIRouter(prefix="/v1/schedules", tags=["triggers"], route_class=Route)

_TIMES_SHOWN = 5


@router.get("")
async def list_schedules(
    back: Back,
    who: Who,
    tenant: TenantFilter,
    during: During,
    agent: str | None = None,
    cursor: Cursor = None,
    limit: OptionalLimit = None,
) -> Page[ScheduleInfo]:
    """By agent and name. `since` and `until` go by when a deploy last changed one."""
    who.require("submit", "review", "admin")
    async with back.db.connection() as connection:
        rows = await schedules.search(connection, during, tenant=tenant, agent=agent)
    rows = [row for row in rows if who.may_use(row.agent)]
    return page_of_list(await off_loop(_with_next_times, rows), cursor, limit)


@router.post("/{agent}/{name}/trigger", status_code=202)
async def trigger_schedule(agent: str, name: str, back: Back, who: Who, idempotency_key: IdempotencyKey = None) -> Run:
    """Start the schedule's run now. While its last run is live, that one is returned instead."""
    who.require("submit")
    async with back.db.connection() as connection:
        row = await schedules.get(connection, agent, name)
    if row is None or who.scope not in (None, row.tenant) or not who.may_use(agent):
        raise NotFound("There is no such schedule.")
    run_id = await scheduling.start(back.db, back.temporal, row, replace(who, tenant=row.tenant), idempotency_key)
    return await back.run(run_id)


def _with_next_times(rows: list[ScheduleRow]) -> list[ScheduleInfo]:
    now = datetime.now(UTC)
    found = []
    for row in rows:
        times = [] if row.paused else Cron(row.cron, row.timezone).next_times(now, _TIMES_SHOWN)
        found.append(ScheduleInfo.model_validate({**vars(row), "next_times": times}))
    return found
