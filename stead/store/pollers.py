"""Which workers poll a queue, and the turns that they take at rescuing a lost one's activities and at sweeping."""

from collections.abc import Collection

from stead.store.database import Connection

_RESCUES = 7
"""At doubling intervals, these outlast a poll's 60 s. A frozen worker's open polls swallow tasks for that long."""
_HOLDS_LEASE = "EXISTS (SELECT FROM workers WHERE id = {} AND lease_until > clock_timestamp())"


async def renew(connection: Connection, worker: str, queue: str, seconds: float) -> None:
    """Renew a worker's lease, and note its queue and its connection."""
    await connection.execute(
        """WITH lease AS (
            INSERT INTO workers VALUES ($1, clock_timestamp() + make_interval(secs => $3))
            ON CONFLICT (id) DO UPDATE SET lease_until = excluded.lease_until RETURNING id)
        INSERT INTO pollers SELECT id, $2, pg_backend_pid(), clock_timestamp() FROM lease
        ON CONFLICT (worker) DO UPDATE
        SET backend = excluded.backend, renewed_at = excluded.renewed_at, rescues = 0, next_rescue = '-infinity'""",
        *(worker, queue, seconds),
        timeout=seconds,
    )


async def leave(connection: Connection, worker: str) -> None:
    """Leave a drained worker one rescue, for a task that came as it closed its polls. Forget those lost long ago."""
    await connection.execute("UPDATE pollers SET rescues = $2 WHERE worker = $1", worker, _RESCUES - 1)
    await connection.execute("DELETE FROM pollers WHERE renewed_at < now() - interval '1 day'")


async def due_in(connection: Connection, queue: str, silence: float) -> dict[str, float]:
    """For each of the queue's workers, the seconds until it may need a rescue: once it has been silent that long."""
    due = "greatest(renewed_at + make_interval(secs => $2), next_rescue)"
    select = f"SELECT worker, extract(epoch FROM {due} - now())::float FROM pollers WHERE queue = $1"
    return dict(await connection.fetch(select, queue, silence))


async def end_lease_if_disconnected(connection: Connection, worker: str, seconds: float) -> None:
    """End a lease early if its connection has closed, as a killed process's does, and it has been silent this long."""
    await connection.execute(
        """UPDATE workers SET lease_until = clock_timestamp() FROM pollers
        WHERE id = $1 AND worker = id AND renewed_at < now() - make_interval(secs => $2)
        AND lease_until > clock_timestamp() AND NOT EXISTS (SELECT FROM pg_stat_activity WHERE pid = backend)""",
        *(worker, seconds),
    )


async def claim_rescue(connection: Connection, worker: str) -> bool:
    """Take the next turn at rescuing a worker's activities, if it has lost its lease and nobody else has taken it."""
    rescues = await connection.fetchval(
        f"""UPDATE pollers SET rescues = rescues + 1, next_rescue = now() + make_interval(secs => 2 ^ rescues)
        WHERE worker = $1 AND next_rescue <= now() AND NOT {_HOLDS_LEASE.format("$1")} RETURNING rescues""",
        worker,
    )
    await connection.execute("DELETE FROM pollers WHERE worker = $1 AND rescues >= $2", worker, _RESCUES)
    return rescues is not None


async def runs_at_work(connection: Connection, queue: str, lost: Collection[str]) -> list[str]:
    """The runs that may have an activity on a lost worker, the likeliest first."""
    records = await connection.fetch(
        """SELECT id FROM (
            SELECT id, seq, status, EXISTS (
                SELECT FROM calls WHERE run_id = runs.id AND result IS NULL AND worker = ANY($2)
                UNION ALL SELECT FROM effects WHERE run_id = runs.id AND outcome = 'pending' AND worker = ANY($2)
                UNION ALL SELECT FROM reservations WHERE run_id = runs.id
            ) AS is_likely FROM runs WHERE queue = $1 AND ended_at IS NULL
        ) live WHERE is_likely OR status = 'running' ORDER BY is_likely DESC, seq""",
        *(queue, list(lost)),
    )
    return [run_id for (run_id,) in records]


async def all_known(connection: Connection) -> bool:
    """Whether every live worker is in `pollers`. One of the first release is not."""
    recent = "SELECT id FROM workers WHERE lease_until > now() - interval '1 min'"
    return not await connection.fetchval(f"SELECT EXISTS ({recent} EXCEPT SELECT worker FROM pollers)")


async def claim_sweep(connection: Connection, queue: str, worker: str, pause: float) -> bool:
    """Take the turn to sweep, if the last sweep ended `pause` seconds ago and no live worker is at one."""
    return bool(
        await connection.fetchval(
            f"""INSERT INTO sweeps VALUES ($1, $2) ON CONFLICT (queue) DO UPDATE SET sweeper = $2
            WHERE sweeps.swept_at <= now() - make_interval(secs => $3)
            AND (sweeps.sweeper = $2 OR NOT {_HOLDS_LEASE.format("sweeps.sweeper")}) RETURNING true""",
            *(queue, worker, pause),
        )
    )


async def finish_sweep(connection: Connection, queue: str, worker: str) -> None:
    await connection.execute(
        "UPDATE sweeps SET sweeper = NULL, swept_at = now() WHERE queue = $1 AND sweeper = $2", queue, worker
    )
