"""Every retry and wait ends, and shows in `waiting_for`."""

import dataclasses
import threading

import pytest

from stead import Budget, TransientError, tool
from stead.engine.calls import reads
from stead.testing import Call, Fault, Reply
from tests.harness import eventually, make_agent
from tests.outside import SEND, Outside, ending, error_of, outcomes, serve_spare, until, waiting
from tests.scripts import look

LOOK = Reply(Call("look", n=1))


async def held_up(stead, run, kind):
    """The run's first wait of this kind."""
    now = await until(stead, run, lambda now: any(wait["kind"] == kind for wait in now["waiting_for"]))
    return next(wait for wait in now["waiting_for"] if wait["kind"] == kind)


@pytest.fixture
def bug(monkeypatch):
    async def broken(*arguments):
        raise ZeroDivisionError("secret@example.com")

    monkeypatch.setattr(reads, "attempt", broken)


async def test_bug_in_stead_is_retried_until_a_rollback_saves_the_run(stead, bug, monkeypatch):
    run = await stead.start(make_agent(look), [LOOK, "Done."])

    assert "ZeroDivisionError" in (await held_up(stead, run, "retry"))["summary"]
    monkeypatch.undo()

    run = await stead.ended(run)
    assert (run["status"], run["waiting_for"]) == ("resolved", [])


async def test_bug_that_stays_ends_the_run_and_leaks_nothing_to_temporal(stead, bug):
    agent = make_agent(look)
    stead.model.script([LOOK, "Done."])
    await stead.serve(agent, retry_seconds=1)

    run = await stead.ended(await stead.submit(agent))

    assert ending(run) == ("abandoned", "internal_error")
    assert "secret@" not in (await stead.workflow(run).fetch_history()).to_json()


async def test_open_review_is_a_wait_until_it_expires(stead):
    run = await stead.start(make_agent(Outside().send(effect="irreversible")), [SEND])
    review = await stead.review(run)

    expected = {
        "kind": "review",
        "since": review["created_at"],
        "until": review["expires_at"],
        "summary": review["summary"],
    }
    assert (await stead.run(run))["waiting_for"] == [expected]


async def test_failing_provider_shows_while_the_run_stays_running(stead):
    run = await stead.start(make_agent(), [Fault(429, retry_after=50, message="secret words"), "Done."])

    wait = await held_up(stead, run, "model")

    assert "rate_limit_error" in wait["summary"]
    assert "secret" not in wait["summary"]
    assert (await stead.run(run))["status"] == "running"
    await stead.post(f"runs/{run['id']}/cancel")
    assert (await stead.ended(run))["waiting_for"] == []


async def test_wait_for_a_rate_limit_ends_even_when_the_budget_asks(stead):
    outside = Outside()
    send = outside.send(name=f"send_{stead.queue}", rate_limit="1/day")
    agent = make_agent(send, budget=Budget(seconds=6), on_budget="ask")
    stead.model.script([Reply(Call(send.name, to="ann"), Call(send.name, to="bob")), "Done."])
    await stead.serve(agent, retry_seconds=0)
    run = await stead.submit(agent)

    assert "rate limit" in (await held_up(stead, run, "tool"))["summary"]

    run = await stead.ended(run)
    assert (ending(run), outcomes(run)) == (("escalated", "budget_exhausted"), ["done", "failed"])
    assert "rate limit" in run["detail"]


async def test_sub_agents_wait_shows_on_its_parent(stead):
    child = make_agent()
    run = await stead.start(
        make_agent(agents=[child]),
        [Reply(Call("delegate", agent=child.name, goal="Go."))],
        others={"Go.": [Fault(529, retry_after=50)]},
    )

    assert "overloaded" in (await held_up(stead, run, "model"))["summary"]


async def test_run_with_no_worker_at_all_says_so(stead):
    agent = make_agent()
    await stead.serve(agent)
    await stead.stop_workers()

    run = await stead.submit(agent)

    assert agent.name in (await held_up(stead, run, "worker"))["summary"]


async def test_run_whose_agent_was_removed_says_so_and_ends_with_the_cause(stead):
    outside = Outside()
    agent = make_agent(outside.send(effect="irreversible"))
    run = await stead.start(agent, [SEND, "Done."])
    review = await waiting(stead, run)
    await stead.stop_workers()
    await stead.serve(make_agent(), retry_seconds=3)

    await stead.decide(review)

    assert agent.name in (await held_up(stead, run, "worker"))["summary"]
    run = await stead.ended(run)
    assert (ending(run), outside.sent) == (("escalated", "tool_unavailable"), [])
    assert f"does not serve the agent {agent.name}" in run["detail"]


async def test_worker_that_lacks_an_agent_ends_no_run_while_a_slow_worker_has_it(stead):
    agent = make_agent()
    await stead.serve(agent)
    await stead.stop_workers()
    slow = f"slow_{stead.queue}"
    await stead.sql("INSERT INTO workers VALUES ($1, now() + interval '1 min')", slow)
    await stead.sql("INSERT INTO served_agents VALUES ($1, $2, $3)", slow, agent.name, stead.queue)
    await stead.serve(make_agent(), retry_seconds=1)
    run = await stead.submit(agent)

    outlasted = "SELECT FROM delays WHERE run_id = $1 AND retried_at > since + interval '2.5 s'"
    await eventually(lambda: stead.sql(outlasted, run["id"]))
    assert (await stead.run(run))["status"] == "running"

    await stead.sql("UPDATE workers SET lease_until = now() WHERE id = $1", slow)
    assert ending(await stead.ended(run)) == ("escalated", "tool_unavailable")


