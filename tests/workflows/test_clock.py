"""When the time budget runs."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from stead import Budget, tool
from stead.core.clock import seconds_used
from stead.testing import Call, Reply
from tests.harness import make_agent
from tests.outside import Outside, ending


def at(seconds):
    return datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)


@pytest.mark.parametrize(
    ("pauses", "used"),
    [([], 100), ([(10, 30)], 80), ([(20, 50), (10, 30)], 60), ([(10, 90), (20, 30)], 20), ([(40, 100)], 40)],
)
def test_time_used_leaves_out_each_pause_once(pauses, used):
    assert seconds_used(at(0), at(100), [(at(start), at(end)) for start, end in pauses]) == used


async def test_clock_runs_while_writes_work_beside_an_open_review(stead):
    made = []

    @tool(effect="write", trusted=True)
    def slow(n: int) -> None:
        made.append(n)
        time.sleep(3)

    agent = make_agent(slow, Outside().send(effect="irreversible"), budget=Budget(seconds=4))

    run = await stead.play(agent, [Reply(*(Call("slow", n=n) for n in range(5)), Call("send", to="ann"))])

    assert ending(run) == ("escalated", "budget_exhausted")
    assert len(made) <= 2


async def test_model_that_only_pings_is_cut_off_and_the_budget_review_opens(stead):
    replies = iter([Reply("Never.", delay=1000), Reply("Done.")])
    agent = make_agent(budget=Budget(seconds=2), on_budget="ask")
    run = await stead.start(agent, lambda request: next(replies))

    review = await stead.review(run)
    await stead.decide(review, arguments={"seconds": 100})

    assert review["kind"] == "budget"
    assert (await stead.ended(run))["output"] == "Done."
