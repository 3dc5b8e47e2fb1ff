"""Daily caps, and the reservations that make them hold when runs race."""

import zlib
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal

from stead.core.budget import Usage
from stead.store.database import Connection
from stead.store.runs import RunTx


@dataclass(frozen=True)
class DayLeft:
    unspent: Decimal
    unreserved: Decimal
    cap: str


async def day_left(connection: Connection, tenant: str, user: str | None, now: datetime) -> DayLeft | None:
    """What the tightest daily cap leaves. The tenant's other runs cannot reserve until this transaction ends."""
    limits = await connection.fetchrow(
        "SELECT usd_per_day, usd_per_user_per_day FROM limits"
        " WHERE tenant = $1 AND coalesce(usd_per_day, usd_per_user_per_day) IS NOT NULL FOR UPDATE",
        tenant,
    )
    if limits is None:
        return None
    found = []
    for name in ("usd_per_day", "usd_per_user_per_day"):
        if limits[name] is not None and (who := _holder(name, user)) is not None:
            # One statement, so that a reservation being settled is seen exactly once.
            ((spent, reserved),) = await connection.fetch(
                'SELECT (SELECT coalesce(sum(usd), 0) FROM spend WHERE tenant = $1 AND day = $2 AND "user" = $3),'
                " (SELECT coalesce(sum(usd), 0) FROM reservations"
                "  WHERE tenant = $1 AND day = $2 AND ($3 = '' OR \"user\" = $3))",
                *(tenant, _day(now), who),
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
            *(tenant, _day(now), _holder(cap, user)),
        )
    )


async def note_ended_run(tx: RunTx, cap: str) -> None:
    insert = "INSERT INTO turned_away VALUES ($1, $2, $3) ON CONFLICT DO NOTHING"
    await tx.connection.execute(insert, tx.run.tenant, _day(tx.now), _holder(cap, tx.run.user))


async def reserve(tx: RunTx, reservation: str, worst: Usage) -> None:
    tx.run.progress.reservation, tx.run.progress.reserved_on = reservation, _day(tx.now)
    await tx.connection.write(
        "INSERT INTO reservations VALUES ($1, $2, $3, $4, $5, $6, $7)",
        *(tx.run.id, tx.run.tenant, tx.run.user, _day(tx.now), worst.usd, worst.model_dump(mode="json"), reservation),
    )


async def settle(tx: RunTx, reservation: str | None = None, used: Usage | None = None) -> Usage | None:
    """Close a reservation, or whichever is open, and charge `used`, or all of it. None when it is not open."""
    held = tx.run.progress.reservation
    if held is None or reservation not in (None, held):
        return None
    tx.run.progress.reservation = None
    if used is None:
        worst = await tx.connection.fetchval("SELECT usage FROM reservations WHERE run_id = $1", tx.run.id)
        used = Usage.model_validate(worst)
        tx.emit("model_interrupted", charged=worst)
    await tx.connection.write("DELETE FROM reservations WHERE run_id = $1", tx.run.id)
    tx.run.usage += used
    if used.usd:
        await tx.connection.write(
            "INSERT INTO spend SELECT $1, $2, unnest($3::text[]), $4, $5"
            ' ON CONFLICT (tenant, day, "user", slot) DO UPDATE SET usd = spend.usd + excluded.usd',
            *(tx.run.tenant, tx.run.progress.reserved_on, ["", tx.run.user] if tx.run.user else [""]),
            *(zlib.crc32(tx.run.id.encode()) % 16, used.usd),
        )
    return used


def _holder(cap: str, user: str | None) -> str | None:
    return "" if cap == "usd_per_day" else user


def _day(now: datetime) -> date:
    return now.astimezone(UTC).date()
