"""Both clients against a server that fails, or is newer than they are."""

import json
import pickle
import subprocess
import sys

import pytest

from stead import APIError, AsyncClient, Client, SteadError
from stead.local import state

AT = "2026-01-05T09:30:00Z"
REVIEW = {
    "id": "rev_1",
    "run_id": "run_1",
    "kind": "call",
    "summary": "",
    "why": "",
    "created_at": AT,
    "expires_at": AT,
}
RUN = {
    **dict.fromkeys(["id", "conversation_id", "tenant", "agent", "goal"], "run_1"),
    "status": "running",
    "budget": {},
    "usage": {},
    "effects": [],
    "reviews": [],
    "created_at": AT,
}


def in_turn(*answers):
    """A page that gives these answers, and then the last for ever. None closes the connection."""
    left = list(answers)

    def page(handler):
        if answer := left.pop(0) if left[1:] else left[0]:
            handler.send(*answer)

    return page


def document(value, status=200, **headers):
    return status, {name.replace("_", "-"): text for name, text in headers.items()}, json.dumps(value).encode()


def frames(*values, cut=""):
    body = ": alive\n\n" + "".join(f"data: {json.dumps(value, ensure_ascii=False)}\n\n" for value in values) + cut
    return 200, {"Content-Type": "text/event-stream"}, body.encode()


def event(seq, **fields):
    return {"seq": seq, "type": "message", "at": AT, **fields}


def delta(text, type="delta"):
    return {"type": type, "step": 1, "text": text}


@pytest.mark.parametrize("failure", [None, *((status, {}, b"<h1>Away</h1>") for status in (429, 502, 503, 504))])
async def test_passing_failure_is_retried_under_one_key(site, connect, failure):
    site.pages["/v1/runs"] = in_turn(failure, document(RUN))

    assert (await connect(site.url).submit("support", "Go.")).id == "run_1"
    first, second = site.requests
    assert (first.headers["Idempotency-Key"], first.body) == (second.headers["Idempotency-Key"], second.body)


@pytest.mark.parametrize(("status", "retry_after"), [(429, 3600), (500, None), (422, None), (302, None)])
async def test_lasting_failure_is_raised_at_once(site, connect, status, retry_after):
    site.pages["/v1/runs"] = document({"detail": "No."}, status, Retry_After=retry_after or "nan")

    with pytest.raises(APIError, match=r"^No\.$") as raised:
        await connect(site.url).submit("support", "Go.")

    error, (sent,) = pickle.loads(pickle.dumps(raised.value)), site.requests
    assert (error.status, error.retry_after) == (status, retry_after)
    assert error.idempotency_key == sent.headers["Idempotency-Key"]


async def test_request_that_could_take_effect_twice_is_not_repeated(site, connect):
    site.pages["/v1/keys"] = in_turn(None)

    with pytest.raises(APIError, match="may have taken effect") as raised:
        await connect(site.url).request("POST", "keys", body={"name": "ann"})

    assert (raised.value.status, len(site.requests)) == (None, 1)


async def test_outage_that_outlasts_the_patience_is_raised(connect, site, unused_tcp_port):
    site.pages["/v1/runs/run_1/events"] = frames()
    away = connect(f"http://127.0.0.1:{unused_tcp_port}", retry_seconds=0.1)

    for attempt in (away.get, away.streamed, connect(site.url, retry_seconds=0.1).streamed):
        with pytest.raises(APIError, match=r"Cannot reach Stead|closed early") as raised:
            await attempt("run_1")
        assert raised.value.status is None


async def test_stream_resumes_with_no_gap_and_no_repeat_and_resets_its_preview(site, connect):
    long = "\u2028\x85" * 300_000
    site.pages["/v1/runs/run_1/events"] = in_turn(
        frames(event(1), delta("Hel"), cut='data: {"seq": 2, "ty'),
        (503, {}, b""),
        frames({"type": "reset"}, event(1), delta("Hm", "narration"), {"type": "reset"}, {"type": "new"}, event(2)),
        None,
        frames(delta("Hello"), {"type": "reset"}, event(3, text=long), {"type": "end"}, event(4)),
    )

    items = await connect(site.url).streamed("run_1")

    shown = [getattr(item, "seq", item.type) for item in items]
    assert shown == [1, "delta", "reset", "narration", "reset", 2, "delta", "reset", 3]
    assert items[-1].text == long
    assert [request.path.rpartition("cursor=")[2] for request in site.requests] == ["0", "1", "1", "2", "2"]


