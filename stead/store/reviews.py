"""Reviews: opened once, and settled once. What one asks about is never changed: an edit is part of an approval."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from stead.core import quorum
from stead.core.errors import NotFound
from stead.core.records import Approval, Decision, Review
from stead.core.text import clip, visible
from stead.store import approvals, family, gateway_calls
from stead.store.database import Connection
from stead.store.table import where
from stead.store.time_range import ALL_TIME, TimeRange

OUTCOME_LIFETIME = timedelta(days=365)
"""An outcome review outlives its run, because the ledger is wrong until someone answers it."""

_NOBODY = (
    "none: this review needs several approvers or its user's confirmation, and this server is from a release that"
    " cannot count those. Decide it through a server that has been upgraded, or once the upgrade has finished"
)
"""Stored as `reviewers` where the first release would let too few or the wrong people decide, so that its API and its
workers refuse to during a deploy. It is longer than a group's name may be. The real group is stored as `group`."""

# Time expires a review, whether or not a worker has noticed yet. With clock_timestamp(), a list would sort all rows.
_SELECT = """SELECT * FROM (
    SELECT id, seq, run_id, tenant, kind, content, effect_id, created_at, wait_until, decision, status AS stored,
    CASE WHEN status = 'open' AND expires_at <= statement_timestamp() THEN 'expired' ELSE status END AS status
    FROM reviews) reviews"""
# Each names the stored column, which has an index, and is literal, so that no generic plan goes without it.
_HAS_STATUS = {
    "open": "stored = 'open' AND status = 'open'",
    "expired": "stored IN ('open', 'expired') AND status = 'expired'",
    "decided": "stored = 'decided'",
    "withdrawn": "stored = 'withdrawn'",
}


@dataclass(frozen=True)
class Stored:
    review: Review
    seq: int
    wait_until: datetime
    effect_id: str | None


async def insert(
    connection: Connection, tenant: str, review: Review, wait_until: datetime, effect_id: str | None
) -> Stored:
    seq = await connection.fetchval(
        "INSERT INTO reviews (id, run_id, tenant, kind, status, content, effect_id, wait_until, expires_at, created_at)"
        " VALUES ($1, $2, $3, $4, 'open', $5, $6, $7, $8, $9) RETURNING seq",
        *(review.id, review.run_id, tenant, review.kind, _content(review), effect_id),
        *(wait_until, review.expires_at, review.created_at),
    )
    return Stored(review, seq, wait_until, effect_id)


async def get(connection: Connection, review_id: str, tenant: str | None = None) -> Stored:
    record = await connection.fetchrow(f"{_SELECT} WHERE id = $1", review_id)
    if record is None or tenant not in (None, record["tenant"]):
        raise NotFound(f"There is no review {clip(visible(review_id), 80)}.")
    (stored,) = await _load_all(connection, [record])
    return stored


async def still_open(connection: Connection, run_ids: Sequence[str]) -> list[Review]:
    """List the open reviews of these runs and of their sub-agents."""
    return await _of_families(connection, run_ids, "status = 'open'")


async def of_runs(connection: Connection, run_ids: Sequence[str]) -> list[Review]:
    """List all the reviews of these runs and of their sub-agents."""
    return await _of_families(connection, run_ids, "true")


async def decided(connection: Connection, run_id: str) -> list[Review]:
    return await _of_families(connection, [run_id], "status = 'decided'")


async def unanswered(connection: Connection, run_id: str) -> list[Review]:
    return await _of_families(connection, [run_id], "status IN ('open', 'expired')")


async def search(
    connection: Connection,
    after: int,
    limit: int,
    run_id: str | None,
    during: TimeRange = ALL_TIME,
    agents: Sequence[str] | None = None,
    calls_of: str | None = None,
    **filters: str | None,
) -> list[Stored]:
    status = filters.pop("status", None)
    condition, values = where(**filters)
    condition, values = during.narrow("created_at", condition, values)
    if status is not None:
        condition += f" AND {_HAS_STATUS[status]}"
    if agents is not None:
        values.append(agents)
        condition += f" AND {family.under_agents('reviews.run_id', len(values))}"
    condition, values = gateway_calls.narrow("reviews.run_id", calls_of, condition, values)
    if run_id is not None:
        values.append([run_id, *await family.descendants(connection, [run_id])])
        condition += f" AND run_id = ANY(${len(values)})"
    select = f"{_SELECT} WHERE {condition} AND seq > ${len(values) + 1} ORDER BY seq LIMIT ${len(values) + 2}"
    return await _load_all(connection, await connection.fetch(select, *values, after, limit))


