"""The pauses, and what orders one against the calls that are just beginning."""

from collections.abc import Collection, Sequence

from stead.core.incidents import Pause, PauseKind
from stead.core.policy import Caller
from stead.store.database import Connection
from stead.store.table import new_id
from stead.store.time_range import TimeRange

OVER_A_RUN = """ARRAY(
    SELECT ARRAY[pauses.id, kind, name] FROM pauses
    WHERE unpaused_at IS NULL AND (pauses.tenant IS NULL OR pauses.tenant = runs.tenant) AND (
        kind = 'tool' OR name = runs.agent
        OR EXISTS (SELECT FROM runs above WHERE above.id = ANY(runs.ancestors) AND above.agent = pauses.name))
    ORDER BY pauses.seq)"""
"""For a row of `runs`: the id, kind and name of each pause of a tool, of its agent, or of an agent above it."""

_SAME = "kind = $1 AND name = $2 AND tenant IS NOT DISTINCT FROM $3 AND unpaused_at IS NULL"


def holding(over_run: Sequence[Sequence[str]], tool: str | None) -> str | None:
    """The id of the pause that holds a call of this tool or, with None, the run's next step."""
    for pause_id, kind, name in over_run:
        if kind == "agent" or name == tool:
            return pause_id
    return None


async def over_run(connection: Connection, run_id: str) -> list[list[str]]:
    return list(await connection.fetchval(f"SELECT {OVER_A_RUN} FROM runs WHERE id = $1", run_id))


async def get(connection: Connection, pause_id: str) -> Pause:
    (record,) = await connection.fetch("SELECT * FROM pauses WHERE id = $1", pause_id)
    return Pause.model_validate(dict(record))


async def add(
    connection: Connection, kind: PauseKind, name: str, tenant: str | None, reason: str | None, by: Caller
) -> Pause:
    """Record a pause. If the same one is in force, return that as it is."""
    (record,) = await connection.fetch(
        """INSERT INTO pauses (id, kind, name, tenant, reason, paused_by, paused_by_key_id)
        VALUES ($1, $2, $3, $4, $5, $6, $7)
        ON CONFLICT (kind, name, coalesce(tenant, '')) WHERE unpaused_at IS NULL DO UPDATE SET name = excluded.name
        RETURNING *""",
        *(new_id("pause"), kind, name, tenant, reason, by.name, by.key_id),
    )
    return Pause.model_validate(dict(record))


async def lift(connection: Connection, kind: PauseKind, name: str, tenant: str | None, by: Caller) -> bool:
    """False if no such pause was in force."""
    update = f"UPDATE pauses SET unpaused_at = now(), unpaused_by = $4, unpaused_by_key_id = $5 WHERE {_SAME}"
    return await connection.execute(update, kind, name, tenant, by.name, by.key_id) == "UPDATE 1"


async def tenants_with(connection: Connection, kind: PauseKind, name: str) -> list[str | None]:
    """The tenants for which this is paused. None stands for all."""
    select = "SELECT tenant FROM pauses WHERE kind = $1 AND name = $2 AND unpaused_at IS NULL ORDER BY seq"
    return [tenant for (tenant,) in await connection.fetch(select, kind, name)]


async def is_in_use(connection: Connection, kind: PauseKind, name: str, tenant: str | None) -> bool:
    """Whether a run that is live, or has ended within the hour, is of this agent or has called this tool."""
    uses = "agent = $1"
    if kind == "tool":
        uses = "EXISTS (SELECT FROM calls WHERE run_id = runs.id AND tool = $1 AND error IS NULL)"
    select = f"""SELECT EXISTS (SELECT FROM runs WHERE (ended_at IS NULL OR ended_at > now() - interval '1 hour')
        AND ($2::text IS NULL OR tenant = $2) AND {uses})"""
    return bool(await connection.fetchval(select, name, tenant))


async def search(
    connection: Connection,
    before: int,
    limit: int,
    during: TimeRange,
    *,
    tenant: str | None,
    lifted_too: bool,
    among: Collection[tuple[str, str]] | None,
    all_its_own: bool,
) -> list[tuple[int, Pause]]:
    """List pauses, newest first. A tenant's include those for every tenant.

    `among` narrows them to these kinds with names. With `all_its_own`, it narrows only those for every tenant.
    """
    condition = """seq < $1 AND ($3::text IS NULL OR tenant IS NULL OR tenant = $3) AND ($4 OR unpaused_at IS NULL)
        AND ($5::text[] IS NULL OR kind || ' ' || name = ANY($5) OR $6 AND tenant IS NOT NULL)"""
    names = None if among is None else [" ".join(each) for each in among]
    condition, values = during.narrow("paused_at", condition, [before, limit, tenant, lifted_too, names, all_its_own])
    records = await connection.fetch(f"SELECT * FROM pauses WHERE {condition} ORDER BY seq DESC LIMIT $2", *values)
    return [(record["seq"], Pause.model_validate(dict(record))) for record in records]


def wait_id(pause_id: str, run_id: str) -> str:
    return f"{pause_id}_{run_id}"


async def outlived_waits(connection: Connection, limit: int) -> list[tuple[str, str]]:
    """The open waits whose pause has been lifted, oldest first: run and wait."""
    records = await connection.fetch(
        """SELECT run_id, id FROM waits WHERE kind = 'pause' AND status = 'open' AND NOT EXISTS (
            SELECT FROM pauses WHERE unpaused_at IS NULL AND starts_with(waits.id, pauses.id))
        ORDER BY seq LIMIT $1""",
        limit,
    )
    return [(run_id, wait) for run_id, wait in records]


async def transactions_on_runs(connection: Connection) -> set[str]:
    """The open transactions that hold a run's lock, or wait for one.

    Postgres takes a statement's table locks before its snapshot. So any other will read the pauses as they are now.
    """
    records = await connection.fetch(
        """SELECT virtualtransaction FROM pg_locks WHERE relation = 'runs'::regclass AND mode = 'RowShareLock'
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""
    )
    return {transaction for (transaction,) in records}


async def has_claims(connection: Connection, pause: Pause) -> bool:
    """Whether a worker has claimed a model call or an attempt that this pause covers, and not said how it went."""
    return bool(
        await connection.fetchval(
            f"""SELECT EXISTS (
                SELECT FROM runs WHERE (ended_at IS NULL OR undoing) AND $1 = ANY({OVER_A_RUN}) AND (
                    $2 AND EXISTS (SELECT FROM reservations WHERE run_id = runs.id)
                    OR EXISTS (SELECT FROM calls WHERE run_id = runs.id AND ($2 OR tool = $3)
                        AND worker IS NOT NULL AND result IS NULL)
                    OR EXISTS (SELECT FROM effects WHERE run_id = runs.id AND ($2 OR tool = $3)
                        AND worker IS NOT NULL AND outcome = 'pending')))""",
            *(pause.id, pause.kind == "agent", pause.name),
        )
    )
