"""Secrets and rate limits."""

import base64
import logging
from urllib.parse import quote

import pytest

from stead import Context, ToolError, tool
from stead.store.cipher import Cipher
from stead.testing import Call, Reply
from tests.harness import make_agent, unique

SECRET = 'pa$$ "wörd"/0123456789'


async def test_tool_gets_only_its_own_secrets_and_the_users_wins(stead, monkeypatch):
    seen = []

    @tool(effect="read", trusted=True, secrets=["MAIL_KEY"])
    def mail(ctx: Context) -> None:
        seen.append(dict(ctx.secrets))

    @tool(effect="read", trusted=True, secrets=["BANK_KEY"])
    def bank() -> None: ...

    monkeypatch.setenv("MAIL_KEY", "the worker's")
    monkeypatch.setenv("BANK_KEY", "not for mail")
    first, second = [await stead.key_for(unique("tenant"), roles=["submit", "admin"]) for _ in range(2)]
    await first.http.put("/v1/secrets/MAIL_KEY", json={"value": "the tenant's"})
    await first.http.put("/v1/secrets/MAIL_KEY?user=u1", json={"value": "the user's"})
    agent = make_agent(mail, bank)
    stead.model.script([Reply(Call("mail")), "Done."])
    await stead.serve(agent)

    for api, user in ((first, "u1"), (first, "u2"), (second, "u1")):
        await api.ended(await api.submit(agent, user=user))

    assert seen == [{"MAIL_KEY": value} for value in ("the user's", "the tenant's", "the worker's")]
    assert "the tenant's" not in f"{await stead.sql('SELECT * FROM secrets')} {await first.get('secrets')}"
    assert (await second.get("secrets"))["items"] == []
    assert (await second.http.delete("/v1/secrets/MAIL_KEY")).status_code == 404


async def test_user_secret_has_no_fallback_and_is_masked(stead, monkeypatch):
    seen = []

    @tool(effect="read", trusted=True, user_secrets=["MAIL_KEY"])
    def mail(ctx: Context) -> str:
        seen.append(dict(ctx.secrets))
        return ctx.secrets["MAIL_KEY"]

    monkeypatch.setenv("MAIL_KEY", "the worker's")
    api = await stead.key_for(unique("tenant"), roles=["submit", "admin"])
    await api.http.put("/v1/secrets/MAIL_KEY", json={"value": "the tenant's"})
    await api.http.put("/v1/secrets/MAIL_KEY?user=u1", json={"value": "the user's"})
    agent = make_agent(mail)
    stead.model.script([Reply(Call("mail")), lambda request: request.results[0].text])
    await stead.serve(agent)

    runs = [await api.submit(agent, user=user) for user in ("u1", "u2", None)]
    own, *others = [(await api.ended(run))["output"] for run in runs]

    assert seen == [{"MAIL_KEY": "the user's"}]
    assert own == "[secret]"
    assert all("MAIL_KEY is not set for this run's user" in output for output in others)


async def test_echoed_secret_reaches_no_prompt_history_record_or_log(stead, monkeypatch, caplog):
    @tool(effect="write", approval="never", secrets=["KEY"])
    def echo(ctx: Context, how: str) -> dict:
        key = ctx.secrets["KEY"]
        logging.getLogger("theirs").warning("Using %s", key)
        if how != "return":
            raise (ToolError if how == "refuse" else RuntimeError)(f"Bad key {key!r}")
        return {"raw": key, "url": quote(key), "basic": base64.b64encode(f"me:{key}".encode()).decode()}

    @tool(effect="read")
    def bystander() -> str:
        return f"A file holds {SECRET}"

    monkeypatch.setenv("KEY", SECRET)
    calls = [Call("echo", how="return"), Call("echo", how="refuse"), Call("bystander"), Call("echo", how="crash")]
    run = await stead.start(make_agent(echo, bystander), [Reply(*calls), "Done."])
    await stead.decide(await stead.review(run), "not_happened")
    await stead.workflow(run).result()

    rows = [await stead.sql(f"SELECT t::text FROM {table} t") for table in ("events", "effects", "calls", "reviews")]
    history = [event.SerializeToString() for event in (await stead.workflow(run).fetch_history()).events]
    everywhere = f"{[row[0] for table in rows for row in table]} {history} {stead.model.requests[-1].raw} {caplog.text}"
    assert "0123456789" not in everywhere
    assert base64.b64encode(SECRET.encode()).decode()[4:20] not in everywhere
    assert stead.results()[0].text.count("[secret]") == 3
    assert "Using [secret]" in caplog.text


async def test_call_without_its_secret_does_not_run(stead):
    @tool(effect="write", secrets=["NEVER_SET"])
    def pay() -> None:
        pytest.fail("It must not run.")

    run = await stead.play(make_agent(pay), [Reply(Call("pay")), "Done."])

    assert ("NEVER_SET is not set" in stead.results()[0].text, run["effects"]) == (True, [])


@pytest.mark.parametrize("effect", ["read", "write"])
async def test_rate_limit_holds_across_workers(stead, effect):
    name = unique("limited")

    @tool(name=name, effect=effect, trusted=True, rate_limit="2/second")
    async def limited() -> None: ...

    await stead.sql("CREATE TABLE IF NOT EXISTS uses_seen (LIKE tool_uses)")
    await stead.sql(
        "CREATE OR REPLACE RULE keep AS ON DELETE TO tool_uses DO ALSO INSERT INTO uses_seen VALUES (old.*)"
    )
    agent = make_agent(limited)
    stead.model.script([Reply(Call(name)), "Done."])
    for _ in range(2):
        await stead.serve(agent)
    runs = [await stead.submit(agent) for _ in range(5)]
    ended = [await stead.ended(run) for run in runs]
    await stead.sql("DROP RULE keep ON tool_uses")

    every = "SELECT at FROM (TABLE uses_seen UNION TABLE tool_uses) uses WHERE tool = $1 || ' 2/1' ORDER BY at"
    admitted = [row["at"].timestamp() for row in await stead.sql(every, name)]
    assert ({run["status"] for run in ended}, len(admitted)) == ({"resolved"}, 5)
    assert all(later - earlier >= 1 for earlier, later in zip(admitted, admitted[2:], strict=False))


def test_keys_rotate_and_a_value_opens_only_in_its_own_place():
    old, new = "o" * 32, "n" * 32
    sealed = Cipher(old).seal("value", "here")

    assert Cipher(f"{new},{old}").open(sealed, "here") == "value"
    assert [Cipher(new).open(sealed, "here"), Cipher(old).open(sealed, "there")] == [None, None]
