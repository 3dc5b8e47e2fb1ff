"""Reviews: opened once, never changed, and settled once."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from stead.core.errors import Refused
from stead.core.records import Decision, Ending, Review, ReviewKind
from stead.core.text import clip, visible
from stead.store import family
from stead.store.calls import Call
from stead.store.database import Connection
from stead.store.runs import RunTx, lock
from stead.store.table import new_id, where
from stead.store.time_range import ALL_TIME, TimeRange
from stead.store.webhooks import EventType

OUTCOME_LIFETIME = timedelta(days=365)
"""An outcome review outlives its run, because the ledger is wrong until someone answers it."""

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


async def open_review(
    tx: RunTx, kind: ReviewKind, seconds: float, *, effect_id: str | None = None, **content: Any
) -> Stored:
    wait_until = tx.now + timedelta(seconds=seconds)
    expires_at = wait_until + OUTCOME_LIFETIME if kind == "outcome" else wait_until
    review = Review(id=new_id("rev"), run_id=tx.run.id, kind=kind, created_at=tx.now, expires_at=expires_at, **content)
    seq = await tx.connection.fetchval(
        "INSERT INTO reviews (id, run_id, tenant, kind, status, content, effect_id, wait_until, expires_at,"
        " created_at) VALUES ($1, $2, $3, $4, 'open', $5, $6, $7, $8, $9) RETURNING seq",
        *(review.id, tx.run.id, tx.run.tenant, kind, review.model_dump(mode="json"), effect_id, wait_until, expires_at),
        review.created_at,
    )
    await _announce(tx, "review_opened", review_id=review.id, kind=kind, summary=review.summary, why=review.why)
    _notify(tx, "review.opened", review)
    if kind == "question" and not review.staff:
        await _announce(tx, "message", role="assistant", text=review.summary, review_id=review.id)
    return Stored(review, seq, wait_until, effect_id)


async def get(connection: Connection, review_id: str, tenant: str | None = None) -> Stored:
    record = await connection.fetchrow(f"{_SELECT} WHERE id = $1", review_id)
    if record is None or tenant not in (None, record["tenant"]):
        raise Refused(404, f"There is no review {clip(visible(review_id), 80)}.")
    return _load(record)


async def of_call(connection: Connection, call: Call) -> Review | None:
    """The call's review. For a plan's step, the part of the plan's review that is about it, as a review of its own."""
    if call.review_id is None:
        return None
    review = (await get(connection, call.review_id)).review
    if review.kind != "plan" or call.plan_step is None or not review.steps[call.plan_step - 1].covered:
        return review
    assert review.arguments and review.input_schema
    place, decision = call.plan_step - 1, review.decision
    if decision:
        edited = decision.arguments and decision.arguments["steps"][place]["arguments"]
        decision = decision.model_copy(update={"arguments": edited, "text": None})
    own = {"kind": "call", **review.steps[place].model_dump(include={"preview", "defaults"}), "decision": decision}
    own["input_schema"] = review.input_schema["properties"]["steps"]["prefixItems"][place]["properties"]["arguments"]
    return review.model_copy(update={**own, **review.arguments["steps"][place]})


async def still_open(connection: Connection, run_ids: Sequence[str]) -> list[Review]:
    """Those of these runs, and of their sub-agents."""
    return await _of_families(connection, run_ids, "status = 'open'")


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
    **filters: str | None,
) -> list[Stored]:
    status = filters.pop("status", None)
    condition, values = where(**filters)
    condition, values = during.narrow("created_at", condition, values)
    if status is not None:
        condition += f" AND {_HAS_STATUS[status]}"
    if run_id is not None:
        values.append([run_id, *await family.descendants(connection, [run_id])])
        condition += f" AND run_id = ANY(${len(values)})"
    select = f"{_SELECT} WHERE {condition} AND seq > ${len(values) + 1} ORDER BY seq LIMIT ${len(values) + 2}"
    return [_load(record) for record in await connection.fetch(select, *values, after, limit)]


async def settle(tx: RunTx, review_id: str, decision: Decision) -> bool:
    """The compare-and-set. False when the review was already settled or its time is up."""
    changed = await tx.connection.execute(
        "UPDATE reviews SET status = 'decided', decision = $2, delivered = $3, verdict = $4, decided_at = now()"
        " WHERE id = $1 AND status = 'open' AND expires_at > clock_timestamp()",
        *(review_id, decision.model_dump(mode="json"), tx.run.ended_at is not None, decision.verdict),
    )
    if changed != "UPDATE 1":
        return False
    await _announce(tx, "review_decided", review_id=review_id, **decision.model_dump(mode="json", exclude={"at"}))
    return True


async def expire(tx: RunTx, review_id: str) -> None:
    update = "UPDATE reviews SET status = 'expired' WHERE id = $1 AND status = 'open' RETURNING *"
    for record in await tx.connection.fetch(update, review_id):
        await _closed(tx, _load(record).review)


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


async def stop_run(tx: RunTx, ending: Ending) -> None:
    """Let nothing new start, and withdraw what waits for an answer. The first ending asked for holds."""
    if tx.run.halted:
        return
    tx.run.stopping, tx.run.status = ending, "running"
    closed = await tx.connection.fetch(
        "UPDATE reviews SET status = CASE WHEN expires_at <= clock_timestamp() THEN 'expired' ELSE 'withdrawn' END"
        " WHERE run_id = $1 AND status = 'open' AND kind != 'outcome' RETURNING *",
        tx.run.id,
    )
    for record in closed:
        await _closed(tx, _load(record).review)


async def stop_undecided(tx: RunTx, review: Review) -> None:
    await stop_run(tx, Ending(reason="review_expired", detail=f"Nobody decided: {review.summary}"))


async def _closed(tx: RunTx, review: Review) -> None:
    await _announce(tx, f"review_{review.status}", review_id=review.id)
    if review.status == "expired":
        _notify(tx, "review.expired", review)


def _notify(tx: RunTx, type: EventType, review: Review) -> None:
    told = {"kind", "tool", "summary", "why", "risk", "reviewers", "expires_at"}
    tx.notify(type, review_id=review.id, **review.model_dump(mode="json", include=told))


async def _announce(tx: RunTx, type: str, **data: Any) -> None:
    """A sub-agent's reviews show on its ancestors: in their traces, and in whether they are waiting."""
    for member in [tx, *[await lock(tx.connection, ancestor) for ancestor in tx.run.ancestors]]:
        member.emit(type, **data)
        if not member.run.halted:
            member.run.status = "waiting" if await still_open(tx.connection, [member.run.id]) else "running"
        if member is not tx:
            await member.flush()


async def _of_families(connection: Connection, run_ids: Sequence[str], condition: str) -> list[Review]:
    select = f"{_SELECT} WHERE run_id = ANY(ARRAY{family.MEMBERS}) AND {condition} ORDER BY seq"
    return [_load(record).review for record in await connection.fetch(select, run_ids)]


def _load(record: Any) -> Stored:
    content = {**record["content"], "status": record["status"], "decision": record["decision"]}
    # The first release had no `staff`, and only one question for them.
    content.setdefault("staff", record["kind"] == "question" and content["why"] == "A tool keeps failing.")
    review = Review.model_validate(content, extra="ignore")
    return Stored(review, record["seq"], record["wait_until"], record["effect_id"])
