"""The calls that expect a callback, the callbacks that came early, and the secret of callback URLs."""

import secrets
from collections.abc import Sequence
from datetime import datetime

from stead.core.callbacks import Answer, Expected, address, id_of_write
from stead.core.ledger import Entry
from stead.core.text import digest
from stead.store.database import Connection
from stead.store.table import Table

EXPECTED = Table("callbacks", Expected)

_LOCK = 0x43616C6C


async def lock_addresses(connection: Connection, addresses: Sequence[str]) -> None:
    """Make a callback and the call that begins to expect it take turns. Never take a run's lock after this."""
    for each in sorted(set(addresses)):
        await connection.execute("SELECT pg_advisory_xact_lock($1, hashtext($2))", _LOCK, each)


async def get(connection: Connection, callback_id: str) -> Expected | None:
    """Read a row, and lock it if this is a transaction."""
    found = await EXPECTED.select(connection, "WHERE id = $1 FOR UPDATE", callback_id, to_change=True)
    return next(iter(found), None)


async def at_address(connection: Connection, address: str) -> list[Expected]:
    """Lock every call that has had this address. Oldest first."""
    clause = "WHERE address = $1 OR own_address = $1 ORDER BY seq FOR UPDATE"
    return await EXPECTED.select(connection, clause, address, to_change=True)


async def answer_since(connection: Connection, address: str, since: datetime) -> Answer | None:
    """The callback that another call with this address has been given since then."""
    stored = await connection.fetchval(
        "SELECT answer FROM callbacks WHERE address = $1 AND answered_at >= $2 AND answer IS NOT NULL"
        " ORDER BY answered_at LIMIT 1",
        *(address, since),
    )
    return None if stored is None else Answer.model_validate(stored)


async def keep_early(connection: Connection, address: str, answer: Answer) -> Answer:
    """Store a callback that no call expects yet, unless one is stored already. Returns the one that holds."""
    insert = "INSERT INTO early_callbacks (address, answer) VALUES ($1, $2) ON CONFLICT DO NOTHING"
    await connection.execute(insert, address, answer.model_dump(mode="json"))
    select = "SELECT answer FROM early_callbacks WHERE address = $1"
    return Answer.model_validate(await connection.fetchval(select, address))


async def take_early(connection: Connection, addresses: Sequence[str]) -> Answer | None:
    """Remove the callbacks that wait at these addresses, and return the first that came."""
    stored = await connection.fetchval(
        "WITH taken AS (DELETE FROM early_callbacks WHERE address = ANY($1) RETURNING *)"
        " SELECT answer FROM taken ORDER BY received_at LIMIT 1",
        addresses,
    )
    return None if stored is None else Answer.model_validate(stored)


async def close_reads(connection: Connection, callback_ids: Sequence[str]) -> None:
    update = "UPDATE callbacks SET state = 'closed' WHERE id = ANY($1) AND effect_id IS NULL AND state = 'listening'"
    await connection.execute(update, callback_ids)


async def prune_early(connection: Connection) -> None:
    await connection.execute("DELETE FROM early_callbacks WHERE received_at < now() - interval '7 days'")


async def unapplied(connection: Connection, limit: int) -> dict[str, str]:
    """The id and the run of each call whose callback was stored by a process that died before it reached the run."""
    select = "SELECT run_id, id FROM callbacks WHERE state = 'answered' ORDER BY seq LIMIT $1"
    return {callback_id: run_id for run_id, callback_id in await connection.fetch(select, limit)}


async def untended(connection: Connection, agents: Sequence[str], limit: int) -> dict[str, str]:
    """The id and the run of each call that is due a poll or its timeout, and that no workflow's timer has seen to.

    A poll needs one of `agents`. A live run's own timer is given a minute.
    """
    records = await connection.fetch(
        """SELECT run_id, callbacks.id FROM callbacks JOIN runs ON runs.id = run_id
        WHERE state = 'listening' AND least(poll_at, until) <= now() AND (
            until <= now() - interval '1 min'
            OR ended_at IS NOT NULL AND (agent = ANY($1) OR poll IS NULL))
        ORDER BY least(poll_at, until) LIMIT $2""",
        *(agents, limit),
    )
    return {callback_id: run_id for run_id, callback_id in records}


async def outlived(connection: Connection, entries: Sequence[Entry]) -> set[str]:
    """The ids of those of these writes that were still accepted when their run stopped."""
    records = await connection.fetch(
        "SELECT effect_id FROM callbacks LEFT JOIN waits USING (id) JOIN runs ON runs.id = callbacks.run_id"
        " WHERE callbacks.id = ANY($1)"
        " AND (waits.status = 'withdrawn' OR waits.id IS NULL AND coalesce(answered_at >= ended_at, true))",
        [id_of_write(entry.id) for entry in entries],
    )
    return {effect_id for (effect_id,) in records}


async def erase(connection: Connection, run_ids: Sequence[str]) -> None:
    """Delete what callbacks have said to these runs. An accepted write still listens, for its outcome alone."""
    await connection.execute(
        "UPDATE callbacks SET fingerprint = NULL, poll = NULL, poll_at = NULL, continuation = NULL,"
        " answer = CASE WHEN state = 'answered' THEN answer END WHERE run_id = ANY($1)",
        run_ids,
    )
    calls = await connection.fetch(
        "SELECT tenant, runs.id, calls.step, index, idempotency_key FROM runs JOIN calls ON calls.run_id = runs.id"
        " LEFT JOIN effects ON effects.id = effect_id WHERE runs.id = ANY($1) AND EXISTS (SELECT FROM early_callbacks)",
        run_ids,
    )
    addresses = [address(tenant, key or digest(run_id, step, index)) for tenant, run_id, step, index, key in calls]
    await connection.execute("DELETE FROM early_callbacks WHERE address = ANY($1)", addresses)


async def url_secret(connection: Connection) -> str:
    """The secret that signs callback URLs. It is made the first time that it is asked for."""
    select = "SELECT secret FROM callback_secret"
    if secret := await connection.fetchval(select):
        return str(secret)
    insert = "INSERT INTO callback_secret (secret) VALUES ($1) ON CONFLICT DO NOTHING"
    await connection.execute(insert, secrets.token_hex(32))
    return str(await connection.fetchval(select))
