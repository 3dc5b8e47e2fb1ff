"""What senders have posted to inbound webhooks. The API adds a row, and a worker claims it for each attempt."""

import base64
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Self

from stead.core.errors import Conflict, NotFound
from stead.core.triggers import InboundDelivery
from stead.store.database import Connection
from stead.store.table import new_id, where
from stead.store.time_range import TimeRange

KEPT = timedelta(days=7)
"""How long a handled delivery is kept, and so known when it is repeated. Also the longest that one waits."""
KEPT_IF_FAILED = timedelta(days=30)
SAME_BODY_REPEATS_FOR = timedelta(minutes=5)
"""With no id from the sender, a later delivery of the same body is taken for a new event."""

_SHOWN = (
    "seq, id, tenant, agent, inbound, event_id, status, attempts, error, run_id, request IS NULL AS erased, created_at,"
    " finished_at"
)
_DUE = """next_attempt_at IS NOT NULL AND (next_attempt_at <= now() OR worker IS NOT NULL AND NOT EXISTS (
    SELECT FROM workers WHERE workers.id = worker AND lease_until > clock_timestamp()))"""
_FINISH = "next_attempt_at = NULL, worker = NULL, action = NULL, finished_at = coalesce(finished_at, now())"
_ERASE = f"""UPDATE inbound_deliveries SET request = NULL, error = NULL, "user" = NULL, {_FINISH},
    status = CASE status WHEN 'handled' THEN status ELSE 'failed' END"""

HookName = tuple[str, str]
"""An agent, and the name of one of its inbound webhooks."""


