"""Statistics, for people and for Prometheus."""

import time
from datetime import UTC, datetime, timedelta
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import CollectorRegistry, Gauge, generate_latest

from stead.api.backend import Back, Cursor, Page, Who
from stead.api.listing import OptionalLimit, TenantFilter, Time, page_of_list
from stead.api.routing import Route
from stead.store import delays, stats
from stead.store.stats import Period, Stats

router = APIRouter(tags=["service"], route_class=Route)


_WINDOW = timedelta(hours=1)
_FRESH_SECONDS = 5
_GAUGES = {
    "runs": "Runs that were live.",
    "ended": "Runs that ended.",
    "waiting": "Runs that wait for a person now.",
    "success_rate": "Share of ended runs that were resolved.",
    "escalation_rate": "Share of ended runs that were escalated.",
    "steps_per_run": "Model calls of an ended run, on average.",
    "usd": "What the runs have cost.",
    "usd_per_resolved_run": "Cost of ended runs, over those resolved.",
    "p95_seconds": "95th percentile of the time from submission to ending.",
    "tool_calls": "Tool calls that finished.",
    "tool_error_rate": "Share of tool calls that failed.",
    "cache_hit_rate": "Share of prompt tokens read from the cache.",
    "decisions": "Approvals and rejections.",
    "median_seconds_to_decision": "Median time that a review waited.",
    "reflex_approval_rate": f"Share of decisions that approved within {stats.REFLEX_SECONDS} seconds.",
    "human_usd": "What one run's work costs when a person does it.",
    "human_seconds": "How long one run's work takes a person.",
}
_GATEWAY_GAUGES = (
    "runs",
    "ended",
    "waiting",
    "usd",
    "p95_seconds",
    "tool_error_rate",
    "decisions",
    "median_seconds_to_decision",
    "reflex_approval_rate",
)


@router.get("/v1/stats")
async def get_stats(
    back: Back,
    who: Who,
    tenant: TenantFilter,
    agent: str | None = None,
    since: Annotated[Time | None, Query(description="By default, a week ago.")] = None,
    until: Time | None = None,
    by_version: bool = False,
    period: Annotated[Period | None, Query(description="Split by when runs were submitted, in UTC.")] = None,
    cursor: Cursor = None,
    limit: OptionalLimit = None,
) -> Page[Stats]:
    now = datetime.now(UTC)
    async with back.db.connection() as connection:
        found = await stats.count(
            connection,
            since or now - timedelta(days=7),
            until or now,
            tenant=tenant,
            agent=agent,
            by_version=by_version,
            period=period,
        )
    return page_of_list([row for row in found if who.may_use(row.agent)], cursor, limit)


@router.get("/metrics", response_class=PlainTextResponse)
async def get_metrics(request: Request, back: Back) -> bytes:
    """Gauges over the last hour, by agent and version. They come from Postgres, so every replica gives the same."""
    made_at, text = getattr(request.app.state, "metrics", (None, b""))
    # It needs no key, so asking often must not cost more.
    if made_at is None or time.monotonic() - made_at > _FRESH_SECONDS:
        if made_at:  # Requests that arrive during this refresh get the old text.
            request.app.state.metrics = (time.monotonic(), text)
        else:
            request.app.state.metrics = (None, text)
        now = datetime.now(UTC)
        async with back.db.connection() as connection:
            text = _exposition(
                await stats.count(connection, now - _WINDOW, now, by_version=True),
                await stats.unknown_effects(connection),
                await delays.waiting_for_model(connection),
            )
        request.app.state.metrics = (time.monotonic(), text)
    return text


def _exposition(found: list[Stats], unknown: dict[str, int], held_up: dict[str, int]) -> bytes:
    """Write the statistics in Prometheus's text format."""
    registry = CollectorRegistry()
    labels = ["agent", "version"]
    gauges = {
        name: Gauge(f"stead_{name}", f"{description} Last hour.", labels, registry=registry)
        for name, description in _GAUGES.items()
    }
    endings = Gauge("stead_endings", "Ended runs by reason. Last hour.", [*labels, "reason"], registry=registry)
    unknown_effects = Gauge(
        "stead_unknown_effects", "Writes whose outcome nobody knows, now.", ["agent"], registry=registry
    )
    waiting_for_model = Gauge(
        "stead_waiting_for_model",
        "Runs that wait for a failing or rate-limited model, now.",
        ["agent"],
        registry=registry,
    )
    for agent in {*unknown, *held_up, *(row.agent for row in found)}:
        unknown_effects.labels(agent).set(unknown.get(agent, 0))
        waiting_for_model.labels(agent).set(held_up.get(agent, 0))
    _add_gateways(registry, [row for row in found if row.gateway])
    for row in (row for row in found if not row.gateway):
        values = dict(row)
        for name, value in row.human or ():
            values[f"human_{name}"] = value
        for name, gauge in gauges.items():
            if values.get(name) is not None:
                gauge.labels(row.agent, row.version or "").set(float(values[name]))
        for reason, count in row.endings.items():
            endings.labels(row.agent, row.version or "", reason).set(count)
    return generate_latest(registry)


def _add_gateways(registry: CollectorRegistry, rows: list[Stats]) -> None:
    """Gateways have gauges of their own, so that a sum over agents does not count each of their calls as a task."""
    if not rows:
        return
    for name in _GATEWAY_GAUGES:
        gauge = Gauge(f"stead_gateway_{name}", f"{_GAUGES[name]} Last hour.", ["gateway", "version"], registry=registry)
        for row in rows:
            if (value := getattr(row, name)) is not None:
                gauge.labels(row.agent, row.version or "").set(float(value))
