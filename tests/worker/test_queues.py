"""Which queue a run goes to, and what becomes of one whose queue has no worker."""

import pytest

from stead.engine.janitor import sweep
from tests.harness import Harness, eventually, make_agent
from tests.outside import SEND, Outside, ending, waiting


@pytest.fixture
async def renamed(stead):
    """Workers of the same agents, on the queue of another file."""
    other = Harness(stead.url, stead.settings, stead.temporal, stead.model, stead.db)
    yield other
    await other.close()


async def swept_until(stead, services, queue, run, holds):
    async def look():
        await sweep(services, queue)
        now = await stead.run(run)
        return holds(now) and now

    return await eventually(look)


async def test_runs_go_to_the_old_queue_once_a_worker_on_a_new_one_has_come_and_gone(stead, renamed):
    agent = make_agent()
    stead.model.script(["Done."])
    await stead.serve(agent)
    await renamed.serve(agent)
    await renamed.stop_workers()

    run = await stead.ended(await stead.submit(agent))

    assert (await stead.workflow(run).describe()).task_queue == stead.queue


async def test_waiting_run_moves_to_the_queue_that_now_serves_its_agent(stead, renamed):
    outside = Outside()
    agent = make_agent(outside.send(effect="irreversible"))
    run = await stead.start(agent, [SEND, "Done."])
    review = await waiting(stead, run)
    await stead.stop_workers()
    services = await renamed.serve(agent, retry_seconds=0)

    await stead.decide(review)
    run = await swept_until(stead, services, renamed.queue, run, lambda now: now["ended_at"])

    assert (ending(run), outside.sent) == (("resolved", None), ["ann"])


async def test_run_and_undo_that_nobody_can_serve_end_with_the_cause(stead, renamed):
    send = Outside().send()
    send.undo(lambda ctx, arguments, result: None)
    agent = make_agent(send)
    ended = await stead.play(agent, [SEND, "Done."])
    await stead.stop_workers()
    await stead.post(f"runs/{ended['id']}/undo")
    brief, long = await stead.submit(agent, budget={"seconds": 1}), await stead.submit(agent)
    services = await renamed.serve(make_agent(), retry_seconds=0)

    brief = await swept_until(stead, services, renamed.queue, brief, lambda now: now["ended_at"])

    assert ending(brief) == ("escalated", "tool_unavailable")
    assert agent.name in brief["detail"]
    assert agent.name in (await stead.run(ended))["undo"]["not_undone"][0]["why"]
    assert (await stead.run(long))["status"] == "running"