@dataclass(frozen=True)
class Request:
    headers: dict[str, str]
    body: bytes

    def to_json(self) -> dict[str, Any]:
        return {"headers": self.headers, "body": base64.b64encode(self.body).decode()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(stored["headers"], base64.b64decode(stored["body"]))


@dataclass(frozen=True)
class Arrival:
    tenant: str
    agent: str
    inbound: str
    event_id: str
    repeat_key: str
    has_senders_id: bool
    request: dict[str, Any] = field(repr=False)


@dataclass(frozen=True)
class Claim:
    id: str
    tenant: str
    agent: str
    inbound: str
    event_id: str
    worker: str
    attempts: int
    request: dict[str, Any] = field(repr=False)
    action: dict[str, Any] | None = field(repr=False)


async def add(connection: Connection, arrival: Arrival) -> str:
    """Store a delivery and return its id, or return the id of the one that it repeats."""
    same = "agent = $1 AND inbound = $2 AND tenant = $3 AND repeat_key = $4"
    key = (arrival.agent, arrival.inbound, arrival.tenant, arrival.repeat_key)
    if not arrival.has_senders_id:
        expire = f"UPDATE inbound_deliveries SET repeat_key = NULL WHERE {same} AND created_at < now() - $5::interval"
        await connection.execute(expire, *key, SAME_BODY_REPEATS_FOR)
    insert = (
        "INSERT INTO inbound_deliveries (agent, inbound, tenant, repeat_key, id, event_id, request)"
        " VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING RETURNING id"
    )
    while True:
        found = await connection.fetchval(insert, *key, new_id("delivery"), arrival.event_id, arrival.request)
        found = found or await connection.fetchval(f"SELECT id FROM inbound_deliveries WHERE {same}", *key)
        if found:
            return str(found)


async def hooks_with_work(connection: Connection, hooks: Collection[HookName]) -> list[HookName]:
    records = await connection.fetch(
        f"""SELECT * FROM unnest($1::text[], $2::text[]) AS hook (agent, inbound) WHERE EXISTS (
            SELECT FROM inbound_deliveries WHERE agent = hook.agent AND inbound = hook.inbound AND {_DUE})""",
        [agent for agent, _ in hooks],
        [inbound for _, inbound in hooks],
    )
    return [(agent, inbound) for agent, inbound in records]


async def claim(connection: Connection, hook: HookName, worker: str, lease: timedelta) -> Claim | None:
    """Claim a webhook's oldest delivery that is due, or whose worker is gone."""
    record = await connection.fetchrow(
        f"""UPDATE inbound_deliveries SET worker = $3, next_attempt_at = now() + $4,
            attempts = attempts + (action IS NULL)::integer
        WHERE id = (
            SELECT id FROM inbound_deliveries WHERE agent = $1 AND inbound = $2 AND {_DUE}
            ORDER BY seq LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED)
        RETURNING id, tenant, agent, inbound, event_id, worker, attempts, request, action""",
        *(*hook, worker, lease),
    )
    if record is None:
        return None
    return Claim(*record)


async def save_action(connection: Connection, claim: Claim, action: dict[str, Any], user: str | None) -> bool:
    """Record what the handler returned. False if the claim has been lost, to another worker or to an erasure."""
    update = 'UPDATE inbound_deliveries SET action = $3, "user" = $4 WHERE id = $1 AND worker = $2'
    return await connection.execute(update, claim.id, claim.worker, action, user) == "UPDATE 1"


async def mark_handled(connection: Connection, claim: Claim, run_id: str | None) -> None:
    update = f"UPDATE inbound_deliveries SET status = 'handled', error = NULL, run_id = $2, {_FINISH} WHERE id = $1"
    await connection.execute(update, claim.id, run_id)


async def mark_failed(connection: Connection, claim: Claim, error: str) -> None:
    update = f"UPDATE inbound_deliveries SET status = 'failed', error = $3, {_FINISH} WHERE id = $1 AND worker = $2"
    await connection.execute(update, claim.id, claim.worker, error)


async def put_off(connection: Connection, claim: Claim, why: str, delay: timedelta) -> None:
    """Try a delivery again later."""
    await connection.execute(
        "UPDATE inbound_deliveries SET status = 'pending', error = $3, worker = NULL, next_attempt_at = now() + $4"
        " WHERE id = $1 AND worker = $2",
        *(claim.id, claim.worker, why, delay),
    )


async def wait_for_limit(connection: Connection, claim: Claim, why: str, delay: timedelta) -> None:
    """Hold a delivery back for a tenant's limit.

    The later ones that wait for the same user are put off with it, so that they keep their order and cost no attempts.
    """
    await connection.execute(
        """WITH refused AS (
            UPDATE inbound_deliveries SET status = 'waiting', error = $3, worker = NULL, next_attempt_at = now() + $4
            WHERE id = $1 AND worker = $2 RETURNING *),
        behind AS (
            SELECT later.id FROM inbound_deliveries later, refused
            WHERE (later.agent, later.inbound, later.tenant) = (refused.agent, refused.inbound, refused.tenant)
            AND later.seq > refused.seq AND later.next_attempt_at IS NOT NULL AND later.status = 'waiting'
            AND later.worker IS NULL AND later."user" IS NOT DISTINCT FROM refused."user"
            FOR NO KEY UPDATE OF later SKIP LOCKED)
        UPDATE inbound_deliveries SET next_attempt_at = now() + $4 WHERE id IN (SELECT id FROM behind)""",
        *(claim.id, claim.worker, why, delay),
    )


async def search(
    connection: Connection,
    before: int,
    limit: int,
    during: TimeRange,
    agents: Sequence[str] | None,
    **filters: str | None,
) -> list[tuple[int, InboundDelivery]]:
    condition, values = during.narrow("created_at", *where(**filters))
    if agents is not None:
        values.append(agents)
        condition += f" AND agent = ANY(${len(values)})"
    paging = f"seq < ${len(values) + 1} ORDER BY seq DESC LIMIT ${len(values) + 2}"
    select = f"SELECT {_SHOWN} FROM inbound_deliveries WHERE {condition} AND {paging}"
    records = await connection.fetch(select, *values, before, limit)
    return [(record["seq"], InboundDelivery.model_validate(dict(record))) for record in records]


async def get(connection: Connection, delivery_id: str, tenant: str | None) -> InboundDelivery:
    record = await connection.fetchrow(f"SELECT {_SHOWN} FROM inbound_deliveries WHERE id = $1", delivery_id)
    if record is None or tenant not in (None, record["tenant"]):
        raise NotFound("There is no such delivery.")
    return InboundDelivery.model_validate(dict(record))


async def stored_request(connection: Connection, delivery_id: str) -> dict[str, Any] | None:
    select = "SELECT request FROM inbound_deliveries WHERE id = $1"
    stored: dict[str, Any] | None = await connection.fetchval(select, delivery_id)
    return stored


async def retry(connection: Connection, delivery: InboundDelivery) -> None:
    """Give a failed delivery to its handler again."""
    if delivery.erased:
        raise Conflict("This delivery's content has been erased.")
    if delivery.status == "handled":
        raise Conflict("This delivery has been handled. Only one that has failed can be retried.")
    await connection.execute(
        """WITH retried AS (
            UPDATE inbound_deliveries
            SET status = 'pending', error = NULL, next_attempt_at = now(), queued_at = now(), finished_at = NULL
            WHERE id = $1 AND status = 'failed' AND request IS NOT NULL RETURNING id)
        DELETE FROM hook_attempts USING retried WHERE run_id = retried.id""",
        delivery.id,
    )


async def erase(connection: Connection, delivery_id: str) -> None:
    """Delete a delivery's content. Its row stays, so that a repeat still starts nothing."""
    await connection.execute(f"{_ERASE} WHERE id = $1", delivery_id)


async def erase_of_runs(connection: Connection, run_ids: Sequence[str]) -> None:
    await connection.execute(f"{_ERASE} WHERE run_id = ANY($1)", run_ids)


async def erase_of_user(connection: Connection, tenant: str, user: str) -> None:
    await connection.execute(f'{_ERASE} WHERE tenant = $1 AND "user" = $2', tenant, user)


async def prune(connection: Connection) -> None:
    """Fail what has waited too long, erase what is past its tenant's retention, and delete what is old."""
    overdue = _batch("next_attempt_at IS NOT NULL AND queued_at < now() - $1::interval")
    why = f"It waited for {KEPT.days} days: for a limit of the tenant's, or for a worker that has its handler."
    await connection.execute(
        f"UPDATE inbound_deliveries SET status = 'failed', error = $2, {_FINISH} {overdue}", KEPT, why
    )
    await connection.execute(
        f"""{_ERASE} WHERE id = ANY(ARRAY(
            SELECT id FROM retention JOIN inbound_deliveries USING (tenant)
            WHERE request IS NOT NULL AND run_id IS NULL AND finished_at < now() - days * interval '1 day'
            LIMIT 10000 FOR NO KEY UPDATE OF inbound_deliveries SKIP LOCKED))"""
    )
    old = _batch("status = $1 AND finished_at < now() - $2::interval")
    for status, kept in (("handled", KEPT), ("failed", KEPT_IF_FAILED)):
        await connection.execute(
            f"""WITH gone AS (DELETE FROM inbound_deliveries {old} RETURNING id)
            DELETE FROM hook_attempts USING gone WHERE run_id = gone.id""",
            *(status, kept),
        )


def _batch(condition: str) -> str:
    select = f"SELECT id FROM inbound_deliveries WHERE {condition} LIMIT 10000 FOR UPDATE SKIP LOCKED"
    return f"WHERE id = ANY(ARRAY({select}))"
