"""Daily caps, and the reservations that make them hold when runs race."""

import zlib
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal

from stead.core.budget import Usage
from stead.store.database import Connection
from stead.store.limits import HAS_A_DAILY_CAP
from stead.store.runs import RunRow


@dataclass(frozen=True)
class DayLeft:
    unspent: Decimal
    unreserved: Decimal
    cap: str


async def day_left(connection: Connection, tenant: str, user: str | None, now: datetime) -> DayLeft | None:
    """What the tightest daily cap leaves. The tenant's other runs cannot reserve until this transaction ends."""
    limits = await connection.fetchrow(
        f"SELECT usd_per_day, usd_per_user_per_day FROM limits WHERE tenant = $1 AND {HAS_A_DAILY_CAP} FOR UPDATE",
        tenant,
    )
    if limits is None:
        return None
    found = []
    for name in ("usd_per_day", "usd_per_user_per_day"):
        if limits[name] is not None and (spender := _spender(name, user)) is not None:
            # One statement, so that a reservation being settled is seen exactly once.
            ((spent, reserved),) = await connection.fetch(
                'SELECT (SELECT coalesce(sum(usd), 0) FROM spend WHERE tenant = $1 AND day = $2 AND "user" = $3),'
                " (SELECT coalesce(sum(usd), 0) FROM reservations"
                "  WHERE tenant = $1 AND day = $2 AND ($3 = '' OR \"user\" = $3))",
                *(tenant, day_of(now), spender),
            )
            found.append(DayLeft(limits[name] - spent, limits[name] - spent - reserved, name))
    if not found:
        return None
    tightest = min(found, key=lambda left: left.unspent)
    return DayLeft(tightest.unspent, min(left.unreserved for left in found), tightest.cap)


async def has_ended_a_run(connection: Connection, cap: str, tenant: str, user: str | None, now: datetime) -> bool:
    """Whether this daily cap has ended a run today."""
    return bool(
        await connection.fetchval(
            'SELECT EXISTS (SELECT FROM turned_away WHERE tenant = $1 AND day = $2 AND "user" = $3)',
            *(tenant, day_of(now), _spender(cap, user)),
        )
    )


async def note_ended_run(connection: Connection, cap: str, run: RunRow, now: datetime) -> None:
    insert = "INSERT INTO turned_away VALUES ($1, $2, $3) ON CONFLICT DO NOTHING"
    await connection.execute(insert, run.tenant, day_of(now), _spender(cap, run.user))


async def add_reservation(connection: Connection, run: RunRow, reservation: str, day: date, worst: Usage) -> None:
    await connection.write(
        "INSERT INTO reservations VALUES ($1, $2, $3, $4, $5, $6, $7)",
        *(run.id, run.tenant, run.user, day, worst.usd, worst.model_dump(mode="json"), reservation),
    )


async def reserved(connection: Connection, run_id: str) -> Usage:
    return Usage.model_validate(await connection.fetchval("SELECT usage FROM reservations WHERE run_id = $1", run_id))


async def delete_reservation(connection: Connection, run_id: str) -> None:
    await connection.write("DELETE FROM reservations WHERE run_id = $1", run_id)


async def charge(connection: Connection, run: RunRow, day: date | None, usd: Decimal) -> None:
    """Add to the day's spend of the run's tenant, and of its user."""
    spenders = ["", run.user] if run.user else [""]
    slot = zlib.crc32(run.id.encode()) % 16
    await connection.write(
        "INSERT INTO spend SELECT $1, $2, unnest($3::text[]), $4, $5"
        ' ON CONFLICT (tenant, day, "user", slot) DO UPDATE SET usd = spend.usd + excluded.usd',
        *(run.tenant, day, spenders, slot, usd),
    )


def _spender(cap: str, user: str | None) -> str | None:
    """Return the `user` that a cap's spend is stored under, which is empty for the tenant's own cap."""
    return "" if cap == "usd_per_day" else user


def day_of(now: datetime) -> date:
    return now.astimezone(UTC).date()
