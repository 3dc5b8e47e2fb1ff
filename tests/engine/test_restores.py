"""Postgres loses a run's latest rows under workers that go on. tests/faults restores a real backup."""

from stead.engine.janitor import sweep
from stead.testing import Call, Reply
from tests.harness import make_agent
from tests.outside import SEND, Outside, ending, outcomes, until, waiting

TABLES = {
    "runs": "id",
    "events": "run_id",
    "calls": "run_id",
    "effects": "run_id",
    "reviews": "run_id",
    "messages": "run_id",
    "inbox": "run_id",
    "reservations": "run_id",
}


async def back_up(stead, run):
    """Returns the function that puts this run's rows back as they are now."""
    name = f"backup_{run['id']}"
    async with stead.db.transaction() as connection:
        await connection.execute(f"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; CREATE SCHEMA {name}")
        for table, column in TABLES.items():
            await connection.execute(
                f"CREATE TABLE {name}.{table} AS SELECT * FROM {table} WHERE {column} = '{run['id']}'"
            )

    async def restore():
        async with stead.db.transaction() as connection:
            for table, column in TABLES.items():
                await connection.execute(f"DELETE FROM {table} WHERE {column} = $1", run["id"])
            for table in TABLES:
                await connection.execute(f"INSERT INTO {table} OVERRIDING SYSTEM VALUE SELECT * FROM {name}.{table}")
            await connection.execute(f"DROP SCHEMA {name} CASCADE")

    return restore


def is_ahead(run):
    return ending(run) == ("escalated", "outcome_unknown") and "Temporal is ahead of the database" in run["detail"]


async def test_write_in_flight_whose_intent_was_lost_is_unknown_and_not_repeated(stead):
    outside = Outside()
    run = await stead.start(make_agent(outside.send(["commit", "hold"], effect="irreversible")), [SEND, "Done."])
    review = await waiting(stead, run)
    restore = await back_up(stead, run)
    await stead.decide(review)
    await outside.begun()

    await restore()
    outside.release.set()

    run = await stead.ended(run)
    assert is_ahead(run)
    assert (outcomes(run), outside.sent) == (["unknown"], ["ann"])
    assert run["effects"][0]["idempotency_key"] == outside.keys[0]


async def test_approving_a_review_that_came_back_open_pays_nothing_twice(stead):
    outside = Outside()
    run = await stead.start(make_agent(outside.send(effect="irreversible")), [SEND, Reply(Call("send", to="bob"))])
    review = await waiting(stead, run)
    restore = await back_up(stead, run)
    await stead.decide(review)
    await until(stead, run, lambda now: now["reviews"] and now["reviews"][0]["id"] != review["id"])
    await waiting(stead, run)
    await restore()

    await stead.decide(review)

    assert is_ahead(await stead.ended(run))
    assert outside.sent == ["ann"]


async def test_undo_that_came_back_unfinished_is_not_run_again(stead):
    undone, send = [], Outside().send()
    send.undo(lambda ctx, arguments, result: undone.append(1))
    agent = make_agent(send)
    run = await stead.play(agent, [SEND, "Done."])
    await stead.stop_workers()
    await stead.post(f"runs/{run['id']}/undo")
    restore = await back_up(stead, run)
    services = await stead.serve(agent)
    await stead.workflow(f"{run['id']}-undo-1").result()
    await restore()

    await sweep(services, stead.queue)

    undo = (await stead.run(run))["undo"]
    assert (undo["status"], undone) == ("finished", [1])
    assert "may have been undone already" in undo["not_undone"][0]["why"]
