"""Exports spans from the record, not from code as it runs, so that a replay or a restart duplicates none."""

import asyncio
import logging
import math
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from functools import partial

from opentelemetry import context, trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SpanExporter, SpanExportResult
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import NonRecordingSpan, SpanContext, SpanKind, Status, StatusCode, TraceFlags

from stead.core.calls import Call
from stead.core.errors import SteadError
from stead.core.tracing import span_id, trace_id
from stead.store import calls, runs, traces, views
from stead.store.database import Connection, Database, DatabaseAway, retry_while_database_down
from stead.store.runs import RunRow
from stead.telemetry import spans

log = logging.getLogger(__name__)

_RUNS_PER_BATCH = 25
_EVENTS_PER_RUN = 50


class Tracing:
    def __init__(self, db: Database, provider: str) -> None:
        self._db = db
        self._provider = provider
        self._exporter = _exporter()
        self._sampler = TracerProvider(shutdown_on_exit=False).sampler
        self._resource = Resource.create()
        if str(self._resource.attributes.get("service.name")).startswith("unknown_service"):
            self._resource = self._resource.merge(Resource({"service.name": "stead"}))
        capture = os.environ.get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "").lower()
        self._captures_content = capture in ("true", "span_only", "span_and_event")

    async def begin(self, connection: Connection, run: RunRow) -> None:
        if self._sampled(run):
            await traces.begin(connection, run.id)

    def enter(self, run: RunRow, call: Call) -> None:
        """For the rest of this task, spans that a tool's own code makes fall under the call's."""
        ours = _context(run, span_id(run.id, call.step, call.index), self._sampled(run))
        context.attach(trace.set_span_in_context(NonRecordingSpan(ours)))

    @asynccontextmanager
    async def exporting(self) -> AsyncIterator[None]:
        stop = asyncio.Event()
        interval = _export_interval()

        async def keep_up() -> None:
            while not stop.is_set():
                with suppress(TimeoutError):
                    await asyncio.wait_for(stop.wait(), interval)
                try:
                    while await self._export():
                        continue
                except DatabaseAway:
                    continue
                except Exception:
                    log.exception("Some spans could not be exported")

        working = asyncio.create_task(keep_up())
        try:
            yield
        finally:
            stop.set()
            await asyncio.wait([working], timeout=15)
            working.cancel()
            self._exporter.shutdown()

    async def _export(self) -> bool:
        """Export one batch of spans, and return whether to look for another at once."""
        made: list[ReadableSpan] = []
        ended: list[str] = []
        async with self._db.connection() as connection:
            claimed = await traces.claim(connection, _RUNS_PER_BATCH, _EVENTS_PER_RUN)

        async def gather(run_id: str, after: int, upto: int) -> list[ReadableSpan]:
            found = []
            async with self._db.connection() as connection:
                run = await runs.get(connection, run_id)
                for event in await views.events(connection, run_id, after, upto - after):
                    if span := await spans.of_event(connection, run, event, self._provider):
                        found.append(self._readable_span(run, span, event.at, await _parent(connection, run, span)))
                    if event.type == "run_ended":
                        ended.append(run_id)
                        break
            return found

        for claim in claimed:
            try:
                made += await retry_while_database_down(partial(gather, *claim))
            except Exception:  # A run that was erased meanwhile, say, must not cost the others their spans.
                log.exception("Some spans of run %s could not be made", claim[0])
        sent = True
        if made:
            sent = await asyncio.to_thread(self._exporter.export, made) is SpanExportResult.SUCCESS
        async with self._db.connection() as connection:
            if sent:
                await traces.end(connection, ended)
            else:
                await traces.give_back(connection, claimed)
        return sent and bool(claimed)

    def _readable_span(self, run: RunRow, span: spans.Span, end: datetime, parent: SpanContext | None) -> ReadableSpan:
        content = span.content if self._captures_content else {}
        attributes = {
            **span.attributes,
            **content,
            "gen_ai.conversation.id": run.conversation_id,
            "stead.run.id": run.id,
            "stead.tenant": run.tenant,
            "stead.business_id": run.business_id,
            "error.type": span.error,
        }
        return ReadableSpan(
            span.name,
            _context(run, span.id),
            parent,
            self._resource,
            {name: value for name, value in attributes.items() if value is not None},
            kind=SpanKind.CLIENT if span.client else SpanKind.INTERNAL,
            status=Status(StatusCode.ERROR if span.error else StatusCode.UNSET),
            start_time=int(min(span.start, end).timestamp() * 1e9),
            end_time=int(end.timestamp() * 1e9),
            instrumentation_scope=InstrumentationScope("stead"),
        )

    def _sampled(self, run: RunRow) -> bool:
        """Whether a run is traced. The standard samplers go by the trace's id and caller, so its children agree."""
        caller = _caller(run)
        parent = trace.set_span_in_context(NonRecordingSpan(caller) if caller else trace.INVALID_SPAN)
        result = self._sampler.should_sample(parent, trace_id(run.root_id, run.traceparent), "invoke_agent")
        return result.decision is Decision.RECORD_AND_SAMPLE


def _context(run: RunRow, span: int, sampled: bool = True) -> SpanContext:
    return SpanContext(trace_id(run.root_id, run.traceparent), span, False, TraceFlags(sampled))


def _caller(run: RunRow) -> SpanContext | None:
    if run.traceparent is None:
        return None
    _, whole, span, flags = (int(part, 16) for part in run.traceparent.split("-"))
    return SpanContext(whole, span, True, TraceFlags(flags))


async def _parent(connection: Connection, run: RunRow, span: spans.Span) -> SpanContext | None:
    if span.id != span_id(run.id):
        return _context(run, span_id(run.id))
    if run.ancestors:
        parent_id = run.ancestors[0]
        step, index = await calls.that_started(connection, parent_id, run.id)
        return _context(run, span_id(parent_id, step, index))
    return _caller(run)


def _export_interval() -> float:
    with suppress(ValueError):
        if 0 < (milliseconds := float(os.environ.get("OTEL_BSP_SCHEDULE_DELAY") or 5000)) < math.inf:
            return milliseconds / 1000
    raise SteadError("OTEL_BSP_SCHEDULE_DELAY must be a number of milliseconds, more than 0.")


def _exporter() -> SpanExporter:
    kind = os.environ.get("OTEL_TRACES_EXPORTER") or "otlp"
    protocol = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL")
    if kind == "console":
        return ConsoleSpanExporter()
    if kind != "otlp" or protocol not in (None, "", "http/protobuf", "grpc"):
        raise SteadError("OTEL_TRACES_EXPORTER must be otlp, console or none, and its protocol http/protobuf or grpc.")
    if protocol != "grpc":
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

        return OTLPSpanExporter()
    try:
        from opentelemetry.exporter.otlp.proto.grpc import trace_exporter
    except ImportError as error:
        raise SteadError("OTLP over gRPC needs `pip install opentelemetry-exporter-otlp-proto-grpc`.") from error
    return trace_exporter.OTLPSpanExporter()
