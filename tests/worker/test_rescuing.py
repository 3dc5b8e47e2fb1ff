"""What stands in for frequent heartbeats: rescues when a lease lapses, and cancels that travel through Postgres."""

import asyncio

import pytest

from stead.store import pollers
from stead.store.database import Database
from stead.testing import Reply
from tests.harness import eventually, make_agent, unique
from tests.outside import ending, serve_spare


@pytest.fixture
def steady(monkeypatch):
    monkeypatch.setattr("stead.engine.lease.Lease.is_steady", True)
    monkeypatch.setattr("stead.worker.rescuing.DISCONNECTED_SECONDS", 0.2)


@pytest.fixture
def no_backstop(monkeypatch):
    """Without heartbeats, only what is under test can move a run."""
    monkeypatch.setattr("stead.activities.heartbeats._SLOW_BEAT_SECONDS", 600)


async def attempts_of(stead, run):
    history = await stead.workflow(run).fetch_history()
    started = [event.activity_task_started_event_attributes for event in history.events]
    return [(each.attempt, each.last_failure.application_failure_info.type) for each in started if each.attempt]


async def test_survivor_fails_the_model_call_of_a_worker_whose_lease_has_lapsed(stead, steady, monkeypatch):
    agent = make_agent()
    stead.model.script(lambda request: Reply("Done.", delay=600 if len(stead.model.requests) == 1 else 0))
    lost = await stead.serve(agent)
    run = await stead.submit(agent)
    await eventually(lambda: stead.model.requests)
    await serve_spare(stead, agent)

    monkeypatch.setattr(lost.lease, "renew", lambda *_: asyncio.sleep(600))

    async def has_ended():
        await stead.sql("UPDATE workers SET lease_until = now() WHERE id = $1", lost.lease.worker)
        return (await stead.run(run))["ended_at"]

    await eventually(has_ended)
    await stead.workflow(run).result()
    assert (await attempts_of(stead, run))[0][1] == "Lost"


async def test_live_workers_call_is_left_alone_when_another_is_lost(stead, steady):
    agent = make_agent()
    stead.model.script([Reply("Done.", delay=600)])
    await stead.serve(agent)
    run = await stead.submit(agent)
    await eventually(lambda: stead.model.requests)
    lost = unique("worker")

    await stead.sql("INSERT INTO pollers VALUES ($1, $2, 0, now() - interval '1 min')", lost, stead.queue)

    await eventually(lambda: stead.sql("SELECT FROM pollers WHERE worker = $1 AND rescues > 1", lost))
    (pending,) = (await stead.workflow(run).describe()).raw_description.pending_activities
    assert pending.attempt == 1
    await stead.post(f"runs/{run['id']}/cancel")


@pytest.mark.parametrize("through", ["the API", "Temporal"])
async def test_cancel_hangs_up_on_a_model_call_between_two_heartbeats(stead, no_backstop, through):
    run = await stead.start(make_agent(), [Reply("Done.", delay=600)])
    await eventually(lambda: stead.model.requests)

    await (stead.post(f"runs/{run['id']}/cancel") if through == "the API" else stead.workflow(run).cancel())

    await eventually(lambda: stead.model.requests[0].disconnected, seconds=15)
    assert ending(await stead.ended(run)) == ("abandoned", "cancelled")


async def test_silent_workers_lease_ends_early_only_once_its_connection_has_closed(stead):
    worker = unique("worker")
    own = await Database.connect(stead.settings.database_url, 1)
    async with own.connection() as connection:
        await pollers.renew(connection, worker, stead.queue, 60)

    async def is_lost(after):
        async with stead.db.connection() as connection:
            await pollers.end_lease_if_disconnected(connection, worker, after)
            return await pollers.claim_rescue(connection, worker)

    assert not await is_lost(after=0)
    await own.close()
    assert not await is_lost(after=60)
    await eventually(lambda: is_lost(after=0))


async def test_one_worker_sweeps_at_a_time_and_a_lost_one_gives_up_its_turn(stead):
    first, second = unique("worker"), unique("worker")
    async with stead.db.connection() as connection:
        await pollers.renew(connection, first, stead.queue, 60)

        assert await pollers.claim_sweep(connection, stead.queue, first, 60)
        assert not await pollers.claim_sweep(connection, stead.queue, second, 60)
        await connection.execute("DELETE FROM workers WHERE id = $1", first)
        assert await pollers.claim_sweep(connection, stead.queue, second, 60)
        await pollers.finish_sweep(connection, stead.queue, second)
        assert not await pollers.claim_sweep(connection, stead.queue, second, 60)
        assert await pollers.claim_sweep(connection, stead.queue, first, 0)
