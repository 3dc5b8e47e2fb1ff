"""Postgres failing at the worst moment, and tools that block."""

import asyncio
import threading
from contextlib import asynccontextmanager

import pytest

from stead import TransientError, tool
from stead.core.errors import RetryLater
from stead.core.protocol import CallRef
from stead.engine import lease
from stead.engine.calls.call_tool import call_tool
from stead.store.database import DatabaseAway
from stead.testing import Call, Reply
from stead.workflows.activities import HEARTBEAT_TIMEOUT
from tests.harness import eventually, make_agent
from tests.outside import SEND, Outside, outcomes, serve_spare


def lose_answers(db, which):
    """Some transactions commit, and are then reported as failed. Returns the numbers of those."""
    real, count, lost = db.transaction, [0], []

    @asynccontextmanager
    async def transaction():
        async with real() as connection:
            yield connection
        count[0] += 1
        if which(count[0]):
            lost.append(count[0])
            raise DatabaseAway("The connection broke before the answer to COMMIT.")

    db.transaction = transaction
    return lost


async def test_unconfirmed_commit_at_any_point_changes_nothing(stead):
    outside = Outside()
    for number in range(1, 100):
        # A tool of its own each time, so that no turn under the rate limit is shared.
        name = f"send_{stead.queue}_{number}"
        agent = make_agent(outside.send(name=name, timeout=30, rate_limit="1/hour"), review_timeout=0.1)
        stead.model.script([Reply(Call(name, to="ann")), "Done."])
        lost = lose_answers((await stead.serve(agent)).db, number.__eq__)
        run = await stead.ended(await stead.submit(agent))
        await stead.stop_workers()

        assert (run["status"], outcomes(run), len(outside.keys)) == ("resolved", ["done"], number)
        assert (run["usage"]["steps"], len(stead.model.requests)) == (2, number * 2)
        if not lost:
            break
    assert number > 8


async def test_unconfirmed_commits_use_up_no_attempts_of_a_read(stead):
    tries, losing = [], []

    @tool(effect="read", trusted=True)
    def look() -> str:
        tries.append(1)
        if len(tries) < 3:
            losing.extend([1, 1, 1])
            raise TransientError("busy")
        return "seen"

    agent = make_agent(look)
    stead.model.script([Reply(Call("look")), "Done."])
    lost = lose_answers((await stead.serve(agent)).db, lambda _: losing and losing.pop())
    await stead.ended(await stead.submit(agent))

    assert (stead.results()[0].text, len(tries), len(lost)) == ("seen", 3, 6)


@pytest.mark.parametrize("effect", ["read", "write"])
async def test_retry_on_another_worker_waits_for_the_attempt_that_is_running(stead, effect):
    outside = Outside()
    agent = make_agent(outside.send(["hold", "commit"], effect=effect))
    run = await stead.start(agent, [SEND, "Done."])
    await outside.begun()
    other = await serve_spare(stead, agent)

    with pytest.raises(RetryLater, match="may still be running"):
        await call_tool(other, CallRef(run["id"], 1, 0))
    outside.release.set()

    assert ((await stead.ended(run))["status"], len(outside.keys)) == ("resolved", 1)


async def test_tool_that_blocks_its_event_loop_starves_no_heartbeat(stead):
    blocking, unblock = threading.Event(), threading.Event()

    @tool(effect="write", trusted=True)
    async def block() -> None:
        blocking.set()
        unblock.wait(120)

    outside = Outside()
    agent = make_agent(block, outside.send(["hold", "commit"]))
    stead.model.script([SEND, "Done."])
    stead.model.script([Reply(Call("block")), "Done."], match="Block")
    services = await stead.serve(agent)
    runs = [await stead.submit(agent, "Block."), await stead.submit(agent)]
    await eventually(lambda: blocking.is_set() and outside.keys)

    await asyncio.sleep(max(HEARTBEAT_TIMEOUT.total_seconds(), lease.SECONDS) + 1)  # The block has to outlast both.
    for run in runs:
        (activity,) = (await stead.workflow(run).describe()).raw_description.pending_activities
        assert activity.attempt == 1
    assert services.lease.held
    outside.release.set()
    assert outcomes(await stead.ended(runs[1])) == ["done"]
    unblock.set()
    assert outcomes(await stead.ended(runs[0])) == ["done"]
