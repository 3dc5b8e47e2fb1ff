"""What a cron line means, against the times that the real Temporal server lists for the schedule made from it."""

from datetime import UTC, datetime, timedelta

import pytest
from temporalio.api.workflowservice.v1 import ListScheduleMatchingTimesRequest
from temporalio.client import Schedule, ScheduleActionStartWorkflow, ScheduleState

from stead.triggers.calendars import spec_of
from stead.triggers.cron import Cron
from tests.harness import unique


async def firings(service, cron, start, days):
    """The times at which Temporal would fire."""
    client = service.temporal.client
    action = ScheduleActionStartWorkflow("Never", id="never", task_queue="nobody")
    schedule = Schedule(action, spec_of(cron, start.year), state=ScheduleState(paused=True))
    handle = await client.create_schedule(unique("times"), schedule)
    request = ListScheduleMatchingTimesRequest(
        namespace=client.namespace, schedule_id=handle.id, start_time=start, end_time=start + timedelta(days=days)
    )
    listed = (await client.workflow_service.list_schedule_matching_times(request)).start_time
    await handle.delete()
    return [time.ToDatetime(UTC) for time in listed]


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("line", "start", "expected"),
    [
        ("0 9 * * *", "2027-03-13", ["13 14:00", "14 13:00", "15 13:00"]),
        ("30 2 * * *", "2027-03-13", ["13 07:30", "14 07:00", "15 06:30"]),
        ("30 1 * * *", "2027-11-06", ["06 05:30", "07 05:30", "08 06:30"]),
    ],
    ids=["keeps its local time", "a skipped time runs when the clocks have moved", "a repeated time runs once"],
)
async def test_daily_schedule_fires_once_a_day_across_new_yorks_changes(service, line, start, expected):
    times = await firings(service, Cron(line, "America/New_York"), utc(start), 3)

    assert [f"{time:%d %H:%M}" for time in times] == expected


@pytest.mark.parametrize(
    ("line", "zone", "start", "days"),
    [
        ("30 2 * * *", "Europe/Berlin", "2027-01-01", 730),
        ("0,30 1,2 * * SUN", "Europe/London", "2027-01-01", 365),
        ("30 2 * * *", "Europe/Athens", "2027-01-01", 365),
        ("15 2 * * *", "Australia/Lord_Howe", "2027-01-01", 365),
        ("45 1 * * *", "Australia/Lord_Howe", "2027-01-01", 365),
        ("@daily", "America/Santiago", "2027-01-01", 365),
        ("30 23 * * *", "America/Santiago", "2027-01-01", 365),
        ("*/20 * * * *", "America/New_York", "2027-11-06", 3),
        ("*/20 * * * *", "Europe/Paris", "2027-10-30", 3),
        ("* * * * *", "Europe/Paris", "2027-10-31", 0.5),
        ("0 * * * *", "America/New_York", "2027-03-13", 3),
        ("0 */2 * * *", "Europe/Berlin", "2027-03-27", 3),
        ("0 9 1,15 * FRI", "Asia/Kathmandu", "2027-01-01", 365),
        ("0 9 */2 JAN-MAR 5-7", "UTC", "2027-01-01", 365),
        ("0 0 29 2 *", "UTC", "2027-01-01", 730),
    ],
)
async def test_temporal_fires_at_the_times_that_stead_lists(service, line, zone, start, days):
    cron = Cron(line, zone)
    start = utc(start) + timedelta(seconds=1)

    times = await firings(service, cron, start, days)

    *listed, beyond = cron.next_times(start, len(times) + 1)
    assert times == listed
    assert beyond > start + timedelta(days=days)