async def test_time_budget_that_runs_out_first_names_the_missing_agent(stead):
    agent = make_agent(budget=Budget(seconds=3))
    await stead.serve(agent)
    await stead.stop_workers()
    await stead.serve(make_agent())

    run = await stead.ended(await stead.submit(agent))

    assert ending(run) == ("escalated", "budget_exhausted")
    assert agent.name in run["detail"]


async def test_undo_whose_agent_was_removed_finishes_and_frees_erasure(stead):
    send = Outside().send()
    send.undo(lambda ctx, arguments, result: None)
    agent = make_agent(send)
    run = await stead.play(agent, [SEND, "Done."])
    await stead.stop_workers()
    await stead.serve(make_agent(), retry_seconds=2)

    await stead.post(f"runs/{run['id']}/undo")

    assert agent.name in (await held_up(stead, run, "worker"))["summary"]
    run = await until(stead, run, lambda now: now["undo"]["status"] == "finished")
    assert agent.name in run["undo"]["not_undone"][0]["why"]
    assert (await stead.http.delete(f"/v1/runs/{run['id']}")).is_success


@pytest.mark.parametrize("others", [0, 1], ids=["its only sub-agent", "one of two"])
async def test_delegate_to_a_removed_agent_is_told_so(stead, others):
    gone = make_agent()
    kept = [make_agent() for _ in range(others)]
    parent = make_agent(Outside().send(effect="irreversible"), agents=[gone, *kept])
    run = await stead.start(
        parent, [Reply(Call("send", to="ann"), Call("delegate", agent=gone.name, goal="Go.")), "Done."]
    )
    review = await waiting(stead, run)
    await stead.stop_workers()
    await stead.serve(dataclasses.replace(parent, agents=kept))

    await stead.decide(review)

    assert ending(await stead.ended(run)) == ("resolved", None)
    assert error_of(stead.results()[1]) == "retired"
    assert gone.name in stead.results()[1].text


async def test_sub_agent_that_is_removed_in_mid_run_ends_and_its_parent_is_told(stead):
    child = make_agent(Outside().send(effect="irreversible"))
    parent = make_agent(agents=[child])
    run = await stead.start(
        parent, [Reply(Call("delegate", agent=child.name, goal="Go.")), "Done."], others={"Go.": [SEND]}
    )
    review = await stead.review(run)
    await stead.stop_workers()
    await stead.serve(dataclasses.replace(parent, agents=[]), retry_seconds=1)

    await stead.decide(review)

    assert ending(await stead.ended(run)) == ("resolved", None)
    assert error_of(stead.results()[0]) == "child_failed"
    assert f"does not serve the agent {child.name}" in stead.results()[0].text


class Blocking:
    """An async tool that holds its event loop until the test ends."""

    def __init__(self, **options):
        self.begun, self.release = [], threading.Event()

        @tool(trusted=True, **options)
        async def hog() -> None:
            self.begun.append(1)
            self.release.wait(120)

        self.tool = hog


@pytest.mark.parametrize(
    "options", [{"effect": "read"}, {"effect": "write", "idempotent": True}], ids=["read", "keyed"]
)
async def test_tool_that_blocks_one_worker_is_not_tried_on_another(stead, options):
    hog = Blocking(timeout=1, **options)
    agent = make_agent(hog.tool)
    stead.model.script([Reply(Call("hog")), Reply(Call("hog")), "Done."])
    await stead.serve(agent)
    await stead.serve(agent)
    run = await stead.submit(agent)
    try:
        if options["effect"] == "write":
            await stead.decide(await stead.review(run), "not_happened")
        await stead.ended(run)
    finally:
        hog.release.set()

    assert (len(hog.begun), error_of(stead.results()[0])) == (1, "unavailable")


async def test_blocked_worker_names_the_tool_and_leaves_others_writes_to_a_healthy_one(stead, caplog):
    hog, sent = Blocking(effect="read", timeout=100), []

    @tool(effect="write", trusted=True, timeout=1)
    async def send(to: str) -> None:
        sent.append(to)

    agent = make_agent(hog.tool, send)
    stead.model.script([SEND, "Done."])
    stead.model.script([Reply(Call("hog")), "Done."], match="Block")
    await stead.serve(agent)
    await stead.submit(agent, "Block.")
    try:
        await eventually(lambda: hog.begun)
        innocent = await stead.submit(agent)
        await eventually(lambda: "blocked by the tool hog" in caplog.text)
        await until(stead, innocent, lambda now: "the tool hog blocks" in str(now["waiting_for"]))
        await serve_spare(stead, agent)
        innocent = await stead.ended(innocent)
    finally:
        hog.release.set()

    assert (outcomes(innocent), sent) == (["done"], ["ann"])


async def test_failed_attempt_shows_while_it_backs_off(stead):
    run = await stead.start(make_agent(Outside().send([TransientError("secret")])), [SEND, "Done."])

    assert (await held_up(stead, run, "tool"))["summary"].endswith("of 3 at send failed.")
