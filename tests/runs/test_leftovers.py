"""What erasure, pruning, forks and undo leave behind."""

import json

from stead import tool
from stead.engine.janitor import sweep
from stead.temporal import TemporalAway
from stead.testing import Call, Reply
from tests.harness import make_agent, unique
from tests.outside import SEND, Outside


async def tables_holding(stead, word):
    tables = await stead.sql("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")
    return [
        table
        for (table,) in tables
        if any(word in json.dumps(list(row), default=str) for row in await stead.sql(f"SELECT * FROM {table}"))
    ]


async def test_no_table_holds_the_users_words_after_a_failed_fork_and_an_erasure(stead, monkeypatch):
    word = unique("marzipan")

    @tool(effect="read", trusted=True)
    def long() -> str:
        return f"{word} " * 2000

    async def away(*_):
        raise TemporalAway("no answer")

    agent = make_agent(long, instructions=f"Help with {word}.")
    stead.model.script([Reply(Call("long")), "Done."])
    services = await stead.serve(agent)
    run = await stead.ended(await stead.submit(agent, word, headers={"Idempotency-Key": word}))
    with monkeypatch.context() as patch:
        patch.setattr(stead.temporal, "start_run", away)
        await stead.post(f"runs/{run['id']}/fork", step=1, expect=503)
    assert {"messages", "results", "origins", "requests", "prompts"} <= set(await tables_holding(stead, word))

    assert (await stead.http.delete(f"/v1/runs/{run['id']}")).is_success
    await sweep(services, stead.queue)

    assert await tables_holding(stead, word) == []
    assert (await stead.get(f"runs/{run['id']}/audit"))["prompt"] is None


async def test_retention_keeps_an_idempotency_key_for_a_day(stead):
    tenant, agent = unique("tenant"), make_agent()
    api = await stead.key_for(tenant, roles=["submit", "admin"])
    stead.model.script(["Done."])
    services = await stead.serve(agent)
    assert (await api.http.put(f"/v1/tenants/{tenant}/retention", json={"days": 0})).is_success
    run = await api.ended(await api.submit(agent, headers={"Idempotency-Key": "once"}))

    await sweep(services, stead.queue)
    again = await api.submit(agent, headers={"Idempotency-Key": "once"})
    assert (again["id"], bool(again["erased_at"])) == (run["id"], True)

    earlier = "ended_at = ended_at - interval '2 days', erased_at = erased_at - interval '2 days'"
    await stead.sql(f"UPDATE runs SET {earlier} WHERE id = $1", run["id"])
    await sweep(services, stead.queue)
    assert await stead.sql("SELECT FROM requests WHERE tenant = $1", tenant) == []


async def test_fork_and_handoff_learn_of_an_undo(stead):
    send = Outside().send()
    send.undo(lambda ctx, arguments, result: None)
    run = await stead.play(make_agent(send), [SEND, Reply(Call("escalate", summary="Stuck."))])
    assert run["handoff"]["changed"] == ["send(to=ann)"]

    await stead.post(f"runs/{run['id']}/undo")
    undone = await stead.run(run, wait=60)
    await stead.ended(await stead.post(f"runs/{run['id']}/fork", step=1))

    assert undone["handoff"] == run["handoff"] | {"changed": []}
    assert "The ledger now says that send(to=ann) is undone." in stead.model.requests[-1].text
