import contextlib
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
from temporalio.client import ScheduleBackfill, ScheduleOverlapPolicy
from temporalio.service import RPCError

from stead import Schedule
from stead.temporal import Temporal
from stead.testing import Call, Reply
from stead.triggers import temporal_schedules
from stead.triggers.temporal_schedules import schedule_id
from stead.worker.serve import serving
from tests.harness import eventually, make_agent, unique
from tests.outside import Outside

LEAP_DAY = "0 12 29 2 *"


@pytest.fixture
def agent(tenant):
    schedule = Schedule(LEAP_DAY, name="report", goal="Report.", tenant=tenant, input={"region": "eu"})
    return make_agent(Outside().send(approval="always"), triggers=[schedule])


def handle(stead, agent, name="report"):
    return stead.temporal.client.get_schedule_handle(schedule_id(agent.name, name))


async def described(stead, agent, name="report"):
    with contextlib.suppress(RPCError):
        return await handle(stead, agent, name).describe()


async def fire(stead, agent):
    """Have Temporal fire the schedule, and return the firing's workflow."""
    before = (await described(stead, agent)).info

    async def fired():
        info = (await described(stead, agent)).info
        return info.num_actions > before.num_actions and info.recent_actions[-1].action

    if before.recent_actions:  # Temporal names a firing by its second.
        await eventually(lambda: datetime.now(UTC) > before.recent_actions[-1].started_at + timedelta(seconds=1))
    await handle(stead, agent).trigger(overlap=ScheduleOverlapPolicy.ALLOW_ALL)
    return stead.workflow((await eventually(fired)).workflow_id)


async def runs_of(stead, agent):
    return (await stead.get("runs", agent=agent.name))["items"]


async def listed(stead, agent):
    return {each["name"]: each for each in (await stead.get("schedules", agent=agent.name))["items"]}


async def test_firing_starts_a_run_and_is_skipped_while_that_lives(stead, agent, tenant):
    stead.model.script([Reply(Call("send", to="ann")), "Done."])
    await stead.serve(agent)

    started = await (await fire(stead, agent)).result()
    (run,) = await runs_of(stead, agent)
    review = await stead.review(run)

    assert started == f"Started {run['id']}."
    assert (run["goal"], run["input"], run["tenant"], run["taint"]) == ("Report.", {"region": "eu"}, tenant, None)
    assert await (await fire(stead, agent)).result() == f"Skipped: {run['id']} is still live."
    assert (await stead.post(f"schedules/{agent.name}/report/trigger"))["id"] == run["id"]
    await stead.decide(review)
    await stead.ended(run)
    assert (await (await fire(stead, agent)).result()).startswith("Started")
    assert len(await runs_of(stead, agent)) == 2


async def test_times_missed_in_an_outage_come_to_one_run(stead, agent):
    stead.model.script(["Done."])
    await stead.serve(agent)
    now = datetime.now(UTC)

    # One after the other, so that an earlier run has mostly ended when the next firing comes.
    missed = ScheduleBackfill(now - timedelta(days=16 * 366), now, ScheduleOverlapPolicy.BUFFER_ALL)
    await handle(stead, agent).backfill(missed)

    async def all_fired():
        info = (await described(stead, agent)).info
        return info.num_actions >= 4 and info.recent_actions

    results = [await stead.workflow(each.action.workflow_id).result() for each in await eventually(all_fired)]
    assert set(results[1:]) == {"Skipped: a later firing has made up for this one."}
    assert len(await runs_of(stead, agent)) == 1


async def test_firing_waits_for_the_tenants_limit_and_says_so(stead, agent, owner, tenant):
    stead.model.script(["Done."])
    stead.model.script([Reply("Late.", delay=600)], match="Hog")
    await stead.serve(agent)
    await stead.http.put(f"/v1/tenants/{tenant}/limits", json={"active_runs": 1})
    hog = await owner.submit(agent, "Hog")

    firing = await fire(stead, agent)

    async def problem():
        return (await listed(owner, agent))["report"]["problem"]

    assert "active_runs is 1" in await eventually(problem)
    await owner.post(f"schedules/{agent.name}/report/trigger", expect=429)
    await owner.post(f"runs/{hog['id']}/cancel")
    assert (await firing.result()).startswith("Started")
    assert await problem() is None


