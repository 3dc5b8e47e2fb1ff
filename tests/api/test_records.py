"""Personal data: what is redacted, sealed, audited, kept and erased."""

import pytest

from stead import SteadError, tool
from stead.engine.janitor import sweep
from stead.store.database import Database
from stead.store.migrate import migrate
from stead.store.resealing import check_key, reseal
from stead.testing import Call, Reply
from tests.harness import make_agent, unique

EMAIL = "buyer@example.com"


@pytest.fixture
async def tenant(stead):
    """An admin of a new tenant, whose `play()` makes a run that mails EMAIL once it is approved."""
    sent = []

    @tool(effect="irreversible")
    def mail(to: str) -> str:
        sent.append(to)
        return f"Sent to {to}. " + "Quill " * 5000

    agent = make_agent(mail)
    stead.model.script([Reply(f"Mailing {EMAIL}", Call("mail", to=EMAIL)), f"I wrote to {EMAIL}.", "Again."])
    name = unique("tenant")
    api = await stead.key_for(name, roles=["submit", "review", "admin"])

    async def play(**body):
        run = await api.submit(agent, f"Quill wants {EMAIL} told.", **body)
        await api.decide(await api.review(run), by="on-call", text="Quill said so.")
        return await api.ended(run)

    api.play, api.name, api.sent, api.services = play, name, sent, await stead.serve(agent)
    return api


async def everything(stead, *run_ids):
    """What Postgres holds about these runs: as stored, and as Stead reads it."""
    owners = {"runs": "id", "messages": "conversation_id", "results": "conversation_id"}
    owners |= dict.fromkeys(("events", "calls", "effects", "reviews"), "run_id")
    rows = [await stead.sql(f"SELECT t::text, * FROM {t} t WHERE {c} = ANY($1)", run_ids) for t, c in owners.items()]
    return str([row[0] for table in rows for row in table]), str([tuple(row)[1:] for table in rows for row in table])


async def test_trace_is_redacted_while_tool_reviewer_conversation_and_audit_are_exact(stead, tenant):
    run = await tenant.play()
    audit = await tenant.get(f"runs/{run['id']}/audit")
    said = (await tenant.get(f"runs/{run['id']}/events", view="messages"))["items"]

    assert EMAIL not in str(await tenant.events(run))
    assert (tenant.sent, [event["text"] for event in said]) == ([EMAIL], [run["goal"], run["output"]])
    assert audit["reviews"][0]["arguments"] == audit["calls"][0]["arguments"] == {"to": EMAIL}
    assert audit["calls"][0]["text"] == f"Sent to {EMAIL}. " + "Quill " * 5000
    assert (audit["agent_version"], audit["prompt"]["model"]) == (run["version"], "claude-sonnet-5-5")
    assert [reply["step"] for reply in audit["replies"]] == [1, 2]
    reviewer = await stead.key_for(tenant.name)
    assert (await reviewer.http.get(f"/v1/runs/{run['id']}/audit")).status_code == 403


async def test_content_is_sealed_at_rest(stead, tenant):
    stored, read = await everything(stead, (await tenant.play())["id"])

    assert [(word in stored, word in read) for word in (EMAIL, "Quill ")] == [(False, True)] * 2


async def test_keys_rotate_and_a_process_without_the_key_does_not_start(stead, servers):
    await stead.sql("CREATE DATABASE rotating")
    url, old, new = "/rotating".join(servers.postgres.url.rsplit("/stead", 1)), "o" * 32, "n" * 32

    async def with_key(key, work):
        db = await Database.connect(url, 2, key)
        try:
            await migrate(db)
            await check_key(db)
            async with db.connection() as connection:
                return await work(db, connection)
        finally:
            await db.close()

    def add(start):
        rows = [("c", seq, {"n": seq}) for seq in range(start, start + 250)]
        return lambda db, connection: connection.executemany("INSERT INTO messages VALUES ($1, $2, $3)", rows)

    await with_key(None, add(0))
    await with_key(old, add(250))
    for wrong in (None, new):
        with pytest.raises(SteadError, match="STEAD_ENCRYPTION_KEY"):
            await with_key(wrong, add(500))
    await with_key(f"{new},{old}", lambda db, connection: reseal(db))

    rows = await with_key(
        new, lambda db, connection: connection.fetch("SELECT body, body::text FROM messages ORDER BY seq")
    )
    assert [body for body, stored in rows if "{" not in stored] == [{"n": seq} for seq in range(500)]


