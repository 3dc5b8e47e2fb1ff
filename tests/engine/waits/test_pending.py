"""Calls that return `Pending`, and the callbacks, polls and timeouts that settle them."""

import asyncio

import httpx2
import pytest

from stead import Happened, NotHappened, Pending, ToolError
from stead.core.callbacks import MAX_BYTES, address, answer_of
from stead.engine import janitor
from stead.runs import callbacks
from stead.testing import Call, Reply
from tests.bank import PAY, Bank, Receipt, pending
from tests.harness import eventually, make_agent, unique
from tests.outside import ending, error_of, outcomes, until
from tests.workflows.test_continue_as_new import states


async def test_write_is_accepted_and_settled_once_by_its_own_tenant(stead):
    bank = Bank()
    checked = []
    bank.pay.check(lambda ctx, arguments, result: checked.append(result))
    run = await pending(stead, await stead.start(make_agent(bank.pay), [PAY, PAY, "Paid."]))
    assert (run["status"], outcomes(run), run["reviews"]) == ("waiting", ["accepted"], [])
    assert bank.key() in run["waiting_for"][0]["summary"]
    assert (await stead.get("stats", agent=run["agent"]))["items"][0]["waiting"] == 0

    stranger = await stead.key_for(unique("tenant"))
    await bank.call_back(stranger, error="Returned.")
    await stranger.post(f"callbacks/{bank.key()}?tenant=default", expect=404, error="Returned.")
    await bank.call_back(await stead.key_for(roles=["review"]), expect=403, result=1)
    await bank.call_back(stead, expect=413, result="x" * (MAX_BYTES + 1))
    await bank.call_back(stead, expect=422, result=1, error="Returned.")
    await bank.call_back(stead, expect=422)
    assert outcomes(await stead.run(run)) == ["accepted"]

    await asyncio.gather(*(bank.call_back(stead, result={"paid": 5}) for _ in range(5)))
    await bank.call_back(stead, expect=409, error="Returned.")
    run = await stead.ended(run)
    assert (ending(run), outcomes(run)) == (("resolved", None), ["done"])
    assert [event["outcome"] for event in await stead.events(run, "effect")] == ["accepted", "done"]
    assert checked == [Receipt(paid=5)]
    assert '{"paid":5}' in stead.results()[0].text
    assert run["taint"] == "pay at step 1"
    assert len(await stead.events(run, "repeat_held")) == 1


async def test_calls_of_one_step_are_pending_together_and_are_settled_with_no_worker_up(stead):
    bank = Bank()
    agent = make_agent(bank.pay)
    script = [Reply(Call("pay", to="ann"), Call("pay", to="bob")), "One was returned."]
    run = await pending(stead, await stead.start(agent, script), 2)
    await stead.stop_workers()

    await bank.call_back(stead, "bob", error="The account is closed.")
    await bank.call_back(stead, "ann", result=None)
    assert outcomes(await stead.run(run)) == ["done", "failed"]

    await stead.serve(agent)
    assert ending(await stead.ended(run)) == ("resolved", None)
    assert error_of(stead.results()[1]) == "tool_error"
    assert "The account is closed." in stead.results()[1].text
    assert len(bank.contexts) == 2


@pytest.mark.parametrize("effect", ["write", "read"])
async def test_callback_to_the_url_may_come_before_the_tool_returns(stead, effect):
    bank = Bank(effect)
    bank.release.clear()
    agent = make_agent(bank.pay)
    stead.model.script([PAY, "Paid."])
    await stead.serve(agent, public_url=stead.url)
    run = await stead.submit(agent)
    url = (await eventually(lambda: bank.contexts))[0].callback_url

    async with httpx2.AsyncClient() as outsider:
        assert (await outsider.post(url[:-1] + "x", content="forged")).status_code == 404
        assert (await outsider.post(url, content="x" * (MAX_BYTES + 1))).status_code == 413
        assert (await outsider.post(url, content="status=paid")).status_code == 202
        assert (await outsider.post(url, content="status=lost")).status_code == 409
        bank.release.set()
        assert ending(await stead.ended(run)) == ("resolved", None)
        assert (await outsider.post(url, content="status=paid")).status_code == 202
    assert "status=paid" in stead.results()[0].text


