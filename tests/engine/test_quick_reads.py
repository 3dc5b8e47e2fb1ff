"""A read that is known to be quick runs as a local activity, and goes on as a regular one if it is not."""

import contextlib
import threading
import time

import pytest

from stead import TransientError, tool
from stead.core.errors import RetryLater
from stead.engine.quick_reads import QuickReads
from stead.store import pollers
from stead.testing import Call, Reply
from tests.harness import eventually, make_agent, unique
from tests.outside import SEND, Outside, ending

LOOK = Reply(Call("look", page=1))


class Pages:
    def __init__(self):
        self.reads = 0
        self.before = lambda: None

        @tool(effect="read", trusted=True)
        def look(page: int) -> str:
            """Read a page."""
            self.reads += 1
            self.before()
            return f"page {page}"

        self.look = look


@pytest.fixture
def pages(monkeypatch):
    monkeypatch.setattr(QuickReads, "is_quick", lambda *_: True)
    return Pages()


async def activities_of(stead, run):
    """The names of its regular activities, and "local" for each local one."""
    await stead.workflow(run).result()
    names = []
    for event in (await stead.workflow(run).fetch_history()).events:
        if event.marker_recorded_event_attributes.marker_name == "core_local_activity":
            names.append("local")
        elif name := event.activity_task_scheduled_event_attributes.activity_type.name:
            names.append(name)
    return names


def test_read_is_quick_after_twenty_quick_calls_and_until_one_that_is_slow_or_fails():
    reads = QuickReads()
    reads.are_allowed = True

    def call(seconds=0.0, error=None):
        with contextlib.suppress(RetryLater), reads.timed("agent", "look", time.monotonic() - seconds):
            if error:
                raise error

    for mishap in ({"seconds": 0.5}, {"error": RetryLater("It failed.")}):
        for _ in range(20):
            assert not reads.is_quick("agent", "look")
            call(seconds=-60)
        assert reads.is_quick("agent", "look")
        assert not reads.is_quick("other", "look")
        call(**mishap)
    assert not reads.is_quick("agent", "look")


async def test_worker_of_the_first_release_is_noticed(stead):
    older = unique("worker")
    await stead.sql("INSERT INTO workers VALUES ($1, now() + interval '5 s')", older)
    async with stead.db.connection() as connection:
        are_all_known = await pollers.all_known(connection)
    await stead.sql("DELETE FROM workers WHERE id = $1", older)

    assert not are_all_known


async def test_only_the_reads_that_open_a_step_are_local(stead, pages):
    step = Reply(Call("look", page=1), *SEND.parts, Call("look", page=2))
    run = await stead.play(make_agent(pages.look, Outside().send()), [step, "Done."])

    assert (await activities_of(stead, run))[:2] == ["call_model", "local"]
    assert (await activities_of(stead, run)).count("local") == 1
    assert [result.text for result in stead.results()] == ["page 1", "sent to ann", "page 2"]


async def test_read_that_turns_slow_goes_on_as_a_regular_activity_and_runs_once(stead, pages):
    release = threading.Event()
    pages.before = lambda: release.wait(120)
    run = await stead.start(make_agent(pages.look), [LOOK, "Done."])

    async def is_on_show():
        pending = (await stead.workflow(run).describe()).raw_description.pending_activities
        return [each.activity_type.name for each in pending] == ["call_tool"]

    await eventually(is_on_show)
    release.set()

    assert await activities_of(stead, run) == ["call_model", "local", "call_tool", "call_model"]
    assert pages.reads == 1
    assert stead.results()[0].text == "page 1"


async def test_read_that_fails_backs_off_and_keeps_its_three_attempts(stead, pages):
    def fail():
        raise TransientError("Later.")

    pages.before = fail
    run = await stead.play(make_agent(pages.look), [LOOK, "Done."])

    assert await activities_of(stead, run) == ["call_model", "local", "call_tool", "call_model"]
    assert pages.reads == 3


async def test_cancel_during_a_quick_read_ends_the_run(stead, pages):
    release = threading.Event()
    pages.before = lambda: release.wait(120)
    run = await stead.start(make_agent(pages.look), [LOOK, "Done."])
    await eventually(lambda: pages.reads)

    await stead.workflow(run).cancel()

    assert ending(await stead.ended(run)) == ("abandoned", "cancelled")
    release.set()
