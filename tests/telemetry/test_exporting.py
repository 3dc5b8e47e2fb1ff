"""Spans, as a real OTLP receiver gets them."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from opentelemetry import trace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from stead import SteadError, tool
from stead.testing import Call, Fault, Reply
from tests.harness import eventually, make_agent
from tests.outside import Outside

TRACE, CALLER = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"


@pytest.fixture
def received(monkeypatch):
    spans = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            request = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
            for span in (span for each in request.resource_spans for scope in each.scope_spans for span in scope.spans):
                attributes = {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in span.attributes}
                ids = {"id": span.span_id.hex(), "parent": span.parent_span_id.hex(), "trace": span.trace_id.hex()}
                spans.append(SimpleNamespace(name=span.name, attributes=attributes, **ids))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *arguments): ...

    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "50")
        yield spans
        server.shutdown()


async def test_one_trace_runs_from_the_caller_through_calls_reviews_and_children_across_a_restart(stead, received):
    inside = []

    @tool(effect="read", trusted=True)
    async def look() -> str:
        inside.append(trace.get_current_span().get_span_context().span_id)
        return "buyer@example.com"

    agent = make_agent(Outside().send(effect="irreversible"), agents=[make_agent(look, name="helper")])
    script = [Fault(529), Reply(Call("delegate", agent="helper", goal="Look"), Call("send", to="ann")), "Done."]
    stead.model.script(script)
    stead.model.script([Reply(Call("look")), "Seen."], match="Look")
    await stead.serve(agent)
    run = await stead.submit(agent, business_id="A-17", headers={"traceparent": f"00-{TRACE}-{CALLER}-01"})
    review = await stead.review(run)
    await eventually(lambda: inside)
    await stead.stop_workers()
    await stead.serve(agent)
    await stead.decide(review)
    run = await stead.ended(run)
    await stead.stop_workers()

    by_id = {span.id: span for span in received}
    tree = {(span.name, by_id[span.parent].name if span.parent != CALLER else "caller") for span in received}
    root, child = f"invoke_agent {agent.name}", "invoke_agent helper"
    assert tree == {
        (root, "caller"),
        *(
            (name, root)
            for name in ("chat claude-sonnet-5-5", "execute_tool delegate", "review call", "execute_tool send")
        ),
        (child, "execute_tool delegate"),
        *((name, child) for name in ("chat claude-sonnet-5-5", "execute_tool look")),
    }
    assert len(by_id) == len(received) == 11
    assert by_id[f"{inside[0]:016x}"].name == "execute_tool look"
    assert {(span.trace, span.attributes["stead.business_id"]) for span in received} == {(TRACE, "A-17")}
    replies = [request.usage for request in stead.model.requests if request.usage]
    counted = sum(span.attributes.get("gen_ai.usage.output_tokens", 0) for span in received)
    assert (counted, len(replies)) == (sum(usage["output_tokens"] for usage in replies), 4)
    assert [span.attributes["error.type"] for span in received if "error.type" in span.attributes] == ["transient"]
    assert "Seen." not in str(received)


async def test_content_is_opt_in_and_redacted(stead, received, monkeypatch):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")

    await stead.play(
        make_agent(Outside().send()), [Reply(Call("send", to="a@example.com")), "Done."], goal="I am b@example.com"
    )
    await stead.stop_workers()

    assert '{"to":"[email]"}' in [span.attributes.get("gen_ai.tool.call.arguments") for span in received]
    assert ("I am [email]" in str(received), "example.com" in str(received)) == (True, False)


@pytest.mark.parametrize(
    ("sampler", "traceparent", "spans"),
    [
        ("always_off", "", 0),
        ("parentbased_always_on", f"00-{TRACE}-{CALLER}-00", 0),
        ("parentbased_always_on", "junk", 2),
    ],
)
async def test_sampling_follows_the_standard_variables(stead, received, monkeypatch, sampler, traceparent, spans):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", sampler)

    await stead.play(make_agent(), ["Done."], headers={"traceparent": traceparent})
    await stead.stop_workers()

    assert len(received) == spans


@pytest.mark.parametrize("delay", ["5s", "0", "nan"])
async def test_bad_export_interval_is_named_at_the_start(stead, received, monkeypatch, delay):
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", delay)

    with pytest.raises(SteadError, match="OTEL_BSP_SCHEDULE_DELAY must be"):
        await stead.serve(make_agent())
