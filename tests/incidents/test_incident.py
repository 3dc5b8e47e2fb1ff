"""An incident from its start to its end, as an operator meets it."""

import csv
import io
from collections import Counter

from stead import AsyncClient
from stead.api.routes import effects
from stead.testing import Call, Fault, Reply
from tests.cli.conftest import cli as cli
from tests.harness import eventually, make_agent
from tests.incidents.steps import held
from tests.outside import Outside, serve_spare

RUNS = 6
LETTERS = 3


async def test_pause_under_load_then_unpause_and_resume_in_bulk(stead, ann, cli, monkeypatch):
    outside = Outside()
    agent = make_agent(outside.send())
    provider_is_down = False
    for run in range(RUNS):
        sends = [Reply(Call("send", to=f"{run}.{letter}")) for letter in range(LETTERS)]

        def model(request, sends=sends):
            """After the outage it has lost its place, and asks for its first letter again."""
            if provider_is_down:
                return Fault(400)
            return [*sends, sends[0], "Sent."][request.turn] if request.turn < LETTERS or resumed else "Sent."

        stead.model.script(model, match=f"Order {run}.")
    resumed = False
    await stead.serve(agent)
    await serve_spare(stead, agent)
    cli.env |= {"STEAD_URL": stead.url, "STEAD_API_KEY": ann.key}

    async with AsyncClient(stead.url, ann.key) as client:
        started = [await ann.submit(agent, f"Order {run}.", business_id=f"=A{run}") for run in range(RUNS // 2)]
        await eventually(lambda: outside.sent)
        await client.pause("tool", "send", reason="Wrong address.")
        sent_by_then = list(outside.keys)
        started += [await ann.submit(agent, f"Order {run}.", business_id=f"=A{run}") for run in range(RUNS // 2, RUNS)]
        for run in started[RUNS // 2 :]:
            await held(ann, run)
        assert outside.keys == sent_by_then

        provider_is_down = True
        await client.unpause("tool", "send")
        failed = [ended for run in started if (ended := await ann.ended(run))["reason"] == "model_error"]
        assert len(failed) >= RUNS // 2

        provider_is_down = False
        resumed = True
        filters = ("resume", "--reason", "model_error", "--since", "1h")
        assert f"{len(failed)} runs match" in await cli(*filters, expect=1)
        assert f"Resumed {len(failed)} of {len(failed)}." in await cli(*filters, "--yes")
        for run in failed:
            assert (await ann.ended((await ann.run(run))["resumed_by"]))["status"] == "resolved"
        assert Counter(outside.sent) == {f"{run}.{letter}": 1 for run in range(RUNS) for letter in range(LETTERS)}

        monkeypatch.setattr(effects, "_ROWS_AT_ONCE", 4)
        exported = "".join([text async for text in client.effects_csv(tool="send", outcome="done")])
        listed = await client.effects(limit=None)
    rows = list(csv.DictReader(io.StringIO(exported)))
    assert [row["id"] for row in rows] == [effect.id for effect in listed]
    assert Counter(row["business_id"] for row in rows) == {f"'=A{run}": LETTERS for run in range(RUNS)}
