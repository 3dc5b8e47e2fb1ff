"""Events of the record as spans, after the OpenTelemetry conventions for generative AI."""

import json
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from stead.core.budget import Usage
from stead.core.records import Event
from stead.core.redact import redact, redact_json
from stead.core.text import dumps
from stead.core.tracing import span_id
from stead.model.endpoint import Endpoint
from stead.store import calls, reviews, transcript
from stead.store.database import Connection
from stead.store.runs import RunRow

_PROVIDERS = {"bedrock": "aws.bedrock", "vertex": "gcp.vertex_ai"}
"""The conventions' names, where they differ from Stead's."""


@dataclass
class Span:
    name: str
    id: int
    start: datetime
    attributes: dict[str, Any] = field(default_factory=dict)
    content: dict[str, Any] = field(default_factory=dict)
    error: str | None = None
    client: bool = False


async def of_event(connection: Connection, run: RunRow, event: Event, provider: str) -> Span | None:
    """The span that this event ends, if it ends one."""
    data = event.model_dump()
    match event.type:
        case "model_reply" | "model_failed":
            return _chat(run, data, data.get("provider") or provider)
        case "tool_result":
            return await _tool_call(connection, run, data, event.at)
        case "review_decided" | "review_expired" | "review_withdrawn":
            return await _review(connection, run, data)
        case "run_ended" if run.is_gateway_call:
            return _gateway_call(run, data)
        case "run_ended":
            return _whole_run(run, data, await _provider_of(connection, run) or provider)
    return None


async def _tool_call(connection: Connection, run: RunRow, data: dict[str, Any], ended_at: datetime) -> Span:
    call = await calls.get(connection, run.id, data["step"], data["index"])
    return Span(
        f"execute_tool {data['tool']}",
        span_id(run.id, call.step, call.index),
        call.began_at or ended_at,
        attributes={
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": data["tool"],
            "gen_ai.tool.call.id": call.tool_use_id or None,
            "gen_ai.tool.type": "function",
            "stead.step": call.step,
            "stead.tool.version": call.version or None,
            "stead.effect.id": call.effect_id,
        },
        content={
            "gen_ai.tool.call.arguments": dumps(redact_json(call.arguments)),
            "gen_ai.tool.call.result": data["result"],
        },
        error=call.error,
    )


async def _review(connection: Connection, run: RunRow, data: dict[str, Any]) -> Span | None:
    review = (await reviews.get(connection, data["review_id"])).review
    if review.run_id != run.id:
        return None
    attributes = {
        "stead.review.id": review.id,
        "stead.review.status": review.status,
        "stead.review.tool": review.tool,
        "stead.review.verdict": data.get("verdict"),
    }
    return Span(f"review {review.kind}", span_id(run.id, review.id), review.created_at, attributes)


async def _provider_of(connection: Connection, run: RunRow) -> str | None:
    """Who serves the run's own model, if its frozen prompt says."""
    frozen = run.progress.opening.prompt
    body = frozen and await transcript.load_prompt(connection, frozen)
    endpoint = body and json.loads(body).get("endpoint")
    return Endpoint.model_validate(endpoint).label if endpoint else None


def _whole_run(run: RunRow, data: dict[str, Any], provider: str) -> Span:
    # No token counts here: a backend that adds up spans would count them twice.
    attributes = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
        "gen_ai.agent.name": run.agent,
        "gen_ai.agent.id": run.agent,
        "gen_ai.agent.version": run.version,
        "stead.status": data["status"],
        "stead.reason": data["reason"],
    }
    content = {"gen_ai.input.messages": _message("user", redact(run.goal))}
    error = None if data["status"] == "resolved" else data["reason"]
    return Span(f"invoke_agent {run.agent}", span_id(run.id), run.created_at, attributes, content, error)


def _gateway_call(run: RunRow, data: dict[str, Any]) -> Span:
    attributes = {"stead.gateway": run.agent, "stead.status": data["status"], "stead.reason": data["reason"]}
    error = None if data["status"] == "resolved" else data["reason"]
    return Span(f"gateway {run.agent}", span_id(run.id), run.created_at, attributes, error=error)


def _chat(run: RunRow, data: dict[str, Any], provider: str) -> Span:
    span = Span(
        f"chat {data['requested']}",
        span_id(run.id, "event", data["seq"]),
        data["at"] - timedelta(seconds=data["seconds"]),
        error=data.get("kind"),
        client=True,
    )
    span.attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
        "gen_ai.request.model": data["requested"],
        "stead.step": data["step"],
        "stead.request_id": data.get("request_id"),
    }
    if span.error is None:
        usage = Usage(**data["usage"])
        span.attributes |= {
            "gen_ai.response.model": data["model"],
            "gen_ai.response.id": data["response_id"],
            "gen_ai.response.finish_reasons": [data["stop_reason"]],
            "gen_ai.usage.input_tokens": usage.prompt_tokens,
            "gen_ai.usage.output_tokens": usage.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": usage.cache_read_tokens,
            "gen_ai.usage.cache_write.input_tokens": usage.cache_write_tokens,
            "stead.purpose": data["purpose"],
            "stead.usd": float(usage.usd),
        }
        span.content = {
            "gen_ai.output.messages": _message("assistant", data["text"], finish_reason=data["stop_reason"])
        }
    return span


def _message(role: str, text: str, **more: str) -> str:
    return dumps([{"role": role, "parts": [{"type": "text", "content": text}], **more}])
