"""Writes that fail, in each way that a write can."""

import pytest

from stead import Happened, NotHappened, Partial, ToolError, TransientError, tool
from stead.testing import Call, Fault, Reply
from tests.harness import make_agent
from tests.outside import SEND, Outside, ending, error_of, outcomes, until, waiting

DROPPED = ["commit", ConnectionResetError("dropped")]


async def test_write_is_listed_when_the_model_then_fails(stead):
    outside = Outside()
    run = await stead.play(make_agent(outside.send()), [SEND, Fault(400), "Unreached."])

    assert (ending(run), outcomes(run), outside.sent) == (("abandoned", "model_error"), ["done"], ["ann"])
    assert run["handoff"]["changed"] == ["send(to=ann)"]


async def test_dropped_connection_is_retried_under_the_same_key(stead):
    outside = Outside()
    run = await stead.play(make_agent(outside.send(DROPPED, ["commit"], idempotent=True)), [SEND, "Done."])

    assert (outcomes(run), outside.sent) == (["done"], ["ann"])
    assert outside.keys == [run["effects"][0]["idempotency_key"]] * 2


@pytest.mark.parametrize(("verdict", "outcome"), [("happened", "done"), ("not_happened", "failed")])
async def test_dropped_connection_without_a_key_asks_a_person_and_reruns_nothing(stead, verdict, outcome):
    outside = Outside()
    run = await stead.start(make_agent(outside.send(DROPPED)), [SEND, "Done."])
    review = await stead.review(run)
    assert (review["kind"], review["summary"]) == ("outcome", "Did send(to=ann) happen?")
    assert outcomes(await stead.run(run)) == ["unknown"]

    await stead.decide(review, verdict, by="bo", text="Say sorry.")
    run = await stead.ended(run)

    assert (run["status"], outcomes(run), len(outside.keys)) == ("resolved", [outcome], 1)
    (result,) = stead.results()
    assert "bo checked" in result.text
    assert ("Say sorry." in result.text, stead.model.requests[-1].text.splitlines()[-1]) == (False, "Say sorry.")
    assert error_of(result) == "not_happened" if outcome == "failed" else not result.is_error


async def test_unanswered_outcome_review_escalates_the_run_and_outlives_it(stead):
    run = await stead.play(make_agent(Outside().send(DROPPED), review_timeout=0.2), [SEND])
    assert (ending(run), outcomes(run)) == (("escalated", "outcome_unknown"), ["unknown"])
    assert run["handoff"]["unfinished"][0].startswith("send(to=ann) is unknown")

    await stead.decide(run["reviews"][0], "happened")

    assert outcomes(await stead.run(run)) == ["done"]


@pytest.mark.parametrize("settled", [False, True])
async def test_same_call_after_an_unclear_one_sends_the_same_key(stead, settled):
    outside = Outside()
    send = outside.send(DROPPED, [ToolError("busy")], ["commit"], idempotent=True)
    agent = make_agent(send, review_timeout=60 if settled else 0.2)
    run = await stead.start(agent, [SEND, SEND, "Done."])
    if settled:
        await stead.decide(await stead.review(run), "not_happened")
    else:
        run = await stead.post(f"runs/{(await stead.ended(run))['id']}/messages", text="Try again.")
    run = await stead.ended(run)

    assert (outcomes(run)[-1], outside.sent, len(outside.keys), len(set(outside.keys))) == ("done", ["ann"], 3, 1)


async def test_same_call_after_a_success_is_a_new_write_and_its_reviewer_is_warned(stead):
    outside = Outside()
    run = await stead.start(make_agent(outside.send(effect="irreversible", idempotent=True)), [SEND, SEND, "Done."])
    first = await stead.review(run)
    await stead.decide(first)
    second = await stead.review(run)
    await stead.decide(second)
    await stead.ended(run)

    assert (first["warnings"], outside.sent) == ([], ["ann", "ann"])
    assert second["warnings"] == ["The identical call already succeeded in this run, at step 1."]


async def test_refusal_after_an_unclear_attempt_is_never_recorded_as_failed(stead):
    send = Outside().send(DROPPED, [ToolError("already refunded")], idempotent=True)
    run = await stead.start(make_agent(send), [SEND])

    assert "already refunded" in (await stead.review(run))["why"]
    assert [event["outcome"] for event in await stead.events(run, "effect")] == ["unknown"]