async def mark_decided(connection: Connection, review_id: str, decision: Decision, *, delivered: bool) -> bool:
    """Record a decision by compare-and-set. False when the review was already settled or its time is up."""
    changed = await connection.execute(
        "UPDATE reviews SET status = 'decided', decision = $2, delivered = $3, verdict = $4, decided_at = now()"
        " WHERE id = $1 AND status = 'open' AND expires_at > clock_timestamp()",
        *(review_id, decision.model_dump(mode="json"), delivered, decision.verdict),
    )
    return changed == "UPDATE 1"


async def mark_reminded(connection: Connection, review_id: str, now: datetime) -> None:
    content = await connection.fetchval("SELECT content FROM reviews WHERE id = $1", review_id)
    content["reminded_at"] = now.isoformat()
    await connection.execute("UPDATE reviews SET content = $2 WHERE id = $1", review_id, content)


async def mark_expired(connection: Connection, review_id: str) -> list[Review]:
    """Expire a review. Returns a list that holds it if it was still open, and is empty otherwise."""
    update = "UPDATE reviews SET status = 'expired' WHERE id = $1 AND status = 'open' RETURNING *"
    return await _reviews(connection, await connection.fetch(update, review_id))


async def close_open(connection: Connection, run_id: str, only: str | None = None) -> list[Review]:
    """Withdraw a run's open reviews, or expire those whose time is up, and return them. Outcome reviews stay."""
    records = await connection.fetch(
        "UPDATE reviews SET status = CASE WHEN expires_at <= clock_timestamp() THEN 'expired' ELSE 'withdrawn' END"
        " WHERE run_id = $1 AND status = 'open' AND kind != 'outcome' AND ($2::text IS NULL OR id = $2) RETURNING *",
        *(run_id, only),
    )
    return await _reviews(connection, records)


async def outlived(connection: Connection, limit: int) -> list[tuple[str, str]]:
    """Run and review, for each review whose time is up and whose run has ended, so that no timer expires it."""
    records = await connection.fetch(
        "SELECT run_id, reviews.id FROM reviews JOIN runs ON runs.id = run_id"
        " WHERE reviews.status = 'open' AND expires_at <= now() AND ended_at IS NOT NULL LIMIT $1",
        limit,
    )
    return [(run_id, review_id) for run_id, review_id in records]


async def mark_delivered(connection: Connection, review_id: str) -> None:
    await connection.execute("UPDATE reviews SET delivered = true WHERE id = $1 AND NOT delivered", review_id)


async def _of_families(connection: Connection, run_ids: Sequence[str], condition: str) -> list[Review]:
    select = f"{_SELECT} WHERE run_id = ANY(ARRAY{family.MEMBERS}) AND {condition} ORDER BY seq"
    return await _reviews(connection, await connection.fetch(select, run_ids))


def _content(review: Review) -> dict[str, Any]:
    content = review.model_dump(mode="json")
    if review.count > 1 or review.user:
        content |= {"reviewers": _NOBODY, "group": review.reviewers}
    return content


async def _reviews(connection: Connection, records: Sequence[Any]) -> list[Review]:
    return [stored.review for stored in await _load_all(connection, records)]


async def _load_all(connection: Connection, records: Sequence[Any]) -> list[Stored]:
    """Load reviews with their approvals. Only those that need several cost another query."""
    loaded = [_load(record) for record in records]
    need_several = [stored.review.id for stored in loaded if stored.review.count > 1]
    if not need_several:
        return loaded
    given = await approvals.of_reviews(connection, need_several)
    for place, stored in enumerate(loaded):
        if stored.review.id in given:
            loaded[place] = replace(stored, review=quorum.with_approvals(stored.review, given[stored.review.id]))
    return loaded


def _load(record: Any) -> Stored:
    content = {**record["content"], "status": record["status"], "decision": record["decision"]}
    # The first release had no `staff`, and only one question for them.
    content.setdefault("staff", record["kind"] == "question" and content["why"] == "A tool keeps failing.")
    content["reviewers"] = content.get("group", content.get("reviewers"))
    review = Review.model_validate(content, extra="ignore")
    if review.count == 1 and review.decision and review.decision.verdict == "approve":
        review.approvals = [Approval.model_validate(review.decision, from_attributes=True)]
    return Stored(review, record["seq"], record["wait_until"], record["effect_id"])