@pytest.mark.parametrize("early", [True, False])
async def test_callback_settles_a_write_whose_acceptance_was_lost(stead, early):
    bank = Bank()
    bank.error = ConnectionResetError()
    bank.release.clear()
    run = await stead.start(make_agent(bank.pay), [PAY, "Paid."])
    key = (await eventually(lambda: bank.contexts))[0].idempotency_key
    if not early:
        bank.release.set()
        assert (await stead.review(run))["kind"] == "outcome"

    await stead.post(f"callbacks/{key}", result="paid")
    bank.release.set()

    run = await stead.ended(run)
    assert (ending(run), outcomes(run)) == (("resolved", None), ["done"])


async def test_write_that_times_out_is_unknown_until_a_late_callback(stead):
    bank = Bank(timeout=0.2, options={"reviewers": "finance"})
    run = await stead.start(make_agent(bank.pay), [PAY, "Paid."])
    review = await stead.review(run)
    assert (review["kind"], review["reviewers"]) == ("outcome", "finance")
    assert outcomes(await stead.run(run)) == ["unknown"]

    await bank.call_back(stead, result="paid")

    run = await stead.ended(run)
    assert (ending(run), outcomes(run)) == (("resolved", None), ["done"])


@pytest.mark.parametrize(
    ("verdict", "body", "status", "reason"),
    [("happened", {"error": "Returned."}, 409, None), ("not_happened", {"result": "paid"}, 202, "outcome_unknown")],
)
async def test_callback_that_contradicts_a_person_is_refused_or_escalated(stead, verdict, body, status, reason):
    bank = Bank(timeout=0.1)
    run = await stead.start(make_agent(bank.pay), [PAY, "So be it."])
    await stead.decide(await stead.review(run), verdict)
    await stead.ended(run)

    for _ in range(2):
        await bank.call_back(stead, expect=status, **body)

    run = await stead.run(run)
    assert (run["reason"], outcomes(run)) == (reason, ["done"])


async def test_read_that_times_out_is_an_error(stead):
    bank = Bank("read", timeout=0.1)
    run = await stead.play(make_agent(bank.pay), [PAY, "No word."])

    assert (ending(run), error_of(stead.results()[0])) == (("resolved", None), "timeout")
    await bank.call_back(stead, expect=409, result="late")


async def test_check_hook_sees_a_pending_reads_final_result(stead):
    bank = Bank("read")

    @bank.pay.check
    def whole(ctx, arguments, result):
        raise ToolError(f"{arguments['to']} got only {result.paid}.")

    run = await pending(stead, await stead.start(make_agent(bank.pay), [PAY, "Short."]))
    await bank.call_back(stead, result={"paid": 3})
    await stead.ended(run)

    assert error_of(stead.results()[0]) == "check_failed"
    assert "ann got only 3." in stead.results()[0].text


@pytest.mark.parametrize(
    ("effect", "last", "expected"),
    [("write", Happened("paid"), ["done"]), ("write", NotHappened, ["failed"]), ("read", Happened("paid"), [])],
)
async def test_reconcile_hook_is_polled_until_it_knows(stead, effect, last, expected):
    bank = Bank(effect, poll=0.05)
    answers = [None, ConnectionError(), last]

    @bank.pay.reconcile
    def look(ctx, arguments):
        if isinstance(answer := answers.pop(0), Exception):
            raise answer
        return answer

    run = await stead.play(make_agent(bank.pay), [PAY, "Done."])

    assert (ending(run), outcomes(run), answers) == (("resolved", None), expected, [])
    assert stead.results()[0].is_error == (last is NotHappened)


async def test_returned_payment_is_made_again_under_a_new_key_and_its_repeated_error_fails_nothing(stead):
    bank = Bank(options={"idempotent": True})
    run = await pending(stead, await stead.start(make_agent(bank.pay), [PAY, PAY, "Paid."]))
    await bank.call_back(stead, error="Returned.")
    await until(stead, run, lambda now: outcomes(now) == ["failed", "accepted"])

    await bank.call_back(stead, error="Returned.")
    await bank.call_back(stead, result="paid")

    assert outcomes(await stead.ended(run)) == ["failed", "done"]
    assert len({ctx.idempotency_key for ctx in bank.contexts}) == 2


