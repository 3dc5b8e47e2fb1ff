from stead.store import reviews
from stead.testing import Call, Reply
from tests.harness import make_agent
from tests.outside import Outside


async def test_each_review_is_listed_under_one_status(stead, service):
    calls = [Call("send", to=name) for name in "abcde"]
    run = await stead.start(make_agent(Outside().send(effect="irreversible")), [Reply(*calls), "Done."])
    run_id = (await stead.review(run))["run_id"]
    await stead.stop_workers()
    changes = [
        "wait_until = now()",
        "expires_at = now()",
        *(f"status = '{s}'" for s in ("expired", "decided", "withdrawn")),
    ]

    async with service.db.connection() as connection:
        ids = [stored.review.id for stored in await reviews.search(connection, 0, 10, run_id)]
        for review_id, change in zip(ids, changes, strict=True):
            await connection.execute(f"UPDATE reviews SET {change} WHERE id = $1", review_id)
        listed = {
            status: [stored.review.id for stored in await reviews.search(connection, 0, 10, run_id, status=status)]
            for status in ("open", "expired", "decided", "withdrawn")
        }

    assert listed == {"open": ids[:1], "expired": ids[1:3], "decided": ids[3:4], "withdrawn": ids[4:]}
