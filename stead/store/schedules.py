"""The schedules that are in force."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from stead.core.text import digest
from stead.core.triggers import ScheduleCard
from stead.store.database import Connection
from stead.store.table import Table, where
from stead.store.time_range import TimeRange


@dataclass
class ScheduleRow:
    agent: str
    name: str
    tenant: str
    cron: str
    timezone: str
    goal: str
    input: Any
    queue: str
    version: str
    changed_at: datetime
    removed: bool
    paused: bool
    fired_at: datetime | None
    """When its latest firing began, by Temporal's clock. That one stands for every time before."""
    last_run_id: str | None
    problem: str | None


_SCHEDULES = Table("schedules", ScheduleRow, key=("agent", "name"))


async def replace(connection: Connection, agent: str, queue: str, cards: Sequence[ScheduleCard]) -> None:
    """Make these an agent's schedules. Those that change are the next to be checked against Temporal."""
    await connection.execute(
        "UPDATE schedules SET removed = true, checked_at = NULL WHERE agent = $1 AND name != ALL($2) AND NOT removed",
        *(agent, [card.name for card in cards]),
    )
    for card in cards:
        await connection.execute(
            """INSERT INTO schedules AS old VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)
            ON CONFLICT (agent, name) DO UPDATE SET tenant = $3, cron = $4, timezone = $5, goal = $6, input = $7,
                queue = $8, version = $9, changed_at = now(), removed = false, checked_at = NULL, problem = NULL,
                last_run_id = CASE old.tenant WHEN $3 THEN old.last_run_id END
            WHERE old.version != $9 OR old.removed""",
            *(agent, card.name, card.tenant, card.cron, card.timezone, card.goal, card.input),
            *(queue, digest(card.model_dump(mode="json"), queue)),
        )


async def get(connection: Connection, agent: str, name: str) -> ScheduleRow | None:
    found = await _SCHEDULES.select(connection, "WHERE agent = $1 AND name = $2 AND NOT removed", agent, name)
    return next(iter(found), None)


async def search(connection: Connection, during: TimeRange, **filters: str | None) -> list[ScheduleRow]:
    condition, values = during.narrow("changed_at", *where(**filters))
    return await _SCHEDULES.select(connection, f"WHERE {condition} AND NOT removed ORDER BY agent, name", *values)


async def to_check(connection: Connection, agents: Sequence[str], every: timedelta, limit: int) -> list[ScheduleRow]:
    """Claim some schedules to check against Temporal: those that have changed, then those checked longest ago."""
    records = await connection.fetch(
        """UPDATE schedules SET checked_at = now() WHERE (agent, name) IN (
            SELECT agent, name FROM schedules
            WHERE (agent = ANY($1) OR removed) AND (checked_at IS NULL OR checked_at < now() - $2::interval)
            ORDER BY checked_at NULLS FIRST LIMIT $3 FOR NO KEY UPDATE SKIP LOCKED
        ) RETURNING *""",
        *(agents, every, limit),
    )
    return [_SCHEDULES.load(record) for record in records]


async def set_paused(connection: Connection, row: ScheduleRow, paused: bool) -> None:
    update = "UPDATE schedules SET paused = $3 WHERE agent = $1 AND name = $2"
    await connection.execute(update, row.agent, row.name, paused)


async def forget(connection: Connection, row: ScheduleRow) -> None:
    await connection.execute("DELETE FROM schedules WHERE agent = $1 AND name = $2 AND removed", row.agent, row.name)


async def note_run(connection: Connection, row: ScheduleRow, run_id: str) -> None:
    await connection.execute(
        "UPDATE schedules SET last_run_id = $3 WHERE agent = $1 AND name = $2 AND tenant = $4",
        *(row.agent, row.name, run_id, row.tenant),
    )


async def note_firing(connection: Connection, row: ScheduleRow, began: datetime | None, problem: str | None) -> None:
    """Record how a firing went. `began` is None for one that is to be tried again."""
    await connection.execute(
        "UPDATE schedules SET fired_at = greatest(fired_at, $3), problem = $4 WHERE agent = $1 AND name = $2",
        *(row.agent, row.name, began, problem),
    )