async def test_accepted_write_outlives_a_cancel(stead):
    bank = Bank()
    undone = []
    bank.pay.undo(lambda ctx, arguments, result: undone.append(result))
    run = await pending(stead, await stead.start(make_agent(bank.pay), [PAY, PAY, "It is on its way.", "Paid."]))
    await stead.post(f"runs/{run['id']}/cancel")
    run = await stead.ended(run)
    assert (run["reason"], outcomes(run), run["waiting_for"]) == ("cancelled", ["accepted"], [])
    assert "is accepted" in run["handoff"]["unfinished"][0]

    await stead.post(f"runs/{run['id']}/undo")
    run = await until(stead, run, lambda now: now["undo"]["status"] == "finished")
    assert "not finished" in run["undo"]["not_undone"][0]["why"]

    second = await stead.post(f"runs/{run['id']}/messages", text="Pay her.")
    review = await stead.review(second)
    assert review["why"] == "The identical call has been accepted, and has not finished."
    await stead.decide(review, "reject")
    await stead.ended(second)

    await bank.call_back(stead, result={"paid": 5})
    run = await stead.run(run)
    assert (run["reason"], outcomes(run)) == ("cancelled", ["done"])
    assert (run["handoff"]["changed"], run["handoff"]["unfinished"]) == (["pay(to=ann)"], [])

    await stead.ended(await stead.post(f"runs/{run['id']}/messages", text="And now?"))
    assert "The ledger now says that pay(to=ann) is done." in stead.model.requests[-1].text
    fork = await stead.post(f"runs/{run['id']}/fork", step=1)
    await stead.review(fork)
    assert "The ledger now says that pay(to=ann) is done." in stead.model.requests[-1].text

    await stead.post(f"runs/{run['id']}/undo")
    await until(stead, run, lambda now: outcomes(now) == ["undone"])
    assert undone == [Receipt(paid=5)]


async def test_janitor_polls_and_times_out_writes_that_outlive_their_run(stead):
    bank = Bank(poll=3600)
    bank.pay.reconcile(lambda ctx, arguments: Happened("paid") if arguments["to"] == "ann" else None)
    agent = make_agent(bank.pay)
    stead.model.script([Reply(Call("pay", to="ann"), Call("pay", to="bob"))])
    services = await stead.serve(agent)
    run = await pending(stead, await stead.submit(agent), 2)
    await stead.post(f"runs/{run['id']}/cancel")
    await stead.ended(run)

    await stead.sql("UPDATE callbacks SET until = now() WHERE run_id = $1", run["id"])
    await janitor.sweep(services, stead.queue)

    run = await stead.run(run)
    assert outcomes(run) == ["done", "unknown"]
    assert [review["kind"] for review in run["reviews"]] == ["outcome"]


async def test_janitor_applies_a_callback_that_a_crash_left_stored(stead):
    bank = Bank()
    agent = make_agent(bank.pay)
    stead.model.script([PAY, "Paid."])
    services = await stead.serve(agent)
    run = await pending(stead, await stead.submit(agent))

    await callbacks._store(stead.db, address("default", bank.key()), answer_of("paid", None, "key", None), None)
    await janitor.sweep(services, stead.queue)

    assert outcomes(await stead.ended(run)) == ["done"]


async def test_plan_waits_for_each_step_and_passes_on_its_final_result(stead):
    bank = Bank()
    steps = [
        {"tool": "pay", "arguments": {"to": "ann"}},
        {"tool": "pay", "arguments": {"to": {"$step": 1, "path": "next"}}},
        {"tool": "pay", "arguments": {"to": "cy"}},
    ]
    agent = make_agent(bank.pay, strategy="plan")
    run = await pending(stead, await stead.start(agent, [Reply(Call("propose_plan", steps=steps)), "Stopped."]))

    await bank.call_back(stead, result={"next": "bob"})
    await bank.call_back(stead, "bob", error="Returned.")

    assert outcomes(await stead.ended(run)) == ["done", "failed"]


async def test_parent_waits_with_its_sub_agent_and_neither_clock_runs(stead):
    async def clock_stands_still(run_id):
        events = (await stead.workflow(run_id).fetch_history()).events
        of_the_clock = [event for event in events if b"time budget" in event.user_metadata.summary.data]
        return of_the_clock and of_the_clock[-1].HasField("timer_canceled_event_attributes")

    bank = Bank()
    child = make_agent(bank.pay)
    script = [Reply(Call("delegate", agent=child.name, goal="Pay Ann.")), "Done."]
    run = await stead.start(make_agent(agents=[child]), script, others={"Pay Ann.": [PAY, "Paid."]})
    run = await pending(stead, run)
    assert run["status"] == "waiting"
    await eventually(lambda: clock_stands_still(run["id"]))
    await eventually(lambda: clock_stands_still(run["children"][0]))

    await bank.call_back(stead, result="paid")

    run = await stead.ended(run)
    assert (ending(run), outcomes(run)) == (("resolved", None), ["done"])


