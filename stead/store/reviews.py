"""Reviews: opened once, never changed, and settled once."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from stead.core.errors import Refused
from stead.core.records import Decision, Ending, Review, ReviewKind
from stead.core.text import clip, visible
from stead.store.database import Connection
from stead.store.runs import RunTx
from stead.store.table import new_id, where

OUTCOME_LIFETIME = timedelta(days=365)
"""An outcome review outlives its run, because the ledger is wrong until someone answers it."""

# Time expires a review, whether or not a worker has noticed yet.
_SELECT = """SELECT * FROM (
    SELECT id, seq, run_id, tenant, kind, content, effect_id, wait_until, decision, status AS stored,
    CASE WHEN status = 'open' AND expires_at <= clock_timestamp() THEN 'expired' ELSE status END AS status
    FROM reviews) reviews"""


@dataclass(frozen=True)
class Stored:
    review: Review
    seq: int
    wait_until: datetime
    effect_id: str | None


async def open_review(
    tx: RunTx, kind: ReviewKind, seconds: float, *, effect_id: str | None = None, **content: Any
) -> Stored:
    wait_until = tx.now + timedelta(seconds=seconds)
    expires_at = wait_until + OUTCOME_LIFETIME if kind == "outcome" else wait_until
    review = Review(id=new_id("rev"), run_id=tx.run.id, kind=kind, created_at=tx.now, expires_at=expires_at, **content)
    seq = await tx.connection.fetchval(
        "INSERT INTO reviews (id, run_id, tenant, kind, status, content, effect_id, wait_until, expires_at)"
        " VALUES ($1, $2, $3, $4, 'open', $5, $6, $7, $8) RETURNING seq",
        *(review.id, tx.run.id, tx.run.tenant, kind, review.model_dump(mode="json"), effect_id, wait_until, expires_at),
    )
    tx.emit("review_opened", review_id=review.id, kind=kind, summary=review.summary, why=review.why)
    if kind == "question":
        tx.emit("message", role="assistant", text=review.summary, review_id=review.id)
    if not tx.run.halted:
        tx.run.status = "waiting"
    return Stored(review, seq, wait_until, effect_id)


async def get(connection: Connection, review_id: str, tenant: str | None = None) -> Stored:
    record = await connection.fetchrow(f"{_SELECT} WHERE id = $1", review_id)
    if record is None or tenant not in (None, record["tenant"]):
        raise Refused(404, f"There is no review {clip(visible(review_id), 80)}.")
    return _load(record)


async def still_open(connection: Connection, run_ids: Sequence[str]) -> list[Review]:
    records = await connection.fetch(f"{_SELECT} WHERE run_id = ANY($1) AND status = 'open' ORDER BY seq", run_ids)
    return [_load(record).review for record in records]


async def unanswered(connection: Connection, run_id: str) -> list[Review]:
    select = f"{_SELECT} WHERE run_id = $1 AND status IN ('open', 'expired') ORDER BY seq"
    return [_load(record).review for record in await connection.fetch(select, run_id)]


async def search(connection: Connection, after: int, limit: int, **filters: str | None) -> list[Stored]:
    condition, values = where(stored="open" if filters.get("status") == "open" else None, **filters)
    select = f"{_SELECT} WHERE {condition} AND seq > ${len(values) + 1} ORDER BY seq LIMIT ${len(values) + 2}"
    return [_load(record) for record in await connection.fetch(select, *values, after, limit)]


async def settle(tx: RunTx, review_id: str, decision: Decision) -> bool:
    """The compare-and-set. False when the review was already settled or its time is up."""
    changed = await tx.connection.execute(
        "UPDATE reviews SET status = 'decided', decision = $2, delivered = $3"
        " WHERE id = $1 AND status = 'open' AND expires_at > clock_timestamp()",
        *(review_id, decision.model_dump(mode="json"), tx.run.ended_at is not None),
    )
    if changed != "UPDATE 1":
        return False
    tx.emit("review_decided", review_id=review_id, **decision.model_dump(mode="json", exclude={"at"}))
    if not tx.run.halted and not await still_open(tx.connection, [tx.run.id]):
        tx.run.status = "running"
    return True


async def expire(tx: RunTx, review_id: str) -> None:
    update = "UPDATE reviews SET status = 'expired' WHERE id = $1 AND status = 'open'"
    if await tx.connection.execute(update, review_id) == "UPDATE 1":
        tx.emit("review_expired", review_id=review_id)


async def mark_delivered(connection: Connection, review_id: str) -> None:
    await connection.execute("UPDATE reviews SET delivered = true WHERE id = $1 AND NOT delivered", review_id)


async def stop_run(tx: RunTx, ending: Ending) -> None:
    """Let nothing new start, and withdraw what waits for an answer. The first ending asked for holds."""
    if tx.run.halted:
        return
    tx.run.stopping, tx.run.status = ending, "running"
    closed = await tx.connection.fetch(
        "UPDATE reviews SET status = CASE WHEN expires_at <= clock_timestamp() THEN 'expired' ELSE 'withdrawn' END"
        " WHERE run_id = $1 AND status = 'open' AND kind != 'outcome' RETURNING id, status",
        tx.run.id,
    )
    for record in closed:
        tx.emit(f"review_{record['status']}", review_id=record["id"])


def _load(record: Any) -> Stored:
    review = Review.model_validate({**record["content"], "status": record["status"], "decision": record["decision"]})
    return Stored(review, record["seq"], record["wait_until"], record["effect_id"])
