"""The shared back-off, against simulated providers on a simulated clock."""

import heapq
import itertools
import random

import pytest

from stead.model.pace import LONGEST_PAUSE, Pace

LATENCY = 0.2


@pytest.fixture(autouse=True)
def seeded():
    random.seed(1)


def simulate(requests, provider):
    """Send a crowd's requests as the pace allows. Returns when each try was sent, and when the last one succeeded."""
    pace, waiting, in_flight, sent = Pace(), list(range(requests)), [], []
    for now in itertools.count(0, 0.005):
        while in_flight and in_flight[0][0] <= now:
            _, run, sent_at, failure = heapq.heappop(in_flight)
            if failure is None:
                pace.succeeded(now)
            else:
                pace.failed(str(run), sent_at, now, **failure)
                waiting.append(run)
        if not waiting and not in_flight:
            return sent, now
        while waiting and pace.take(now):
            sent.append(now)
            heapq.heappush(in_flight, (now + LATENCY, waiting.pop(0), now, provider(now)))


def serving(rate, retry_after):
    tokens, filled_at = rate, 0

    def provider(now):
        nonlocal tokens, filled_at
        tokens, filled_at = min(rate, tokens + (now - filled_at) * rate), now
        if tokens < 1:
            return {"rate_limited": True, "retry_after": retry_after}
        tokens -= 1
        return None

    return provider


@pytest.mark.parametrize("retry_after", [None, 1])
def test_thousand_runs_send_a_few_probes_through_an_outage_and_then_drain(retry_after):
    down = {"rate_limited": False, "retry_after": retry_after}
    sent, finished = simulate(1000, lambda now: down if now < 300 else None)

    assert len([at for at in sent if 0 < at < 300]) < 30
    assert finished < 300 + LONGEST_PAUSE * 1.4 + 30


@pytest.mark.parametrize("retry_after", [None, 1])
@pytest.mark.parametrize("rate", [2, 20])
def test_crowd_drains_near_the_rate_that_the_provider_allows(rate, retry_after):
    requests = rate * 100
    sent, finished = simulate(requests, serving(rate, retry_after))

    assert requests / finished > rate * 0.7
    assert len([at for at in sent if at > 0]) < requests * 1.3


def test_run_that_fails_alone_holds_up_nobody():
    pace = Pace()
    for now in range(10):
        pace.failed("poison", now, now, rate_limited=False, retry_after=None)

    assert all(pace.take(9) for _ in range(100))


def test_long_retry_after_holds_the_others_for_a_minute():
    pace = Pace()
    pace.failed("run", 0, 0, rate_limited=True, retry_after=3600)

    assert (pace.take(59), pace.take(60)) == (False, True)


def test_limit_is_lifted_after_a_calm_minute():
    pace = Pace()
    pace.failed("run", 0, 0, rate_limited=True, retry_after=1)
    pace.succeeded(2)
    pace.succeeded(62)

    assert all(pace.take(63) for _ in range(100))