async def test_polls_move_a_run_to_new_histories_and_its_other_call_keeps_its_turn(stead, monkeypatch):
    often = Bank(poll=0.05)
    seldom = Bank("read", poll=1.5, options={"name": "build"})
    often.pay.reconcile(lambda ctx, arguments: None)
    seldom.pay.reconcile(lambda ctx, arguments: Happened("built"))
    monkeypatch.setattr(stead.settings, "steps_per_history", 2)
    script = [Reply(Call("pay", to="ann"), Call("build", to="bob")), "Done."]
    run = await stead.start(make_agent(often.pay, seldom.pay), script)

    await eventually(lambda: stead.events(run, "tool_result"))
    await often.call_back(stead, result="paid")

    assert outcomes(await stead.ended(run)) == ["done"]
    assert len(await states(stead, run)) > 1
    assert (len(often.contexts), len(seldom.contexts)) == (1, 1)


async def test_undo_hook_may_be_pending_too(stead):
    bank = Bank()
    bank.pay.undo(lambda ctx, arguments, result: Pending(bank.key("recall")))
    await bank.call_back(stead, result="paid")
    run = await stead.play(make_agent(bank.pay), [PAY, "Paid."])
    await stead.post(f"runs/{run['id']}/undo")
    run = await until(stead, run, lambda now: now["undo"]["status"] == "finished")
    assert outcomes(run) == ["done"]

    await bank.call_back(stead, "recall", result="recalled")

    run = await stead.run(run)
    assert (outcomes(run), run["undo"]["not_undone"]) == (["undone"], [])


async def test_secret_in_a_callback_is_masked(stead, monkeypatch):
    monkeypatch.setenv("BANK_TOKEN", "a-long-secret-token")
    write = Bank(options={"secrets": ["BANK_TOKEN"]})
    read = Bank("read", options={"name": "build"})
    await write.call_back(stead, result={"token": "a-long-secret-token"})
    await write.call_back(stead, "bob", error="a-long-secret-token has expired.")
    await read.call_back(stead, result="Built with a-long-secret-token.")
    script = [Reply(Call("pay", to="ann"), Call("pay", to="bob"), Call("build", to="ann")), "Done."]
    await stead.play(make_agent(write.pay, read.pay), script)

    assert [result.is_error for result in stead.results()] == [False, True, False]
    assert b"a-long-secret-token" not in stead.model.requests[-1].raw


async def test_callbacks_are_sealed_and_erased_and_retention_waits_for_an_accepted_write(stead):
    async def kept(query):
        tables = ("callbacks", "waits", "effects", "events", "calls")
        rows = [await stead.sql(f"SELECT {query} FROM {table} t WHERE run_id = $1", run["id"]) for table in tables]
        return str([tuple(row) for table in rows for row in table])

    async def early_ones():
        return [row["answer"] for row in await stead.sql("SELECT answer FROM early_callbacks")]

    write = Bank()
    read = Bank("read", options={"name": "build"})
    name = unique("tenant")
    tenant = await stead.key_for(name, roles=["submit", "admin"])
    agent = make_agent(write.pay, read.pay)
    stead.model.script([Reply(Call("pay", to="Quill"), Call("build", to="ann"))])
    services = await stead.serve(agent)
    run = await pending(stead, await tenant.submit(agent), 2)
    await read.call_back(tenant, result="Quill's build")
    await tenant.post(f"runs/{run['id']}/cancel")
    await stead.ended(run)
    assert "Quill" not in await kept("t::text")
    assert "Quill" in await kept("*")

    await tenant.http.put(f"/v1/tenants/{name}/retention", json={"days": 0})
    await janitor.sweep(services, stead.queue)
    assert (await stead.run(run))["erased_at"] is None

    assert (await tenant.http.delete(f"/v1/runs/{run['id']}")).is_success
    await write.call_back(tenant, "Quill", result="Quill was paid.")
    assert outcomes(await stead.run(run)) == ["done"]
    assert "Quill" not in await kept("*") + str(await early_ones())
