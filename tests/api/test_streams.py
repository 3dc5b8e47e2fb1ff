import asyncio
import json
import re
import socket
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stead import tool
from stead.api import streams
from stead.api.app import serving
from stead.core import events, redact
from stead.store import runs
from stead.testing import Call, Fault, Reply
from tests.harness import Api, eventually, make_agent, unique
from tests.valve import held

ANSWER = "Your refund of twenty dollars is on its way, and it will reach your card within five working days."


@tool(effect="read", trusted=True)
async def look_up(order: str) -> str:
    """Look an order up."""
    return "shipped"


@tool(effect="irreversible")
async def refund(order: str) -> str:
    """Refund an order."""
    return "refunded"


class Listener:
    """What a client makes of a stream, over any number of connections."""

    def __init__(self, run, **query):
        self.path, self.query = f"/v1/runs/{run['id']}/events", query
        self.frames, self.events, self.last_id = [], [], ""
        self.preview = {"delta": "", "narration": ""}

    @asynccontextmanager
    async def connected(self, api):
        listening = asyncio.create_task(self.listen(api))
        try:
            yield listening
        finally:
            listening.cancel()
            await asyncio.wait([listening])

    async def listen(self, api, until=lambda frame: False):
        headers = {"Accept": "text/event-stream"} | ({"Last-Event-ID": self.last_id} if self.last_id else {})
        async with api.http.stream("GET", self.path, params=self.query, headers=headers) as response:
            assert response.headers["content-type"].startswith("text/event-stream")
            async for line in response.aiter_lines():
                name, _, value = line.partition(": ")
                if name == "id":
                    self.last_id = value
                elif name == "data" and until(self._take(json.loads(value))):
                    return

    def _take(self, frame):
        self.frames.append(frame)
        if "seq" in frame:
            self.events.append(frame)
        elif frame["type"] == "reset":
            self.preview = {"delta": "", "narration": ""}
        elif frame["type"] != "end":
            self.preview[frame["type"]] += frame["text"]
        return frame


async def test_failed_attempt_is_reset_and_a_client_ends_with_the_final_text_after_a_reconnect_too(stead):
    run, passes = await held(stead, make_agent(), [Fault.mid_stream(after=4), ANSWER])
    steady, dropped = Listener(run, view="messages"), Listener(run, view="messages")
    async with steady.connected(stead) as listening:
        await dropped.listen(stead, until=lambda frame: frame["type"] == "delta")
        await eventually(lambda: steady.preview["delta"])
        assert ANSWER.startswith(dropped.preview["delta"]) and dropped.preview["delta"] != ANSWER

        passes.release()
        async with dropped.connected(stead) as resumed:
            await eventually(lambda: steady.preview["delta"] == dropped.preview["delta"] == ANSWER)
            passes.release()
            await asyncio.gather(listening, resumed)

    for client in (steady, dropped):
        assert [event["text"] for event in client.events] == ["Help me.", ANSWER]
        assert client.preview["delta"] == ""
        assert client.frames[-1] == {"type": "end", "status": "resolved", "reason": None}
    assert await stead.sql("SELECT FROM previews WHERE run_id = $1", run["id"]) == []
    history = await stead.workflow(run).fetch_history()
    assert not any(b"Your refund" in event.SerializeToString() for event in history.events)


async def test_trace_previews_are_redacted_and_messages_get_exact_words_without_narration(stead):
    said = "I wrote to ann@example.com about card 4242 4242 4242 4242 just now "
    run, passes = await held(stead, make_agent(), [Reply(said, thinking="First tell her what was done ")])
    trace, chat = Listener(run), Listener(run, view="messages")
    async with trace.connected(stead), chat.connected(stead):
        await eventually(lambda: trace.preview["delta"].endswith("now ") and chat.preview["delta"].endswith("now "))
        assert trace.preview == {
            "delta": "I wrote to [email] about card [card] just now ",
            "narration": "First tell her what was done ",
        }
        assert chat.preview == {"delta": said, "narration": ""}
        passes.release()
        await stead.ended(run)


async def test_answer_that_a_filter_may_change_is_not_previewed_to_the_user(stead):
    run, passes = await held(stead, make_agent(on_answer=lambda ctx, answer: "Filtered."), [ANSWER])
    trace, chat = Listener(run), Listener(run, view="messages")
    async with trace.connected(stead), chat.connected(stead) as listening:
        await eventually(lambda: trace.preview["delta"])
        late = Listener(run, view="messages")
        await late.listen(stead, until=lambda frame: frame["type"] == "message")
        passes.release()
        await listening
    assert [frame.get("text") for frame in chat.frames] == ["Help me.", "Filtered.", None]


