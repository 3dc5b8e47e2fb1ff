"""How agents are doing, counted from the record."""

from collections import defaultdict
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal

from pydantic import BaseModel, Field

from stead.core.budget import Money
from stead.core.records import Human
from stead.core.tool_names import PROPOSE_PLAN
from stead.store import gateway_calls, workers
from stead.store.database import Connection

REFLEX_SECONDS = 5

Period = Literal["hour", "day", "week", "month"]

# Sub-agents' runs are left out, because their usage is in their parents'. Their calls and reviews count as the root's.
_CHOSEN = f"""WITH chosen AS (
    SELECT id, status, reason, usage, created_at, ended_at, agent, {gateway_calls.IS_ONE} AS gateway,
        CASE WHEN $5 THEN version END AS agent_version, date_trunc($6, created_at, 'UTC') AS period
    FROM runs WHERE ancestors = '{{}}' AND (ended_at >= $1 OR ended_at IS NULL) AND created_at < $2
        AND ($3::text IS NULL OR tenant = $3) AND ($4::text IS NULL OR agent = $4)),
members AS (
    SELECT id AS member, agent, agent_version, period FROM chosen
    UNION ALL SELECT runs.id, chosen.agent, agent_version, period FROM runs
        JOIN chosen ON chosen.id = ancestors[cardinality(ancestors)] WHERE ancestors != '{{}}')
SELECT agent, agent_version, period,"""
_RUNS = """count(*) AS runs, count(ended_at) AS ended, bool_and(gateway) AS gateway,
    count(*) FILTER (WHERE status = 'waiting' AND id IN (
        SELECT coalesce(ancestors[cardinality(ancestors)], run_id) FROM reviews JOIN runs ON runs.id = run_id
        WHERE reviews.status = 'open')) AS waiting,
    count(*) FILTER (WHERE status = 'resolved') AS resolved,
    count(*) FILTER (WHERE status = 'escalated') AS escalated,
    sum((usage->>'usd')::numeric) AS usd,
    sum((usage->>'usd')::numeric) FILTER (WHERE ended_at IS NOT NULL) AS ended_usd,
    avg((usage->>'steps')::bigint) FILTER (WHERE ended_at IS NOT NULL) AS steps,
    sum((usage->>'cache_read_tokens')::bigint) AS cached,
    sum((usage->>'cache_read_tokens')::bigint + (usage->>'cache_write_tokens')::bigint
        + (usage->>'input_tokens')::bigint) AS prompt,
    percentile_disc(0.95) WITHIN GROUP (ORDER BY extract(epoch FROM ended_at - created_at)) AS p95
    FROM chosen GROUP BY 1, 2, 3 ORDER BY 1, 3, 2"""
_ENDINGS = "coalesce(reason, status) AS ending, count(*) FROM chosen WHERE ended_at IS NOT NULL GROUP BY 1, 2, 3, 4"
_CALLS = f"""count(*) AS calls, count(error) AS errors FROM members JOIN calls ON run_id = member
    WHERE result IS NOT NULL AND tool != '{PROPOSE_PLAN}'
    AND coalesce(error, '') NOT IN ('rejected', 'skipped', 'stopped', 'accepted', 'budget')
    GROUP BY 1, 2, 3"""
_REVIEWS = f"""count(*) AS decided,
    percentile_disc(0.5) WITHIN GROUP (ORDER BY extract(epoch FROM decided_at - created_at)) AS median,
    count(*) FILTER (WHERE verdict = 'approve' AND decided_at - created_at < interval '{REFLEX_SECONDS} s') AS reflex
    FROM members JOIN reviews ON run_id = member WHERE verdict IN ('approve', 'reject') GROUP BY 1, 2, 3"""
_APPROVERS = """(array_agg(name))[1] AS name, count(DISTINCT review_id) AS approved
    FROM members JOIN reviews ON run_id = member JOIN approvals ON review_id = reviews.id
    WHERE kind != 'outcome' GROUP BY 1, 2, 3, name_digest ORDER BY approved DESC"""
_ASKS = f"""tool, count(*) AS asked, count(*) FILTER (WHERE verdict = 'reject') AS refused
    FROM members JOIN calls ON calls.run_id = member JOIN reviews ON reviews.id = review_id
    WHERE kind IN ('call', 'plan') AND tool != '{PROPOSE_PLAN}' GROUP BY 1, 2, 3, tool ORDER BY asked DESC, tool"""


