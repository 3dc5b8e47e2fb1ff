"""Which runs are calls of a gateway, and what each caller has written lately."""

from collections.abc import Sequence
from typing import Any

from stead.core.gateway import DAY, REMEMBERED, STEP, EarlierCall
from stead.core.ledger import Entry
from stead.core.policy import Caller
from stead.core.records import Effect
from stead.core.text import digest
from stead.store.database import Connection
from stead.store.family import MEMBERS
from stead.store.runs import RunRow, RunTx

IS_ONE = "EXISTS (SELECT FROM gateway_calls WHERE run_id = runs.id)"
"""A condition on a row of `runs`."""

_STANDING = f"""
SELECT coalesce((SELECT result IS NOT NULL AND error IS NULL FROM calls WHERE run_id = id AND step = {STEP}), false),
    ARRAY(SELECT outcome FROM effects WHERE run_id = ANY(ARRAY{MEMBERS}) AND undoes IS NULL),
    CASE WHEN ended_at IS NOT NULL THEN clock_timestamp() - greatest(ended_at, (
        SELECT max(at) FROM events WHERE run_id = ANY(ARRAY{MEMBERS}) AND type = 'effect')) END
FROM runs WHERE id = ANY($1)"""
_OF_THE_DAY = "caller = $1 AND at >= $2 AND gateway_writes.run_id != $3"


async def lock(connection: Connection, name: str) -> None:
    """Make the transactions about one fingerprint, or one caller's writes, take turns. Lock no run after it."""
    await connection.execute("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", f"gateway {name}")


async def add(connection: Connection, run_id: str, fingerprint: str, *, remembered: bool) -> None:
    insert = "INSERT INTO gateway_calls (run_id, fingerprint, remembered) VALUES ($1, $2, $3)"
    await connection.write(insert, run_id, fingerprint, remembered)


async def latest(connection: Connection, fingerprints: Sequence[str]) -> EarlierCall | None:
    found = await connection.fetchrow(
        """SELECT run_id, remembered FROM unnest($1::text[]) AS wanted (sought), LATERAL (
            SELECT * FROM gateway_calls WHERE fingerprint = sought ORDER BY seq DESC LIMIT 1
        ) newest ORDER BY seq DESC LIMIT 1""",
        fingerprints,
    )
    if found is None:
        return None
    standing = await connection.fetchrow(_STANDING, [found["run_id"]])
    if standing is None:  # It has just been taken back.
        return None
    return EarlierCall(*found, *standing)


async def is_own(connection: Connection, run_id: str, gateway: str, caller: Caller, user: str | None) -> bool:
    """Whether this run is a call that the caller made at this gateway, for this user. An erased run has no user."""
    select = (
        f"SELECT {IS_ONE} FROM runs WHERE id = $1 AND agent = $2 AND tenant = $3 AND key_id = $4"
        ' AND ("user" IS NOT DISTINCT FROM $5 OR erased_at IS NOT NULL)'
    )
    return bool(await connection.fetchval(select, run_id, gateway, caller.tenant, caller.key_id, user))


def narrow(run_id: str, key_id: str | None, condition: str, values: list[Any]) -> tuple[str, list[Any]]:
    """With `key_id`, leave out the rows whose column `run_id` names a part of another principal's call."""
    if key_id is None:
        return condition, values
    return f"{condition} AND {_not_anothers(run_id, len(values) + 1)}", [*values, key_id]


def _not_anothers(run_id: str, place: int) -> str:
    return (
        "NOT EXISTS (SELECT FROM runs member JOIN gateway_calls"
        " ON gateway_calls.run_id = coalesce(member.ancestors[cardinality(member.ancestors)], member.id)"
        f" WHERE member.id = {run_id} AND member.key_id != ${place})"
    )


async def is_anothers(connection: Connection, run_id: str, key_id: str) -> bool:
    return not await connection.fetchval(f"SELECT {_not_anothers('$1', 2)}", run_id, key_id)


async def add_write(tx: RunTx, entry: Entry) -> None:
    run = tx.run
    values = (entry.id, run.root_id, run.gateway_caller, _of_user(run, entry.fingerprint), tx.now)
    await tx.connection.write("INSERT INTO gateway_writes VALUES ($1, $2, $3, $4, $5)", *values)


async def other_writes(connection: Connection, run: RunRow) -> tuple[Effect, ...]:
    """The writes of the caller's other calls, from a day before this run began. Oldest first."""
    columns = ", ".join(f"effects.{name}" for name in Effect.model_fields)
    select = f"SELECT {columns} FROM gateway_writes JOIN effects ON id = effect_id WHERE {_OF_THE_DAY} ORDER BY seq"
    records = await connection.fetch(select, run.gateway_caller, run.created_at - DAY, run.root_id)
    return tuple(Effect.model_construct(**record) for record in records)


async def with_twins(connection: Connection, run: RunRow, fingerprint: str) -> list[str]:
    """The caller's other calls in that time that made this write, for the same user."""
    select = f"SELECT run_id FROM gateway_writes WHERE {_OF_THE_DAY} AND fingerprint = $4"
    values = (run.gateway_caller, run.created_at - DAY, run.root_id, _of_user(run, fingerprint))
    return [run_id for (run_id,) in await connection.fetch(select, *values)]


def _of_user(run: RunRow, fingerprint: str) -> str:
    return digest(run.gateway_caller, run.user, fingerprint)


async def erase(connection: Connection, run_ids: Sequence[str], *, on_request: bool) -> None:
    """Retention may erase a run the moment that it ends, when its call may come again. It leaves that to `prune`."""
    await connection.execute("UPDATE gateway_writes SET fingerprint = NULL WHERE run_id = ANY($1)", run_ids)
    await connection.execute(
        "UPDATE gateway_calls SET erased_at = now(), fingerprint = CASE WHEN NOT $2 THEN fingerprint END"
        " WHERE run_id = ANY($1)",
        *(run_ids, on_request),
    )


async def prune(connection: Connection) -> None:
    await connection.execute("DELETE FROM gateway_writes WHERE at < now() - $1::interval", 2 * DAY)
    due = "fingerprint IS NOT NULL AND erased_at < now() - $1::interval"
    await connection.execute(f"UPDATE gateway_calls SET fingerprint = NULL WHERE {due}", REMEMBERED)
