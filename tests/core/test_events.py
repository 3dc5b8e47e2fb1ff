"""Typed events, and their place in the OpenAPI document."""

from typing import Any

import pytest
from jsonschema import Draft202012Validator

from stead.core.events import EventData, FreeText, Name
from stead.store import runs
from stead.testing import Call, Reply
from tests.harness import make_agent
from tests.outside import SEND, Outside


@pytest.mark.parametrize("annotation", [str, str | None, list[str], dict[str, int], Any], ids=str)
def test_field_that_can_hold_text_must_say_whose_it_is(annotation):
    with pytest.raises(TypeError, match=r"Careless\.note can hold text"):
        type("Careless", (EventData,), {"__annotations__": {"note": annotation}})


async def test_free_text_is_redacted_whatever_its_field_is_called(stead):
    class Novel(EventData):
        type_name = "novel"
        remark: FreeText[list[str]]
        key: Name[str]

    run = await stead.play(make_agent(), ["Done."])
    async with runs.locked(stead.db, run["id"]) as tx:
        tx.emit(Novel(remark=["ann@example.com"], key="ann@example.com"))

    (event,) = await stead.events(run, "novel")
    assert (event["remark"], event["key"]) == (["[email]"], "ann@example.com")


async def test_document_describes_each_event_that_a_run_emits(stead):
    send = Outside().send(effect="irreversible", trusted=False)
    send.undo(lambda ctx, arguments, result: None)
    run = await stead.start(make_agent(send), [SEND, Reply(Call("escalate", summary="Stuck."))])
    await stead.decide(await stead.review(run))
    await stead.ended(run)
    await stead.post(f"runs/{run['id']}/undo")
    await stead.run(run, wait=60)
    components = (await stead.http.get("/openapi.json")).json()["components"]
    page = await stead.get(f"runs/{run['id']}/events")

    Draft202012Validator({"$ref": "#/components/schemas/Page_Event_", "components": components}).validate(page)
    listed = components["schemas"]["Page_Event_"]["properties"]["items"]["items"]["discriminator"]["mapping"]
    assert set(listed) == {*EventData.TYPES, "confirmation", "turn_ended"}  # Those two are of `view=conversation`.
    assert len({event["type"] for event in page["items"]}) > 10
