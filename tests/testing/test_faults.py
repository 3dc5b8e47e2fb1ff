import contextlib
import socket
import time

import anthropic
import httpx2
import pytest

from stead.testing import Call, FakeModel, Fault, Reply

GO = {"model": "claude-opus-5-6", "max_tokens": 100, "messages": [{"role": "user", "content": "Go"}]}
LONG = "abcd" * 8


def wait_until(condition):
    deadline = time.monotonic() + 10
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.005)
    return condition()


@pytest.mark.parametrize(
    ("status", "kind"),
    [
        (400, "invalid_request_error"),
        (401, "authentication_error"),
        (402, "billing_error"),
        (403, "permission_error"),
        (404, "not_found_error"),
        (409, "conflict_error"),
        (413, "request_too_large"),
        (429, "rate_limit_error"),
        (500, "api_error"),
        (504, "timeout_error"),
        (529, "overloaded_error"),
    ],
)
def test_a_fault_has_the_error_type_of_its_status(fake, ask, status, kind):
    fake.script([Fault(status, retry_after=7, message="No", error_code="some_code")])
    with pytest.raises(anthropic.APIStatusError) as caught:
        ask("Go")
    error = caught.value
    assert (error.status_code, error.response.headers["retry-after"]) == (status, "7")
    assert error.body == {
        "type": "error",
        "error": {"type": kind, "message": "No", "details": {"error_code": "some_code"}},
        "request_id": error.request_id,
    }
    assert fake.refused == []


def test_faults_are_counted_per_conversation(fake, sdk):
    fake.script([Fault(529, retry_after=0.001, times=2), Fault(429, retry_after=0.001), "Done."])
    for goal in ("one", "one", "two"):
        sdk.with_options(max_retries=3).messages.create(**{**GO, "messages": [{"role": "user", "content": goal}]})
    assert [request.status for request in fake.requests] == [529, 529, 429, 200, 200, 529, 529, 429, 200]


@pytest.mark.parametrize(
    "reason", ["max_tokens", "refusal", "schema_enforcement_failed", "model_context_window_exceeded"]
)
def test_replies_to_discard_take_no_position(fake, ask, reason):
    fake.script([Reply("Half", stop_reason=reason), Reply(times=2), Reply(Call("ping"))])
    answers = [ask("Go") for _ in range(4)]
    assert [answer.stop_reason for answer in answers] == [reason, "end_turn", "end_turn", "tool_use"]
    assert answers[1].content == []


def test_an_error_event_follows_the_start_of_the_next_reply(fake, sdk, ask):
    fake.script([Fault.mid_stream(after=2), LONG])
    with sdk.messages.stream(**GO) as stream, pytest.raises(anthropic.APIStatusError) as caught:
        stream.until_done()
    assert stream.current_message_snapshot.content[0].text == "abcdabcd"
    assert (caught.value.status_code, caught.value.type) == (200, "overloaded_error")
    assert ask("Go").content[0].text == LONG


@pytest.mark.parametrize("after", [0, 4, 100])
def test_a_cut_stream_has_no_stop_reason(fake, ask, after):
    fake.script([Fault.cut(after), LONG])
    message = ask("Go")
    assert message.stop_reason is None
    assert "".join(block.text for block in message.content) == LONG[: 4 * after]


def test_a_dropped_connection_comes_after_filler_and_logs_nothing(fake, sdk, caplog):
    fake.script(lambda request: Fault.drop(after=20))
    deltas = []
    with sdk.messages.stream(**{**GO, "max_tokens": 1000}) as stream:  # noqa: SIM117
        with pytest.raises((httpx2.TransportError, anthropic.APIConnectionError)):
            deltas.extend(stream.text_stream)
    assert len(deltas) == 20
    assert not fake.requests[0].disconnected
    assert caplog.records == []


def test_broken_streams_also_fail_requests_without_a_stream(fake, sdk):
    fake.script([Fault.mid_stream(), Fault.drop(), "Done."])
    with pytest.raises(anthropic.OverloadedError):
        sdk.messages.create(**GO)
    with pytest.raises(anthropic.APIConnectionError):
        sdk.messages.create(**GO)
    assert sdk.messages.create(**GO).content[0].text == "Done."


def test_content_waits_for_the_delay(fake, ask):
    fake.script([Reply("Late", delay=0.05)])
    assert ask("Go").content[0].text == "Late"
    assert time.monotonic() - fake.requests[0].at >= 0.05


def test_a_client_that_hangs_up_is_noticed(fake, sdk):
    fake.script([Reply("Late", delay=600)])
    with sdk.messages.stream(**GO) as stream:
        assert next(stream).type == "message_start"
        assert not fake.requests[0].disconnected
    assert wait_until(lambda: fake.requests[0].disconnected)


def test_leaving_the_block_ends_open_streams_and_frees_the_port():
    with anthropic.Anthropic(api_key="test", base_url="http://127.0.0.1", max_retries=0) as sdk:
        with FakeModel() as first:
            first.script([Reply("Late", delay=600)])
            stream = sdk.with_options(base_url=first.url).messages.create(**GO, stream=True)
        with stream, pytest.raises((httpx2.TransportError, anthropic.APIConnectionError)):
            list(stream)
    with FakeModel(port=httpx2.URL(first.url).port) as second:
        assert second.url == first.url


def test_a_connection_made_while_stopping_is_closed():
    for _ in range(20):
        with FakeModel() as fake:
            connection = socket.create_connection(("127.0.0.1", httpx2.URL(fake.url).port), timeout=5)
        with connection, contextlib.suppress(ConnectionResetError):
            assert connection.recv(1) == b""