async def test_no_preview_is_written_for_a_run_that_nobody_watches(stead):
    unwatched, passes = await held(stead, agent := make_agent(), [ANSWER])
    await eventually(lambda: stead.model.requests)
    watched = await stead.submit(agent)
    await Listener(watched).listen(stead, until=lambda frame: frame["type"] == "delta")
    found = await stead.sql(
        "SELECT DISTINCT run_id FROM previews WHERE run_id = ANY($1)", [unwatched["id"], watched["id"]]
    )
    assert [run_id for (run_id,) in found] == [watched["id"]]
    passes.release(), passes.release()
    await stead.ended(unwatched), await stead.ended(watched)


async def test_resuming_after_every_event_on_alternate_replicas_leaves_no_gap_and_no_repeat(stead):
    script = [Reply("Looking\u2028now\x85", Call("look_up", order=f"A-{n}")) for n in range(4)] + [ANSWER]
    async with serving(stead.settings, "127.0.0.1", 0, stead.temporal) as url:
        other = Api(url, stead.key)
        client = Listener(run := await stead.start(make_agent(look_up), script))
        while not client.frames or client.frames[-1]["type"] != "end":
            await client.listen((stead, other)[len(client.events) % 2], until=lambda frame: "seq" in frame)
        await other.http.aclose()
    assert client.events == await stead.events(run)


async def test_stalled_client_and_many_streams_hold_up_nobody_and_share_the_pool(stead):
    run = await stead.start(make_agent(refund), [Reply(Call("refund", order="A-17")), ANSWER])
    review = await stead.review(run)
    address = urlsplit(stead.url)
    request = (
        f"GET /v1/runs/{run['id']}/events HTTP/1.1\r\nHost: stead\r\nAccept: text/event-stream\r\n"
        f"Authorization: Bearer {stead.key}\r\nConnection: close\r\n"
    ).encode()
    async with runs.locked(stead.db, run["id"]) as tx:
        for _ in range(300):
            tx.emit(events.LoopWarned(step=1, tools="x" * 50_000))

    with socket.socket() as stalled:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        stalled.connect((address.hostname, address.port))
        stalled.sendall(request + b"\r\n")
        many = [await asyncio.open_connection(address.hostname, address.port) for _ in range(300)]
        for _, writer in many:
            writer.write(request + b"Last-Event-ID: %d\r\n\r\n" % tx.run.event_seq)
        for reader, _ in many:
            await reader.readuntil(b": alive")
        ((connections,),) = await stead.sql("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()")
        await stead.decide(review)
        told = [await reader.read() for reader, _ in many]
        for _, writer in many:
            writer.close()

    assert connections < 50
    expected = [b"%d" % event["seq"] for event in await stead.events(run) if event["seq"] > tx.run.event_seq]
    assert all(re.findall(rb"id: (\d+)", text) == expected and b'"type":"end"' in text for text in told)


async def test_stream_closes_when_its_key_is_revoked(stead, monkeypatch):
    monkeypatch.setattr(streams, "KEEP_ALIVE_SECONDS", 0.1)
    tenant = await stead.key_for(name := unique("tenant"))
    stead.model.script([Reply(Call("refund", order="A-17"))])
    await stead.serve(agent := make_agent(refund))
    client = Listener(await tenant.submit(agent))
    async with client.connected(tenant) as listening:
        await eventually(lambda: client.events)
        ((key_id,),) = await stead.sql("SELECT id FROM keys WHERE tenant = $1", name)
        assert (await stead.http.delete(f"/v1/keys/{key_id}")).is_success
        await listening
    assert client.frames[-1]["type"] != "end"


@pytest.mark.parametrize("last", ["x", "-1", "1" * 19])
async def test_bad_last_event_id_is_refused(stead, last):
    response = await stead.http.get("/v1/runs/any/events", headers={"Last-Event-ID": last})
    assert response.status_code == 422 and "last-event-id" in response.json()["detail"]


PRIVATE = [
    "ann@example.com",
    "4242 4242 4242 4242",
    "GB82 WEST 1234 5698 7654 32",
    "+1 (555) 123-4567",
    "password: hunter",
    'secret="three plain words"',
    "Bearer abcdefghijklmnop1234",
    "account number is 1234 5678",
    "-----BEGIN PRIVATE KEY-----\nabc def\n-----END PRIVATE KEY-----",
]


@given(st.lists(st.sampled_from([*PRIVATE, "plain", "words", "订单。", "A-17", "\n"]), max_size=8), st.integers(1, 30))
def test_text_redacted_in_parts_starts_as_the_whole_does(words, size):
    text, unfolding = " and ".join(words) + " done ", redact.StreamingRedactor()
    shown = "".join(unfolding.add(text[start : start + size]) for start in range(0, len(text), size))
    assert redact.redact(text).startswith(shown)
    assert shown == redact.redact(text) or PRIVATE[-1] in words or PRIVATE[5] in words