async def test_rolling_deploy_makes_changes_and_removes_and_a_rollback_restores(stead, agent):
    old = replace(agent, triggers=[*agent.triggers, Schedule(LEAP_DAY, name="gone", goal="Old.")])
    moved = replace(agent.triggers[0], cron="0 6 29 2 *", timezone="Asia/Tokyo")
    new = replace(agent, triggers=[moved, Schedule(LEAP_DAY, name="added", goal="New.")])
    services = await stead.serve(old)
    before = await listed(stead, agent)
    temporal = await Temporal.connect(stead.settings, stead.temporal.client.service_client.config.target_host)

    async def temporal_has(*names):
        found = {name: each for name in ("added", "gone", "report") if (each := await described(stead, agent, name))}
        times = {name: each.info.next_action_times[0] for name, each in found.items()}
        shown = {
            name: datetime.fromisoformat(each["next_times"][0]) for name, each in (await listed(stead, agent)).items()
        }
        return times == shown and tuple(shown) == names

    async with serving([new], stead.queue, stead.settings, temporal=temporal, model=services.model):
        await eventually(partial(temporal_has, "added", "report"))
        during = await listed(stead, agent)
        # The old worker looks again, and leaves the newer code's schedules as they are.
        checked = "SELECT FROM schedules WHERE agent = $1 AND checked_at > changed_at + interval '1 s'"
        await eventually(lambda: stead.sql(checked, agent.name))
        assert await listed(stead, agent) == during
        assert during["report"]["next_times"][0].endswith("-02-28T21:00:00Z")

    await eventually(partial(temporal_has, "gone", "report"))
    assert (await listed(stead, agent))["report"]["next_times"] == before["report"]["next_times"]


async def test_schedule_that_is_removed_while_it_is_being_checked_is_not_made_again(stead, agent, monkeypatch):
    await stead.serve(agent)
    keep = temporal_schedules.keep
    checked = []

    async def keep_after_removal(temporal, row):
        await stead.sql("DELETE FROM schedules WHERE agent = $1", agent.name)
        await temporal_schedules.delete(temporal, row.agent, row.name)
        checked.append(await keep(temporal, row))
        return checked[-1]

    async def is_gone():
        return checked and not await described(stead, agent)

    monkeypatch.setattr(temporal_schedules, "keep", keep_after_removal)

    await eventually(is_gone)


async def test_schedules_outlast_their_workers_and_go_with_their_agent(stead, agent):
    await stead.serve(agent)
    await stead.stop_workers()
    assert await described(stead, agent)
    assert list(await listed(stead, agent)) == ["report"]

    await stead.serve(make_agent())

    async def gone():
        return not await described(stead, agent)

    await eventually(gone)
    assert await listed(stead, agent) == {}


async def test_lost_schedule_is_made_again_with_one_catch_up_if_a_time_has_passed(stead, agent):
    stead.model.script(["Done."])
    await stead.serve(agent)

    await handle(stead, agent).delete()
    assert (await eventually(partial(described, stead, agent))).info.num_actions == 0
    await stead.sql("UPDATE schedules SET changed_at = now() - interval '20 years' WHERE agent = $1", agent.name)
    await handle(stead, agent).delete()

    assert len(await eventually(partial(runs_of, stead, agent))) == 1


async def test_pause_in_temporal_shows_and_outlasts_a_deploy(stead, agent):
    await stead.serve(agent)
    await handle(stead, agent).pause()
    await stead.stop_workers()

    await stead.serve(replace(agent, triggers=[replace(agent.triggers[0], goal="Report more.")]))

    shown = (await listed(stead, agent))["report"]
    assert (shown["goal"], shown["paused"], shown["next_times"]) == ("Report more.", True, [])
    assert (await described(stead, agent)).schedule.state.paused


async def test_firing_left_on_an_old_queue_does_not_block_the_schedule(stead, agent):
    stead.model.script(["Done."])
    await stead.serve(agent)
    await stead.stop_workers()
    await handle(stead, agent).trigger()

    async def waiting_firing():
        return (await described(stead, agent)).info.running_actions

    await eventually(waiting_firing)
    stead.queue = unique("queue")
    await stead.serve(agent)

    (run,) = await eventually(partial(runs_of, stead, agent))
    assert (await stead.ended(run))["status"] == "resolved"


async def test_trigger_under_one_idempotency_key_starts_one_run(stead, agent, owner):
    stead.model.script(["Done."])
    await stead.serve(agent)
    trigger = partial(owner.post, f"schedules/{agent.name}/report/trigger", headers={"Idempotency-Key": "now"})

    first = await owner.ended(await trigger())

    assert (await trigger())["id"] == first["id"]
    assert (await listed(owner, agent))["report"]["last_run_id"] == first["id"]
    await owner.post(f"schedules/{agent.name}/other/trigger", expect=404)
