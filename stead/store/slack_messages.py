"""The messages that Slack has for each review, and the queue of reviews whose messages are out of date.

Nothing here is written in a run's own transactions. A change to a review is noticed by the event that it leaves.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from stead.store.database import Connection

Kind = Literal["card", "reminder"]

LEASE = timedelta(seconds=60)
GIVE_UP_AFTER = timedelta(days=1)

_CHANGED = "changes = changes + 1, changed_at = now(), due_at = now()"
_ADD_OPENED = """
INSERT INTO slack_reviews (review_id, run_id, tenant, event_seq, due_at)
SELECT reviews.id, run_id, reviews.tenant, event_seq, reviews.created_at FROM reviews JOIN runs ON runs.id = run_id
WHERE reviews.status = 'open' AND reviews.tenant = ANY($1)
AND NOT EXISTS (SELECT FROM slack_reviews WHERE review_id = reviews.id)
ORDER BY reviews.seq LIMIT 1000 ON CONFLICT DO NOTHING"""
_MARK_CHANGED = f"""
UPDATE slack_reviews SET {_CHANGED}, event_seq = moved.event_seq FROM (
    SELECT review_id, runs.event_seq FROM slack_reviews mirror JOIN runs ON runs.id = run_id
    WHERE open AND mirror.event_seq != runs.event_seq LIMIT 1000 FOR NO KEY UPDATE OF mirror SKIP LOCKED) moved
WHERE slack_reviews.review_id = moved.review_id"""
# Changes go first, so that a backlog of new reviews leaves no buttons on a settled one.
_CLAIM = """
UPDATE slack_reviews SET claims = claims + 1, claimed_until = now() + $1 WHERE review_id = (
    SELECT review_id FROM slack_reviews WHERE due_at <= now() AND claimed_until <= now()
    AND tenant NOT IN (SELECT tenant FROM slack_pauses WHERE until > now())
    ORDER BY changes = 0, due_at LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED)
RETURNING review_id, tenant, claims, changes, failures"""
_HELD = "review_id = $1 AND claims = $2"
_MESSAGE = "review_id = $1 AND channel = $2 AND kind = $3"


@dataclass(frozen=True)
class Claim:
    """One replica's turn to bring a review's messages up to date."""

    review_id: str
    tenant: str
    number: int
    changes: int
    failures: int


@dataclass(frozen=True)
class Message:
    review_id: str
    channel: str
    kind: Kind
    posted_at: datetime | None = None
    """When posting began. None if it has not."""
    ts: str | None = None
    """Slack's id for the message. None until it is known to exist."""
    shown: str | None = None


async def notice_changes(connection: Connection, tenants: Sequence[str]) -> None:
    """Queue these tenants' new reviews, and the open ones whose run has a new event."""
    await connection.execute(_ADD_OPENED, tenants)
    await connection.execute(_MARK_CHANGED)


async def queue_unsettled(connection: Connection) -> None:
    """Queue every review that is open or has failed. For a start, when the channels or the token may be new."""
    await connection.execute(
        f"UPDATE slack_reviews SET {_CHANGED} WHERE review_id IN ("
        " SELECT review_id FROM slack_reviews WHERE open OR error IS NOT NULL FOR NO KEY UPDATE SKIP LOCKED)"
    )


async def queue_erased(connection: Connection, run_ids: Sequence[str]) -> None:
    await connection.execute(f"UPDATE slack_reviews SET {_CHANGED} WHERE run_id = ANY($1)", run_ids)


async def claim(connection: Connection) -> Claim | None:
    record = await connection.fetchrow(_CLAIM, LEASE)
    return Claim(*record) if record else None


async def renew(connection: Connection, claim: Claim) -> bool:
    """Extend a claim. False if it lapsed and another replica has taken it."""
    update = f"UPDATE slack_reviews SET claimed_until = now() + $3 WHERE {_HELD}"
    return await connection.execute(update, claim.review_id, claim.number, LEASE) == "UPDATE 1"


async def finish(connection: Connection, claim: Claim, *, still_open: bool) -> None:
    """Record that Slack is up to date. A review that has changed since the claim stays queued."""
    await connection.execute(
        "UPDATE slack_reviews SET claimed_until = '-infinity', failures = 0, error = NULL, open = $4,"
        f" due_at = CASE WHEN changes != $3 THEN now() END WHERE {_HELD}",
        *(claim.review_id, claim.number, claim.changes, still_open),
    )


async def fail(connection: Connection, claim: Claim, error: str, retry_in: timedelta) -> bool:
    """Record a failed attempt. Returns whether there will be another.

    A change to the review cuts the wait short, but not below 10 s: a post that got no answer may still be landing.
    """
    retried = await connection.fetchval(
        "UPDATE slack_reviews SET failures = failures + 1, error = $3,"
        " claimed_until = now() + least($4, interval '10 s'),"
        f" due_at = CASE WHEN changed_at > now() - $5::interval THEN now() + $4 END WHERE {_HELD}"
        " RETURNING due_at IS NOT NULL",
        *(claim.review_id, claim.number, error, retry_in, GIVE_UP_AFTER),
    )
    return retried is not False


async def pause(connection: Connection, tenant: str, duration: timedelta) -> None:
    await connection.execute(
        "INSERT INTO slack_pauses VALUES ($1, now() + $2)"
        " ON CONFLICT (tenant) DO UPDATE SET until = greatest(slack_pauses.until, excluded.until)",
        *(tenant, duration),
    )


async def failures(connection: Connection) -> list[tuple[str, int]]:
    """The commonest errors of the last week that no retry has cleared, each with its number of reviews."""
    if not await connection.fetchval("SELECT to_regclass('slack_reviews')::text"):  # Not before the first start.
        return []
    records = await connection.fetch(
        "SELECT error, count(*) FROM slack_reviews WHERE error IS NOT NULL AND changed_at > now() - interval '7 days'"
        " GROUP BY 1 ORDER BY 2 DESC LIMIT 5"
    )
    return [(error, count) for error, count in records]


async def of_review(connection: Connection, review_id: str) -> list[Message]:
    records = await connection.fetch("SELECT * FROM slack_messages WHERE review_id = $1 ORDER BY posted_at", review_id)
    return [Message(**dict(record)) for record in records]


async def begin_post(connection: Connection, message: Message) -> None:
    """Record that the message is about to be posted, so that nobody posts it again without looking for it."""
    await connection.execute(
        "INSERT INTO slack_messages (review_id, channel, kind) VALUES ($1, $2, $3)"
        " ON CONFLICT (review_id, channel, kind) DO UPDATE SET posted_at = now()",
        *(message.review_id, message.channel, message.kind),
    )


async def save(connection: Connection, message: Message) -> None:
    await connection.execute(
        f"UPDATE slack_messages SET ts = $4, shown = $5 WHERE {_MESSAGE}",
        *(message.review_id, message.channel, message.kind, message.ts, message.shown),
    )


async def forget(connection: Connection, message: Message) -> None:
    """Record that a post is known not to have happened."""
    delete = f"DELETE FROM slack_messages WHERE {_MESSAGE} AND ts IS NULL"
    await connection.execute(delete, message.review_id, message.channel, message.kind)