@pytest.mark.parametrize(
    ("error", "idempotent", "attempts", "told"),
    [(ToolError("no"), True, 1, "tool_error"), (TransientError("busy"), False, 3, "unavailable")],
)
async def test_attempts_that_did_nothing_leave_no_doubt(stead, error, idempotent, attempts, told):
    outside = Outside()
    run = await stead.play(make_agent(outside.send([error], idempotent=idempotent)), [SEND, "Sorry."])

    assert (outcomes(run), len(outside.keys), error_of(stead.results()[0])) == (["failed"], attempts, told)


async def test_keyed_write_asks_after_its_last_attempt(stead):
    outside = Outside()
    run = await stead.start(make_agent(outside.send(DROPPED, idempotent=True)), [SEND])

    assert ((await stead.review(run))["kind"], len(outside.keys), outside.sent) == ("outcome", 3, ["ann"])


@pytest.mark.parametrize(
    ("found", "outcome"),
    [(Happened("receipt 7"), "done"), (NotHappened, "failed"), (None, "unknown"), (KeyError("bug"), "unknown")],
)
async def test_reconcile_hook_settles_what_it_can(stead, found, outcome):
    outside, looked = Outside(), []
    send = outside.send(DROPPED, timeout=1.5)

    @send.reconcile
    def look(ctx, arguments):
        looked.append((ctx.idempotency_key, arguments))
        if isinstance(found, Exception):
            raise found
        return found

    run = await stead.play(make_agent(send, review_timeout=0.1), [SEND, "Done."])

    assert (outcomes(run), looked) == ([outcome], [(outside.keys[0], {"to": "ann"})])
    assert len(outside.keys) == 1
    if outcome == "done":
        assert stead.results()[0].text == "receipt 7"


async def test_not_happened_from_a_hook_is_not_believed_while_the_call_still_runs(stead):
    outside = Outside()
    send = outside.send(["hold", "commit"], timeout=0.2)
    send.reconcile(lambda ctx, arguments: NotHappened)
    run = await stead.start(make_agent(send), [SEND, "Done."])
    assert (await stead.review(run))["kind"] == "outcome"

    outside.release.set()

    assert outcomes(await stead.ended(run)) == ["done"]


@pytest.mark.parametrize(
    ("act", "outcome", "verdict"), [("commit", "done", "happened"), (ToolError("no"), "failed", "not_happened")]
)
async def test_late_result_is_recorded_and_settles_the_review(stead, act, outcome, verdict):
    outside = Outside()
    run = await stead.start(make_agent(outside.send(["hold", act], timeout=0.2)), [SEND, "Done."])
    review = await stead.review(run)

    outside.release.set()
    run = await stead.ended(run)

    decision = (await stead.get(f"reviews/{review['id']}"))["decision"]
    assert (run["status"], outcomes(run), len(outside.keys)) == ("resolved", [outcome], 1)
    assert (decision["verdict"], decision["via"]) == (verdict, "late_result")
    assert stead.results()[0].is_error == (outcome == "failed")


@pytest.mark.parametrize("then", ["Done.", Reply(Call("ask_user", question="And now?"))], ids=["ended", "live"])
async def test_late_success_after_not_happened_escalates(stead, then):
    outside = Outside()
    run = await stead.start(make_agent(outside.send(["hold", "commit"], timeout=0.2)), [SEND, then])
    await stead.decide(await stead.review(run), "not_happened")
    await until(stead, run, lambda now: now["status"] != "running")

    outside.release.set()
    run = await until(stead, run, lambda now: now["status"] == "escalated")

    assert (run["reason"], outcomes(run)) == ("outcome_unknown", ["done"])
    assert "Check for a duplicate" in run["detail"]


async def test_half_done_batch_is_partial(stead):
    @tool(effect="write", trusted=True)
    def send(to: str) -> Partial:
        return Partial(["ann"], missing=["bo"])

    run = await stead.play(make_agent(send), [SEND, "Half done."])

    assert [(e["outcome"], e["detail"]) for e in run["effects"]] == [("partial", 'Not done: ["bo"]')]
    assert "Do not repeat that part" in stead.results()[0].text


async def test_write_beside_a_question_runs_once_across_a_restart(stead):
    outside = Outside()
    agent = make_agent(outside.send())
    run = await stead.start(agent, [Reply(Call("send", to="ann"), Call("ask_user", question="More?")), "Done."])
    await until(stead, run, lambda now: outcomes(now) == ["done"] and now["reviews"])
    await waiting(stead, run)
    await stead.stop_workers()
    await stead.serve(agent)

    await stead.post(f"runs/{run['id']}/messages", text="No.")

    assert ((await stead.ended(run))["status"], outside.sent) == ("resolved", ["ann"])
