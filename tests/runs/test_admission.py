"""What holds for every new run: the limit on active runs, and the caller's trace."""

import asyncio

from stead.api.app import serving
from stead.testing import Call, Reply
from tests.harness import Api, make_agent, unique
from tests.outside import SEND, Outside


async def limited(stead, active_runs):
    tenant = unique("tenant")
    assert (await stead.http.put(f"/v1/tenants/{tenant}/limits", json={"active_runs": active_runs})).is_success
    assert (await stead.get(f"tenants/{tenant}/limits"))["active_runs"] == active_runs
    return await stead.key_for(tenant)


async def test_limit_is_exact_when_submits_race_on_two_replicas_and_a_repeat_still_gets_its_run(stead):
    api, agent = await limited(stead, 5), make_agent()
    await stead.serve(agent)
    await stead.stop_workers()

    def submit(client, number):
        body = {"agent": agent.name, "goal": "Help."}
        return client.post("/v1/runs", json=body, headers={"Idempotency-Key": str(number)})

    async with serving(stead.settings, "127.0.0.1", 0, stead.temporal) as url, Api(url, api.key).http as replica:
        answers = await asyncio.gather(*(submit([api.http, replica][n % 2], n) for n in range(20)))

    assert sorted(answer.status_code for answer in answers) == [202] * 5 + [429] * 15
    won, lost = ([answer.status_code for answer in answers].index(status) for status in (202, 429))
    assert (answers[lost].headers["retry-after"], "active_runs is 5" in answers[lost].json()["detail"]) == ("2", True)
    assert (await submit(api.http, won)).json()["id"] == answers[won].json()["id"]
    await stead.submit(agent)  # Another tenant.

    stead.model.script(["Done."])
    await stead.serve(agent)
    await api.ended(answers[won].json())
    assert (await submit(api.http, lost)).status_code == 202


async def test_waiting_runs_and_children_do_not_count_but_forks_and_continuing_messages_do(stead):
    api, outside = await limited(stead, 1), Outside()
    child = make_agent(outside.send(["hold"], approval="always"))
    agent = make_agent(agents=[child])
    stead.model.script(["Done."], match="(quick)")
    stead.model.script([SEND, "Sent."], match="(child)")
    stead.model.script([Reply(Call("delegate", agent=child.name, goal="(child)")), "Done.", "Done."], match="(parent)")
    await stead.serve(agent)
    parent = await api.submit(agent, "(parent)")
    review = await api.review(parent)
    ended = await api.ended(await api.submit(agent, "(quick)"))

    await api.decide(review)
    await outside.begun()

    await api.submit(agent, "(quick)", expect=429)
    await api.post(f"runs/{ended['id']}/fork", step=0, expect=429)
    await api.post(f"runs/{ended['id']}/messages", text="More.", expect=429)
    assert (await api.post(f"runs/{parent['id']}/messages", text="Hurry."))["id"] == parent["id"]
    await stead.http.put(f"/v1/tenants/{parent['tenant']}/limits", json={"active_runs": 2})
    trace = f"00-{'a' * 32}-{'b' * 16}-01"
    fork = await api.post(f"runs/{ended['id']}/fork", step=0, headers={"traceparent": trace})
    assert (await stead.sql("SELECT traceparent FROM runs WHERE id = $1", fork["id"]))[0][0] == trace
    outside.release.set()
    await api.ended(parent)


async def test_repeated_decision_and_undo_change_nothing(stead):
    send = Outside().send(approval="always")
    send.undo(lambda ctx, arguments, result: None)
    run = await stead.start(make_agent(send), [SEND, "Done."])
    review, keys = await stead.review(run), [{"Idempotency-Key": unique("key")} for _ in range(2)]

    assert await stead.decide(review, headers=keys[0]) == await stead.decide(review, headers=keys[0])
    await stead.decide(review, headers=keys[1], expect=409)
    await stead.ended(run)
    for _ in range(2):
        await stead.post(f"runs/{run['id']}/undo", headers=keys[1])
        undo = (await stead.run(run, wait=60))["undo"]
        assert (undo["status"], undo["round"]) == ("finished", 1)