async def test_erasing_a_run_takes_its_conversation_and_forks_and_leaves_who_decided_what(stead, tenant):
    run, other = await tenant.play(), await tenant.play()
    later = await tenant.ended(await tenant.post(f"runs/{run['id']}/messages", text="Quill again."))
    fork = await tenant.ended(await tenant.post(f"runs/{run['id']}/fork", step=1))

    erased = (await tenant.http.delete(f"/v1/runs/{run['id']}")).json()["runs"]

    _, read = await everything(stead, *erased)
    assert (set(erased), EMAIL in read, "Quill" in read) == ({run["id"], later["id"], fork["id"]}, False, False)
    audit = await tenant.get(f"runs/{run['id']}/audit")
    (review,) = audit["reviews"]
    assert (review["tool"], review["decision"]["verdict"], review["decision"]["by"]) == ("mail", "approve", "on-call")
    assert [(effect["tool"], effect["outcome"]) for effect in audit["run"]["effects"]] == [("mail", "done")]
    assert [(event["type"], event["by"]) for event in audit["events"]] == [("erased", "someone")]
    assert (await tenant.run(other))["goal"] == other["goal"]
    await tenant.post(f"runs/{run['id']}/messages", text="Hello?", expect=409)
    await tenant.post(f"runs/{run['id']}/undo", expect=409)


async def test_users_data_is_erased_whole_or_not_at_all(stead, tenant):
    theirs, other = [await tenant.play(user="u/1") for _ in range(2)], await tenant.play(user="u2")
    stranger = await stead.key_for(unique("tenant"), roles=["admin"])
    await tenant.http.put("/v1/secrets/KEY", params={"user": "u/1"}, json={"value": "theirs"})
    await tenant.http.put(f"/v1/runs/{theirs[1]['id']}/hold")

    assert (await stranger.http.delete("/v1/users/u/1")).json()["runs"] == []
    assert (await tenant.http.delete("/v1/users/u/1")).status_code == 409
    assert (await tenant.run(theirs[0]))["erased_at"] is None
    await tenant.http.delete(f"/v1/runs/{theirs[1]['id']}/hold")
    await tenant.http.delete("/v1/users/u/1")

    assert [(await tenant.run(run))["user"] for run in (*theirs, other)] == [None, None, "u2"]
    assert (await tenant.get("secrets"))["items"] == []


async def test_retention_erases_what_is_old_or_unsampled_but_not_what_is_held(stead, tenant):
    old, held, unsampled, escalated, fresh = runs = [await tenant.play() for _ in range(5)]
    for run, days in ((old, 31), (held, 31), (unsampled, 2), (escalated, 2)):
        await stead.sql("UPDATE runs SET ended_at = now() - make_interval(days => $2) WHERE id = $1", run["id"], days)
    await stead.sql("UPDATE runs SET status = 'escalated' WHERE id = ANY($1)", [old["id"], escalated["id"]])
    await tenant.http.put(f"/v1/runs/{held['id']}/hold")

    async def erased_under(**retention):
        await tenant.http.put(f"/v1/tenants/{tenant.name}/retention", json=retention)
        await sweep(tenant.services, stead.queue)
        return [run for run in runs if (await tenant.run(run))["erased_at"]]

    assert await erased_under() == []
    assert await erased_under(days=30) == [old]
    assert await erased_under(days=30, resolved_sample=0) == [old, unsampled]
    assert (await tenant.run(fresh))["goal"]

    remembered = await tenant.post("memories", text="Quill.", user="u")
    await stead.sql("UPDATE memories SET run_id = $1 WHERE id = $2", old["id"], remembered["id"])
    await tenant.http.delete(f"/v1/runs/{old['id']}")
    assert (await tenant.get("memories"))["items"] == []
