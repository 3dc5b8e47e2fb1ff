"""Deletes runs' content and keeps who decided what, and finds the runs whose retention is over."""

from collections.abc import Sequence

from pydantic import BaseModel, ConfigDict, Field

from stead.store import (
    approvals,
    callbacks,
    consents,
    gateway_calls,
    inbound_deliveries,
    memories,
    slack_messages,
    tokens,
)
from stead.store.database import Connection

_KEPT_OF_A_REVIEW = (
    *("id", "run_id", "kind", "tool", "created_at", "expires_at", "remind_at", "reminded_at"),
    *("reviewers", "group", "four_eyes", "count", "user", "escalate_to"),
)
_BY_CONVERSATION = ("messages", "inbox", "results", "origins", "workspaces", "tokens")
_BY_RUN = (
    "files",
    "file_contents",
    "trace_cursors",
    "consolidations",
    "deliveries",
    "delays",
    "hook_attempts",
    "waits",
    "instructions",
    "tool_listings",
    "consent_requests",
)

# A run's content is also in its conversation's later prompts, its sub-agents' goals and its forks' transcripts.
_RELATED = """
WITH RECURSIVE related(id, conversation_id) AS (
    SELECT id, conversation_id FROM runs WHERE id = ANY($1)
    UNION SELECT next.id, next.conversation_id FROM related, LATERAL (
        SELECT id, conversation_id FROM runs WHERE conversation_id = related.conversation_id
        UNION ALL SELECT id, conversation_id FROM runs WHERE ancestors != '{}' AND ancestors && ARRAY[related.id]
        UNION ALL SELECT id, conversation_id FROM runs WHERE forked_from = related.id
    ) next)
SELECT id FROM runs WHERE id IN (SELECT id FROM related)
ORDER BY cardinality(ancestors) DESC, seq"""

# Retention may erase a run the moment that it ends, when its submitter may still retry under the same key.
_DELETE_OLD_REQUESTS = "DELETE FROM requests USING runs WHERE runs.id = run_id AND ended_at < now() - interval '1 day'"
_UNUSED_PROMPT = "NOT EXISTS (SELECT FROM runs WHERE version = left(hash, 12) AND erased_at IS NULL)"


class Retention(BaseModel):
    model_config = ConfigDict(extra="forbid")

    days: float | None = Field(default=None, ge=0, le=36500, description="Erase a run this long after it ends.")
    resolved_sample: float = Field(
        default=1, ge=0, le=1, description="The share of resolved runs kept for all of `days`."
    )
    unsampled_days: float = Field(default=1, ge=0, le=36500, description="How long the other resolved runs are kept.")


async def get_retention(connection: Connection, tenant: str) -> Retention:
    record = await connection.fetchrow("SELECT * FROM retention WHERE tenant = $1", tenant)
    if record is None:
        return Retention()
    return Retention(**{name: record[name] for name in Retention.model_fields})


async def set_retention(connection: Connection, tenant: str, retention: Retention) -> None:
    await connection.execute(
        "INSERT INTO retention VALUES ($1, $2, $3, $4) ON CONFLICT (tenant)"
        " DO UPDATE SET days = $2, resolved_sample = $3, unsampled_days = $4",
        *(tenant, retention.days, retention.resolved_sample, retention.unsampled_days),
    )


async def expired(connection: Connection, limit: int) -> list[str]:
    """The newest run of each conversation whose time is up. In random order, so that held ones block no others."""
    records = await connection.fetch(
        """SELECT id FROM retention JOIN runs USING (tenant)
        WHERE erased_at IS NULL AND ancestors = '{}' AND NOT held AND (
            ended_at < now() - days * interval '1 day'
            OR resolved_sample < 1 AND ended_at < now() - unsampled_days * interval '1 day'
            AND ('x' || left(md5(conversation_id), 7))::bit(28)::integer >= resolved_sample * 2 ^ 28
            AND NOT EXISTS (
                SELECT FROM runs r WHERE r.conversation_id = runs.conversation_id AND r.status != 'resolved'))
        AND NOT EXISTS (SELECT FROM runs r WHERE r.conversation_id = runs.conversation_id AND r.seq > runs.seq)
        AND NOT EXISTS (
            SELECT FROM runs r JOIN runs fork ON fork.forked_from = r.id
            WHERE r.conversation_id = runs.conversation_id AND fork.erased_at IS NULL)
        AND NOT EXISTS (SELECT FROM consolidations WHERE run_id = runs.id)
        AND NOT EXISTS (
            SELECT FROM effects JOIN runs r ON r.id = run_id JOIN runs root ON root.id = ANY(r.id || r.ancestors)
            WHERE (outcome = 'unknown' OR outcome = 'accepted') AND root.conversation_id = runs.conversation_id)
        ORDER BY random() LIMIT $1""",
        limit,
    )
    return [record["id"] for record in records]


