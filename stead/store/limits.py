"""What the operator allows a tenant."""

from pydantic import BaseModel, ConfigDict, Field

from stead.core.budget import Money
from stead.store.database import Connection

HAS_A_DAILY_CAP = "coalesce(usd_per_day, usd_per_user_per_day) IS NOT NULL"
"""A condition on a row of `limits`."""


class Limits(BaseModel):
    """A tenant's limits. Days are UTC, and null is no limit."""

    model_config = ConfigDict(extra="forbid")

    usd_per_day: Money | None = None
    usd_per_user_per_day: Money | None = None
    requests_per_minute: int | None = Field(default=None, ge=1, le=10**9, description="For each key and each person.")
    active_runs: int | None = Field(
        default=None, ge=1, le=10**9, description="Runs that are `running` at once. Sub-agents' runs do not count."
    )


async def get(connection: Connection, tenant: str) -> Limits:
    return await _select(connection, "tenant = $1", tenant)


async def lock(connection: Connection, tenant: str) -> Limits:
    """The limits that a new run must keep to. If there are any, new runs take turns until this transaction ends."""
    binding = "coalesce(usd_per_day, usd_per_user_per_day, active_runs) IS NOT NULL"
    return await _select(connection, f"tenant = $1 AND {binding} FOR UPDATE", tenant)


async def put(connection: Connection, tenant: str, limits: Limits) -> None:
    await connection.execute(
        "INSERT INTO limits (tenant, usd_per_day, usd_per_user_per_day, requests_per_minute, active_runs)"
        " VALUES ($1, $2, $3, $4, $5) ON CONFLICT (tenant) DO UPDATE"
        " SET usd_per_day = $2, usd_per_user_per_day = $3, requests_per_minute = $4, active_runs = $5",
        *(tenant, limits.usd_per_day, limits.usd_per_user_per_day, limits.requests_per_minute, limits.active_runs),
    )


async def active_runs(connection: Connection, tenant: str) -> int:
    """Count the tenant's running root runs.

    Call it after `lock`: as a statement of its own, it sees the runs of those who held the lock before.
    """
    select = "SELECT count(*) FROM runs WHERE tenant = $1 AND status = 'running' AND ancestors = '{}'"
    return int(await connection.fetchval(select, tenant))


async def _select(connection: Connection, clause: str, tenant: str) -> Limits:
    record = await connection.fetchrow(f"SELECT * FROM limits WHERE {clause}", tenant)
    if record is None:
        return Limits()
    return Limits(**{name: record[name] for name in Limits.model_fields})
