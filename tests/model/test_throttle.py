import asyncio
import time

from stead.model.throttle import Throttle


def paused(places, seconds):
    throttle = Throttle(places)
    throttle.pace.failed("first", time.monotonic(), time.monotonic(), rate_limited=True, retry_after=seconds)
    return throttle


async def test_runs_in_line_go_in_order_and_ahead_of_a_newcomer():
    throttle, order = paused(3, 0.05), []

    async def go(run):
        assert await throttle.wait(run, 30)
        assert throttle.admit(run)
        order.append(run)

    line = asyncio.gather(*map(go, "abc"))
    await asyncio.sleep(0)
    assert not throttle.admit("newcomer")
    assert not await throttle.wait("newcomer", 30)
    await line
    assert order == ["a", "b", "c"]


async def test_wait_in_line_ends_and_frees_its_place():
    throttle = paused(1, 60)
    assert not await throttle.wait("a", 0.01)

    second = asyncio.create_task(throttle.wait("b", 30))
    await asyncio.sleep(0)
    assert not second.done()
    second.cancel()


def test_larger_crowd_is_sent_away_for_longer():
    throttle = paused(0, 60)
    assert throttle.seconds_away() <= 1

    assert not any(throttle.admit(f"run {number}") for number in range(1000))
    assert 30 <= throttle.seconds_away() <= 60