class ToolAsks(BaseModel):
    """How often one tool's calls were put to a person."""

    tool: str = Field(description="The tool's name.")
    asked: int = Field(description="Its calls that had a review, alone or in a plan.")
    refused: int = Field(description="Those that were rejected.")


class Stats(BaseModel):
    """Rates and averages are over the runs that have ended, and null where there is nothing to divide by."""

    agent: str
    gateway: bool = Field(default=False, description="`agent` names a gateway, and each of these runs is one call.")
    version: str | None
    period: datetime | None
    runs: int
    ended: int
    waiting: int = Field(description="Those that wait for a person.")
    endings: dict[str, int] = Field(description="By reason, and `resolved` for those without one.")
    success_rate: float | None
    escalation_rate: float | None
    steps_per_run: float | None
    usd: Money
    usd_per_resolved_run: Money | None = Field(description="What all ended runs cost, over those that were resolved.")
    p95_seconds: float | None = Field(description="From submission to ending, waits for people included.")
    tool_calls: int
    tool_error_rate: float | None
    cache_hit_rate: float | None
    decisions: int = Field(description="Approvals and rejections.")
    median_seconds_to_decision: float | None
    reflex_approval_rate: float | None = Field(description=f"Decisions that approved within {REFLEX_SECONDS} seconds.")
    approvers: dict[str, int] = Field(description="How many reviews each has approved, by name. Without end users.")
    asks: list[ToolAsks] = Field(description="The tools that asked, the most frequent first.")
    human: Human | None = Field(description="What the agent says that a person needs for one run.")


async def count(
    connection: Connection,
    since: datetime,
    until: datetime,
    *,
    tenant: str | None = None,
    agent: str | None = None,
    by_version: bool = False,
    period: Period | None = None,
) -> list[Stats]:
    """Compute statistics over the runs that were live at some time between `since` and `until`."""

    async def grouped(columns: str) -> dict[tuple[Any, ...], list[Any]]:
        found = defaultdict(list)
        for record in await connection.fetch(f"{_CHOSEN} {columns}", since, until, tenant, agent, by_version, period):
            found[tuple(record)[:3]].append(record)
        return found

    runs, endings, calls, reviews = [await grouped(columns) for columns in (_RUNS, _ENDINGS, _CALLS, _REVIEWS)]
    approvers = await grouped(_APPROVERS)
    asks = await grouped(_ASKS)
    humans = {card.name: card.human for card in await workers.agents(connection)}
    found = []
    for key, (row,) in runs.items():
        (call_counts,) = calls[key] or [{"calls": 0, "errors": 0}]
        (review_counts,) = reviews[key] or [{"decided": 0, "median": None, "reflex": 0}]
        usd_per_resolved_run = None
        if row["resolved"]:
            usd_per_resolved_run = (row["ended_usd"] / row["resolved"]).quantize(Decimal("1e-6"))
        found.append(
            Stats(
                **{name: row[name] for name in ("agent", "gateway", "period", "runs", "ended", "waiting", "usd")},
                version=row["agent_version"],
                endings={record["ending"]: record["count"] for record in endings[key]},
                success_rate=_share(row["resolved"], row["ended"]),
                escalation_rate=_share(row["escalated"], row["ended"]),
                steps_per_run=row["steps"],
                usd_per_resolved_run=usd_per_resolved_run,
                p95_seconds=row["p95"],
                tool_calls=call_counts["calls"],
                tool_error_rate=_share(call_counts["errors"], call_counts["calls"]),
                cache_hit_rate=_share(row["cached"], row["prompt"]),
                decisions=review_counts["decided"],
                median_seconds_to_decision=review_counts["median"],
                reflex_approval_rate=_share(review_counts["reflex"], review_counts["decided"]),
                approvers={record["name"] or "a signal": record["approved"] for record in approvers[key]},
                asks=[ToolAsks.model_validate(dict(record)) for record in asks[key]],
                human=humans.get(row["agent"]),
            )
        )
    return found


def _share(part: Any, whole: Any) -> float | None:
    return round(float(part / whole), 4) if whole else None


async def unknown_effects(connection: Connection) -> dict[str, int]:
    """Count the writes whose outcome is unknown, by agent, however old they are."""
    select = "SELECT agent, count(*) FROM effects JOIN runs ON runs.id = run_id WHERE outcome = 'unknown'"
    return {
        record["agent"]: record["count"]
        for record in await connection.fetch(f"{select} AND erased_at IS NULL GROUP BY 1")
    }
