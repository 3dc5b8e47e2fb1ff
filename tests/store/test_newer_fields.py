"""A worker of one version, on rows that a newer one has written."""

from stead.store import runs
from stead.testing import Call, Reply
from tests.harness import make_agent
from tests.outside import SEND, Outside, waiting

NEW = {"from_the_future": {"kept": True}}


async def stored(stead, run, column):
    ((value,),) = await stead.sql(f"SELECT {column} FROM runs WHERE id = $1", run["id"])
    return value


async def add_field(stead, run, column, change=lambda value: value | NEW):
    await stead.sql(f"UPDATE runs SET {column} = $2 WHERE id = $1", run["id"], change(await stored(stead, run, column)))


async def test_unknown_fields_survive_the_rest_of_a_run(stead):
    run = await stead.start(
        make_agent(Outside().send(effect="irreversible")), [SEND, Reply(Call("send", to="bob")), "Done."]
    )
    review = await waiting(stead, run)
    for column in ("progress", "usage", "budget"):
        await add_field(stead, run, column)

    await stead.decide(review)
    second = await stead.review(run)
    await stead.sql(
        "UPDATE reviews SET decision = $2 WHERE id = $1",
        review["id"],
        (await stead.get(f"reviews/{review['id']}"))["decision"] | NEW,
    )
    await stead.decide(second)

    assert (await stead.ended(run))["status"] == "resolved"
    assert (await stead.get(f"reviews/{review['id']}"))["decision"]["verdict"] == "approve"
    for column in ("progress", "usage", "budget"):
        assert (await stored(stead, run, column)).items() >= NEW.items()


async def test_unknown_fields_survive_in_a_list_and_go_with_an_erasure(stead):
    run = await stead.play(make_agent(Outside().send()), [SEND, "Done."])
    await stead.post(f"runs/{run['id']}/undo")
    await stead.run(run, wait=60)
    await add_field(stead, run, "undo", lambda undo: undo | {"not_undone": [undo["not_undone"][0] | NEW]})
    await add_field(stead, run, "progress")

    async with runs.locked(stead.db, run["id"]) as tx:
        tx.run.undo.round = 7
    assert (await stored(stead, run, "undo"))["not_undone"][0].items() >= NEW.items()

    await stead.http.delete(f"/v1/runs/{run['id']}")
    assert "from_the_future" not in await stored(stead, run, "progress")
