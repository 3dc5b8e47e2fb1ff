"""The whole ledger, read for people."""

from collections.abc import Sequence
from typing import Any

from stead.core.incidents import LedgerEffect
from stead.core.records import Effect
from stead.store import approvals, family, gateway_calls
from stead.store.database import Connection
from stead.store.table import where
from stead.store.time_range import TimeRange

# A write that has taken an earlier one's key has that key's time, so its own is its call's.
_LINES = f"""
SELECT {", ".join(f"effects.{name}" for name in Effect.model_fields)}, effects.seq, tenant, agent, business_id,
    coalesce((
        SELECT began_at FROM calls
        WHERE calls.run_id = effects.run_id AND calls.step = effects.step AND effect_id = effects.id
    ), key_created_at) AS at
FROM effects JOIN runs ON runs.id = effects.run_id WHERE undoes IS NULL"""


async def search(
    connection: Connection,
    before: int,
    limit: int,
    during: TimeRange,
    agents: Sequence[str] | None,
    calls_of: str | None = None,
    **filters: str | None,
) -> list[tuple[int, LedgerEffect]]:
    """List writes, newest first. An undo is no line of its own: it shows as the outcome `undone`."""
    condition, values = where(**filters)
    condition, values = during.narrow("at", condition, values)
    if agents is not None:
        values.append(agents)
        condition += f" AND {family.under_agents('lines.run_id', len(values))}"
    condition, values = gateway_calls.narrow("lines.run_id", calls_of, condition, values)
    records = await connection.fetch(
        f"SELECT * FROM ({_LINES}) lines WHERE {condition} AND seq < ${len(values) + 1}"
        f" ORDER BY seq DESC LIMIT ${len(values) + 2}",
        *(*values, before, limit),
    )
    approvers = await _approvers(connection, [record["review_id"] for record in records if record["review_id"]])
    return [
        (record["seq"], LedgerEffect(**record, approvers=approvers.get(record["review_id"], []))) for record in records
    ]


async def _approvers(connection: Connection, review_ids: Sequence[str]) -> dict[str, list[str]]:
    """For each review, who approved its last revision. Where no approval is on record, whoever decided it."""
    if not review_ids:
        return {}
    select = "SELECT id, decision FROM reviews WHERE id = ANY($1) AND verdict = 'approve'"
    found = {review_id: [_name(decision)] for review_id, decision in await connection.fetch(select, review_ids)}
    for review_id, given in (await approvals.of_reviews(connection, review_ids)).items():
        found[review_id] = [_name(dict(each)) for each in given if each.revision == given[-1].revision]
    return found


def _name(approval: dict[str, Any]) -> str:
    return str(approval.get("by") or approval.get("key_id") or "a signal")
