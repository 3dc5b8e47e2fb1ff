"""One run cannot take worker after worker down."""

import asyncio

import pytest

from stead.testing import Call, Reply
from tests.faults.test_workers import health
from tests.harness import eventually
from tests.outside import error_of

AGENTS = "tests.faults.agents_that_crash"


async def deaths_until(site, script, done):
    """Submit a run, and replace each worker that dies until `done` holds for it."""
    site.model.script(script)
    workers = [await site.worker(AGENTS)]
    run = await site.submit(site.agent)

    async def supervise():
        if workers[-1].pid is None:
            workers.append(site.cluster.worker(AGENTS, site.model.url, site.agent, CHAOS_AGENT=site.agent))
            await asyncio.to_thread(workers[-1].launch)
        now = await site.run(run)
        return done(now) and now

    return await eventually(supervise, 200), len(workers) - 1


@pytest.mark.slow
async def test_preview_that_kills_its_worker_gets_three_attempts_and_the_review_opens(site):
    run, deaths = await deaths_until(site, [Reply(Call("shred", path="a"))], lambda now: now["reviews"])

    assert (deaths, run["reviews"][0]["preview"]) == (3, "The preview failed (TakesWorkersDown).")


@pytest.mark.slow
async def test_tool_that_has_killed_three_workers_is_not_called_again(site):
    script = [Reply(Call("scan", path="a")), Reply(Call("scan", path="b")), "Done."]

    run, deaths = await deaths_until(site, script, lambda now: now["ended_at"])

    assert (deaths, run["status"], error_of(site.model.requests[-1].results[0])) == (3, "resolved", "unavailable")


async def test_worker_whose_tool_loop_is_blocked_turns_unready_and_says_why(site):
    site.model.script([Reply(Call("hog"))])
    worker = await site.worker(AGENTS)
    await site.submit(site.agent)

    async def unready():
        return await health(worker, "/readyz") == (503, "the tool hog blocks the event loop of async tools")

    await eventually(unready)
