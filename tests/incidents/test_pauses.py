import asyncio

from stead import Budget, TransientError, tool
from stead.engine import janitor
from stead.runs import pausing
from stead.store import runs
from stead.testing import Call, Reply
from tests.api.world import ROLES
from tests.engine.plans.test_plans import Shop, plan
from tests.harness import eventually, make_agent, unique
from tests.incidents.steps import cancelled, held, pause, unpause
from tests.outside import SEND, Outside, ending, outcomes, until


async def test_approved_call_waits_and_the_pause_stays_on_record(stead, ann):
    outside = Outside()
    agent = make_agent(outside.send(approval="always"), budget=Budget(seconds=600))
    stead.model.script([SEND, "Sent."])
    await stead.serve(agent)
    run, unwanted, others = await ann.submit(agent), await ann.submit(agent), await stead.submit(agent)
    reviews = [await stead.review(each) for each in (run, unwanted, others)]

    made = await pause(ann, "tools/send", reason="It sends twice.")
    for review in reviews:
        await stead.decide(review)

    waiting = await held(ann, run)
    assert (waiting["status"], waiting["effects"]) == ("waiting", [])
    assert waiting["waiting_for"][0]["summary"] == "Ann paused the tool send: It sends twice."
    assert ending(await stead.ended(others)) == ("resolved", None)
    await held(ann, unwanted)
    assert ending(await cancelled(ann, unwanted)) == ("abandoned", "cancelled")
    assert await pause(ann, "tools/send", reason="Again.") == made
    assert outside.sent == ["ann"]

    await unpause(ann, "tools/send")

    assert outcomes(await ann.ended(run)) == ["done"]
    assert outside.sent == ["ann", "ann"]
    assert (await ann.get("pauses"))["items"] == []
    (kept,) = (each for each in (await ann.get("pauses", history=True))["items"] if each["tenant"])
    assert (kept["paused_by"], kept["reason"], kept["unpaused_by"]) == ("Ann", "It sends twice.", "Ann")


async def test_paused_agent_asks_no_model_and_only_the_operator_lifts_the_operators_pause(stead, ann, monkeypatch):
    agent = make_agent()
    stead.model.script(["Hello."])
    services = await stead.serve(agent)
    await pause(stead, f"agents/{agent.name}")
    run = await held(ann, await ann.submit(agent))
    misspelt = await ann.http.put(f"/v1/pauses/agents/{agent.name}x")

    assert stead.model.requests == []
    assert (await ann.http.delete(f"/v1/pauses/agents/{agent.name}")).status_code == 403
    assert [each["tenant"] for each in (await ann.get("pauses"))["items"]] == [None]
    assert (misspelt.status_code, f"Did you mean `{agent.name}`" in misspelt.text) == (404, True)

    monkeypatch.setattr(pausing, "_SECONDS_TO_RELEASE", 0)  # As if the API had died once the pause was lifted.
    await unpause(stead, f"agents/{agent.name}")
    await janitor._wake_unpaused_runs(services, stead.queue)

    assert (await ann.ended(run))["output"] == "Hello."


async def test_pause_reaches_a_sub_agents_tool_and_the_sub_agents_of_a_paused_agent(stead, ann):
    looked = []

    @tool(effect="read", trusted=True)
    def look() -> str:
        """Look."""
        looked.append(1)
        return "Nothing."

    child = make_agent(look)
    parent = make_agent(agents=[child])
    stead.model.script([Reply(Call("delegate", agent=child.name, goal="Look around.")), "Done."])
    stead.model.script([Reply(Call("look")), "Seen."], match="Look around.")
    await stead.serve(parent)
    await pause(ann, "tools/look")
    run = await held(ann, await ann.submit(parent))

    await pause(ann, f"agents/{parent.name}")
    await unpause(ann, "tools/look")
    await until(ann, run, lambda now: any(parent.name in wait["summary"] for wait in now["waiting_for"]))
    assert looked == []

    await unpause(ann, f"agents/{parent.name}")
    assert (await ann.ended(run))["output"] == "Done."
    assert looked == [1]


async def test_approved_plan_stops_at_the_step_whose_tool_is_paused(stead, ann):
    shop = Shop()
    agent = shop.agent()
    stead.model.script([plan(("refund", {"amount": 40}), ("email", {"to": "ann"})), "Done."])
    await stead.serve(agent)
    await pause(ann, "tools/email")
    run = await ann.submit(agent)
    await ann.decide(await ann.review(run))

    await held(ann, run)
    assert shop.log == [40]
    await unpause(ann, "tools/email")

    assert outcomes(await ann.ended(run)) == ["done", "done"]
    assert (await ann.get("effects", tool="refund"))["items"][0]["approvers"] == ["Ann"]


async def test_write_in_flight_finishes_but_is_not_retried_nor_undone_in_a_pause(stead, ann, monkeypatch):
    monkeypatch.setattr(pausing, "FRESH_CLAIM_SECONDS", 0)
    outside = Outside()
    send = outside.send(
        ["hold", TransientError("Busy.")], ["hold", ConnectionResetError()], ["hold", "commit"], idempotent=True
    )
    send.undo(lambda ctx, arguments, result: outside.sent.remove("ann"))
    agent = make_agent(send)
    stead.model.script([SEND, "Sent."])
    await stead.serve(agent)
    started = []
    for number in (1, 2, 3):
        started.append(await ann.submit(agent))
        await outside.begun(number)
    retried, in_doubt, finished = started

    await pause(ann, "tools/send")
    outside.release.set()

    assert outcomes(await ann.ended(finished)) == ["done"]
    await held(ann, retried)
    await held(ann, in_doubt)
    assert ending(await cancelled(ann, in_doubt)) == ("escalated", "outcome_unknown")
    await ann.post(f"runs/{finished['id']}/undo")
    await held(ann, finished)
    assert (len(outside.keys), outside.sent) == (3, ["ann"])

    await unpause(ann, "tools/send")

    assert outcomes(await ann.ended(retried)) == ["done"]
    await until(ann, finished, lambda now: outcomes(now) == ["undone"])


async def test_pause_answers_only_after_a_transaction_that_did_not_see_it(stead, ann):
    agent = make_agent(Outside().send())
    stead.model.script(["Hello."])
    await stead.serve(agent)
    run = await ann.ended(await ann.submit(agent))

    async def is_recorded():
        return (await ann.get("pauses"))["items"]

    async with runs.locked(stead.db, run["id"]) as tx:
        answer = asyncio.create_task(pause(ann, "tools/send"))
        await eventually(is_recorded)
        assert (pausing.holds(tx, "send"), answer.done()) == (False, False)
    await answer

    async with runs.locked(stead.db, run["id"]) as tx:
        assert (pausing.holds(tx, "send"), pausing.holds(tx, "other"), pausing.holds(tx)) == (True, False, False)


async def test_key_for_some_agents_pauses_only_those(stead):
    own, other = make_agent(Outside().send()), make_agent()
    await stead.serve(own, other)
    api = await stead.key_for(unique("tenant"), ROLES, agents=[own.name])

    asked = (f"agents/{own.name}", f"agents/{other.name}", "tools/send")

    assert [(await api.http.put(f"/v1/pauses/{what}")).status_code for what in asked] == [200, 404, 403]
