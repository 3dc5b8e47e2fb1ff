"""Long results, files in results, and long runs."""

import base64
import re

import pytest

from stead import Budget, Document, Image, tool
from stead.testing import Call, Reply
from stead.tools.results import MAX_CHARACTERS
from tests.harness import make_agent
from tests.model.exchange import pdf, png
from tests.scripts import endless, look


def read_result(**arguments):
    return lambda request: Reply(
        Call("read_result", handle=re.search(r"res_\w+", request.raw.decode())[0], **arguments)
    )


async def test_five_megabytes_are_stored_once_and_read_by_page_and_by_search(stead):
    calls = []
    text = "x" * 4_000_000 + "Needle (1)" + "y" * 1_000_000

    @tool(effect="read")
    async def dump() -> str:
        calls.append(1)
        return text

    script = [
        Reply(Call("dump")),
        read_result(query="needle ("),
        read_result(offset=4_000_000),
        read_result(offset=10**30),
        Reply(Call("read_result", handle="res_unknown")),
        "Done.",
    ]
    await stead.play(make_agent(dump), script)

    preview, found, page, end, unknown = (stead.results(n)[0] for n in range(1, 6))
    assert calls == [1]
    assert len(preview.text) < 5000 and "5,000,010" in preview.text
    assert "at 4000000: " in found.text and found.text.startswith("<untrusted-")
    assert text[4_000_000:4_012_000] in page.text and "offset=4012000" in page.text
    assert "That is the end." in end.text
    assert unknown.is_error


async def test_result_past_the_hard_limit_is_cut_and_says_so_at_once(stead):
    script = [Reply(Call("look", n=1, size=MAX_CHARACTERS + 5000)), read_result(offset=MAX_CHARACTERS), "Done."]
    await stead.play(make_agent(look), script)

    assert "the limit is 10,000,000" in stead.results(1)[0].text
    assert "10,005,000 characters" in stead.results(2)[0].text


async def test_images_and_documents_in_results_reach_the_model(stead):
    files = [png(), pdf("Bill")]

    @tool(effect="read", trusted=True)
    async def scan() -> list:
        return ["Two files.", Image(files[0]), Document(files[1])]

    await stead.play(make_agent(scan), [Reply(Call("scan")), "Done."])

    content = stead.results()[0].content
    assert [block["type"] for block in content] == ["text", "image", "document"]
    assert [base64.b64decode(block["source"]["data"]) for block in content[1:]] == files


@pytest.mark.slow
async def test_history_and_storage_grow_linearly_over_150_steps_of_30_kb(stead):
    agent = make_agent(look, budget=Budget(steps=200, tokens=10**8, usd=50), context_tokens=30_000)
    stead.model.script(endless(size=30_000, steps=150))
    await stead.serve(agent)
    run = await stead.ended(await stead.submit(agent), 220)

    history, execution = [], None
    while execution != "":
        events = (await stead.temporal.client.get_workflow_handle(run["id"], run_id=execution).fetch_history()).events
        history = [event.ByteSize() for event in events] + history
        execution = events[0].workflow_execution_started_event_attributes.continued_execution_run_id
    select = "SELECT body FROM {} WHERE conversation_id = $1"
    messages = [len(str(row[0])) for row in await stead.sql(select.format("messages") + " ORDER BY seq", run["id"])]
    results = [len(row[0]) for row in await stead.sql(select.format("results"), run["id"])]
    assert (run["output"], run["usage"]["tool_calls"]) == ("Done.", 150)
    for sizes in (history, messages):
        half = len(sizes) // 2
        assert sum(sizes[half:]) < sum(sizes[:half]) * 1.2
        assert sum(sizes) < 150 * 6000
    assert results == [30_000] * 150
