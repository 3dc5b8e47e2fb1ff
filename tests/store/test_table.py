"""A row that is written back keeps every change, and only changes."""

from stead.store import calls, runs
from stead.store.calls import CALLS
from stead.testing import Call, Reply
from tests.harness import make_agent
from tests.scripts import look


async def test_changes_made_in_place_are_stored(stead):
    run = await stead.play(make_agent(look), [Reply(Call("look", n=1)), "Done."], input={"lines": [{"n": 1}]})

    async with runs.locked(stead.db, run["id"]) as tx:
        tx.run.input["lines"][0]["n"] = 2
        tx.run.inherited.append("eff_1")
        await tx.flush()
        tx.run.inherited.append("eff_2")
        call = await calls.get(tx.connection, run["id"], 1, 0)
        call.arguments["n"] = 2
        call.result[0]["text"] = "changed"
        await CALLS.update(tx.connection, call)

    async with stead.db.connection() as connection:
        row = await runs.get(connection, run["id"])
        call = await calls.get(connection, run["id"], 1, 0)
    assert (row.input, row.inherited) == ({"lines": [{"n": 2}]}, ["eff_1", "eff_2"])
    assert (call.arguments, call.result[0]["text"]) == ({"n": 2}, "changed")


async def test_column_that_did_not_change_is_not_written(stead):
    run = await stead.play(make_agent(look), [Reply(Call("look", n=1)), "Done."])

    async with stead.db.connection() as connection:
        call = await calls.get(connection, run["id"], 1, 0)
        await connection.execute("UPDATE calls SET arguments = $2 WHERE run_id = $1", run["id"], {"n": 9})
        call.edited = True
        await CALLS.update(connection, call)
        call = await calls.get(connection, run["id"], 1, 0)

    assert (call.edited, call.arguments) == (True, {"n": 9})
