"""The same call, sent again."""

import asyncio
import re
from datetime import timedelta
from decimal import Decimal

import pytest

from stead import tool
from stead.core.gateway import EarlierCall, fingerprints, joins
from stead.runs import erasing
from stead.store import gateway_calls
from tests.mcp_client import run_id, standing, texts
from tests.outside import Outside, ending, outcomes, until

JUST_NOW = timedelta(seconds=1)
LONG_AGO = timedelta(minutes=10)


@pytest.mark.parametrize(
    ("remembered", "succeeded", "writes", "since_settled", "joined"),
    [
        (False, False, [], None, True),
        (False, True, [], JUST_NOW, False),
        (False, True, ["done"], JUST_NOW, False),
        (False, False, ["unknown"], LONG_AGO, True),
        (True, False, ["accepted"], LONG_AGO, True),
        (True, True, ["done"], JUST_NOW, True),
        (True, True, ["done"], LONG_AGO, False),
        (True, False, ["failed", "partial"], JUST_NOW, True),
        (True, True, [], JUST_NOW, True),
        (True, False, ["failed"], JUST_NOW, False),
        (True, False, [], JUST_NOW, False),
        (True, True, ["undone"], JUST_NOW, False),
    ],
)
def test_which_calls_are_joined(remembered, succeeded, writes, since_settled, joined):
    assert joins(EarlierCall("run", remembered, succeeded, writes, since_settled)) is joined


def test_fingerprint_ignores_spelling_and_nothing_else():
    schema = {"properties": {"count": {"default": 1}}}

    def of(arguments, user=None):
        return fingerprints("caller", user, "pay", arguments, schema)[0]

    assert of({"to": "ann", "sums": [20]}) == of({"sums": [20.0], "count": 1.0, "to": "ann"})
    different = [of({}), of({"count": True}), of({"count": "1"}), of({"count": None}), of({}, "ann")]
    assert len(set(different)) == len(different)


async def age(stead, run, minutes):
    ago = timedelta(minutes=minutes)
    await stead.sql("UPDATE runs SET ended_at = ended_at - $2::interval WHERE id = $1", run, ago)
    await stead.sql("UPDATE events SET at = at - $2::interval WHERE run_id = $1", run, ago)
    await stead.sql("UPDATE effects SET key_created_at = key_created_at - $2::interval WHERE run_id = $1", run, ago)


async def test_racing_sendings_share_a_review_and_then_its_result_for_ten_minutes(stead, serve):
    outside = Outside()
    door = await serve(outside.send())

    sent = await asyncio.gather(*(door.send("send", to="ann") for _ in range(4)))
    (run,) = set(map(run_id, sent))
    assert sorted(result.meta["stead/joined"] for result in sent) == [False, True, True, True]
    await stead.decide(await stead.review(run))
    await stead.ended(run)
    await age(stead, run, 9)

    assert texts(await door.send("send", to="ann")) == ["sent to ann"]
    assert run_id(await (await door.another_caller()).send("send", to="ann")) != run
    assert run_id(await door.for_user("bob").send("send", to="ann")) != run
    await age(stead, run, 1)
    review = await stead.review(run_id(await door.send("send", to="ann")))
    assert review["warnings"] == [f"The identical call already succeeded in {run}, at step 1."]
    assert outside.sent == ["ann"]


async def test_reads_and_repeatable_writes_run_each_time_and_a_respelt_write_asks(stead, serve):
    basket = Outside()
    paid = []
    count = tool(effect="read", name="count")(lambda: len(basket.sent))

    @tool(effect="write")
    def pay(amount: Decimal) -> None:
        """Pay."""
        paid.append(amount)

    door = await serve(basket.send(repeatable=True), count, pay, trusted=True)

    for expected in ("1", "2"):
        await door.call("send", to="ann")
        assert texts(await door.call("count")) == [expected]
    await door.call("pay", amount=20)
    review = await stead.review(run_id(await door.send("pay", amount="20.00")))
    assert review["why"] == "The same caller has just made the identical write, in another call."
    assert paid == [20]


async def test_unknown_outcome_is_joined_and_never_worded_as_a_failure(stead, serve):
    outside = Outside()
    door = await serve(outside.send(["commit", ConnectionResetError("it failed")]), trusted=True)
    run = run_id(await door.send("send", to="ann"))
    review = await stead.review(run)

    while_live = await door.send("send", to="ann")
    await stead.post(f"runs/{run}/cancel")
    assert ending(await stead.ended(run)) == ("escalated", "outcome_unknown")
    await age(stead, run, 600)
    once_ended = await door.send("send", to="ann")

    for result, status in ((while_live, "pending"), (once_ended, "unknown")):
        assert [standing(result)[name] for name in ("status", "id", "outcome")] == [status, run, "unknown"]
        assert not re.search("fail|error", texts(result)[0], re.IGNORECASE)
    await stead.decide(review, "happened")
    settled = await door.send("send", to="ann")
    assert (settled.is_error, run_id(settled)) == (False, run)
    assert outside.sent == ["ann"]


async def test_write_that_did_not_happen_can_be_made_again(stead, serve):
    outside = Outside()
    door = await serve(outside.send([ConnectionResetError()], ["commit"]), trusted=True)
    first = await door.send("send", to="ann")

    await stead.decide(await stead.review(run_id(first)), "not_happened")

    assert (await door.collect(first)).is_error
    assert texts(await door.call("send", to="ann")) == ["sent to ann"]
    assert outside.sent == ["ann"]


async def test_retention_does_not_let_a_call_run_twice_and_leaves_no_fingerprint_for_long(stead, serve):
    outside = Outside()
    door = await serve(outside.send(), trusted=True)
    run = run_id(await door.call("send", to="ann"))

    async with stead.db.transaction() as connection:
        await erasing.erase(connection, [run], by=None)
    again = await door.send("send", to="ann")

    assert not again.is_error
    assert texts(again) == ["The call succeeded, and its result has been erased. Do not repeat it."]
    assert outside.sent == ["ann"]
    assert (await stead.run(run))["gateway"]
    await stead.sql("UPDATE gateway_calls SET erased_at = erased_at - interval '11 min' WHERE run_id = $1", run)
    async with stead.db.transaction() as connection:
        await gateway_calls.prune(connection)
    for table in ("gateway_calls", "gateway_writes"):
        assert await stead.sql(f"SELECT fingerprint FROM {table} WHERE run_id = $1", run) == [(None,)]


async def test_undone_write_can_be_made_again(stead, serve):
    outside = Outside()
    send = outside.send()
    send.undo(lambda ctx, arguments, result: outside.sent.remove(arguments["to"]))
    door = await serve(send, trusted=True)
    run = run_id(await door.call("send", to="ann"))

    await stead.post(f"runs/{run}/undo")
    await until(stead, run, lambda now: outcomes(now) == ["undone"])

    assert texts(await door.send("get_result", id=run))[1] == "[Stead] It has been undone since."
    assert run_id(await door.call("send", to="ann")) != run
    assert outside.sent == ["ann"]