async def test_newer_servers_values_are_kept_and_its_fields_ignored(site, connect):
    decision = {"verdict": "defer", "via": "sms", "at": AT, "device": "phone"}
    review = REVIEW | {"kind": "audit", "decision": decision}
    newer = {"status": "paused", "reason": "holiday", "budget": {"watts": 5}, "mood": "good", "reviews": [review]}
    site.pages["/v1/runs/run_1"] = document(RUN | newer)

    run = await connect(site.url).get("run_1")

    assert (run.status, run.reason, run.reviews[0].kind) == ("paused", "holiday", "audit")
    assert run.model_dump(mode="json")["reviews"][0]["decision"]["verdict"] == "defer"


@pytest.mark.parametrize("answer", [(200, {}, b"<html>"), document({"hello": 1}), document([])])
async def test_another_kind_of_server_is_named_as_such(site, connect, answer):
    site.pages |= dict.fromkeys(["/v1/runs", "/v1/runs/run_1", "/v1/runs/run_1/events"], answer)
    client = connect(site.url)

    for attempt in (lambda: client.get("run_1"), client.runs, lambda: client.streamed("run_1")):
        with pytest.raises(SteadError, match="Check STEAD_URL"):
            await attempt()


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"idempotency_key": "a\nb"}, "idempotency key"),
        ({"idempotency_key": ""}, "idempotency key"),
        ({"attachments": ["note.txt"]}, "is a Path"),
        ({"input": object()}, "cannot be sent"),
    ],
)
def test_request_that_cannot_be_sent_is_refused_here(site, options, named):
    with Client(site.url, "a-key") as client, pytest.raises(SteadError, match=named):
        client.submit("support", "Go.", **options)

    assert site.requests == []


@pytest.mark.parametrize(
    "url", ["", "localhost:8000", "http://u:hunter2@127.0.0.1", "http://127.0.0.1:99999", "http://["]
)
def test_bad_url_is_refused(url):
    with pytest.raises(SteadError, match="must look like") as raised:
        Client(url, "a-key")

    assert "hunter2" not in str(raised.value)


def test_local_stack_is_found_and_its_key_goes_nowhere_else(site, tmp_path, monkeypatch):
    monkeypatch.setenv("STEAD_HOME", str(tmp_path))
    site.pages["/v1/runs/run_1"] = site.pages["/under/v1/runs/run_1"] = document(RUN)
    with state.locked(tmp_path):
        state.write_env(tmp_path, {"STEAD_URL": site.url, "STEAD_API_KEY": "local"})
        with Client() as client:
            client.get("run_1")
        monkeypatch.setenv("STEAD_URL", f"{site.url}/under/")
        with pytest.raises(SteadError, match="Set STEAD_API_KEY"):
            Client()
        monkeypatch.setenv("STEAD_API_KEY", "given")
        with Client() as client:
            client.get("run_1")

    sent = [(request.path, request.headers["Authorization"]) for request in site.requests]
    assert sent == [("/v1/runs/run_1", "Bearer local"), ("/under/v1/runs/run_1", "Bearer given")]


def test_both_clients_have_the_same_methods():
    assert [name for name in dir(Client) if name[0] != "_"] == [name for name in dir(AsyncClient) if name[0] != "_"]


@pytest.mark.parametrize(
    ("statement", "heavy"),
    [
        ("import stead, stead.cli", "pydantic httpx2 rich watchfiles"),
        ("from stead import Client", "temporalio anthropic asyncpg fastapi jsonschema"),
    ],
)
def test_import_loads_only_what_it_needs(statement, heavy):
    look = f"{statement}; import sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", look], capture_output=True, text=True, check=True).stdout.split()

    assert set(heavy.split()) & set(loaded) == set()