async def of_user(connection: Connection, tenant: str, user: str) -> list[str]:
    return [
        record["id"]
        for record in await connection.fetch('SELECT id FROM runs WHERE tenant = $1 AND "user" = $2', tenant, user)
    ]


async def forget_user(connection: Connection, tenant: str, user: str) -> None:
    """Delete a user's memories, secrets, tokens and past spend. Today's stays, or erasure would reset a daily cap."""
    await memories.delete_all(connection, tenant=tenant, user=user)
    await inbound_deliveries.erase_of_user(connection, tenant, user)
    await consents.forget(connection, tenant, user)
    await connection.execute('DELETE FROM secrets WHERE tenant = $1 AND "user" = $2', tenant, user)
    for table in ("spend", "turned_away"):
        earlier = "day < (now() AT TIME ZONE 'UTC')::date"
        await connection.execute(f'DELETE FROM {table} WHERE tenant = $1 AND "user" = $2 AND {earlier}', tenant, user)


async def related(connection: Connection, run_ids: Sequence[str]) -> list[str]:
    """These runs and all that repeat their content, in the order in which their locks are taken."""
    return [record["id"] for record in await connection.fetch(_RELATED, run_ids)]


async def delete_content(
    connection: Connection, related: Sequence[str], conversations: Sequence[str], *, on_request: bool
) -> None:
    """Delete or blank all that these runs have outside their own rows. Retention leaves memories and recent keys."""
    for table in _BY_CONVERSATION:
        await connection.execute(f"DELETE FROM {table} WHERE conversation_id = ANY($1)", conversations)
    for table in _BY_RUN:
        await connection.execute(f"DELETE FROM {table} WHERE run_id = ANY($1)", related)
    await inbound_deliveries.erase_of_runs(connection, related)
    await callbacks.erase(connection, related)
    await approvals.erase(connection, related)
    await gateway_calls.erase(connection, related, on_request=on_request)
    await slack_messages.queue_erased(connection, related)
    if on_request:
        await connection.execute("DELETE FROM memories WHERE run_id = ANY($1)", related)
        await connection.execute("DELETE FROM requests WHERE run_id = ANY($1)", related)
    await connection.execute(f"{_DELETE_OLD_REQUESTS} AND runs.id = ANY($1)", related)
    await connection.execute("DELETE FROM events WHERE run_id = ANY($1) AND type NOT IN ('hold', 'erased')", related)
    await connection.execute(
        "UPDATE calls SET arguments = $2, result = $3, reasoning = NULL, gist = NULL, value = NULL, taint = NULL,"
        " fingerprint = NULL WHERE run_id = ANY($1)",
        *(related, {}, []),
    )
    blank = "UPDATE effects SET arguments = $2, fingerprint = '', result = NULL, detail = NULL WHERE run_id = ANY($1)"
    await connection.execute(blank, related, {})
    for record in await connection.fetch("SELECT id, content, decision FROM reviews WHERE run_id = ANY($1)", related):
        content = {
            **{name: record["content"][name] for name in _KEPT_OF_A_REVIEW if name in record["content"]},
            "summary": "Erased",
            "why": "Erased",
        }
        decision = record["decision"]
        if decision:
            decision = {**decision, "text": None, "arguments": None}
            if (decision.get("key_id") or "").startswith(tokens.ID_PREFIX):
                decision["by"] = None  # It is the run's `user`.
        await connection.execute(
            "UPDATE reviews SET content = $2, decision = $3, status = replace(status, 'open', 'withdrawn')"
            " WHERE id = $1",
            *(record["id"], content, decision),
        )


async def prune_requests(connection: Connection) -> None:
    """Delete the idempotency keys that were too young to go when retention erased their runs."""
    due = "erased_at BETWEEN now() - interval '8 days' AND now() AND erased_at < ended_at + interval '1 day'"
    await connection.execute(f"{_DELETE_OLD_REQUESTS} AND {due}")


async def prune_prompts(connection: Connection) -> None:
    """Delete the frozen prompts that only erased runs have used. Call it in a transaction."""
    if await connection.fetchval(f"SELECT EXISTS (SELECT FROM prompts WHERE {_UNUSED_PROMPT})"):
        # Wait for runs that are freezing a prompt just now: they have found its row, and do not show as users yet.
        await connection.execute("SET LOCAL lock_timeout = '1s'; LOCK TABLE prompts IN SHARE ROW EXCLUSIVE MODE")
        await connection.execute(f"DELETE FROM prompts WHERE {_UNUSED_PROMPT}")
