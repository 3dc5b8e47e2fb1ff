"""The triggers that workers declare, and the inbound webhooks that are in force."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from stead.core.triggers import InboundCard, TriggerCards
from stead.store.database import Connection

_LIVE = "declared_triggers JOIN workers ON workers.id = worker AND lease_until > clock_timestamp()"


@dataclass(frozen=True)
class Declaration:
    queue: str
    cards: TriggerCards


async def declare(
    connection: Connection, worker: str, started_at: datetime, agent: str, declaration: Declaration
) -> None:
    """Record an agent's triggers as one worker's code has them. Safe to repeat."""
    await connection.execute(
        "INSERT INTO declared_triggers SELECT id, $2, $3, $4, $5 FROM workers WHERE id = $1 ON CONFLICT DO NOTHING",
        *(worker, agent, declaration.queue, started_at, declaration.cards.model_dump(mode="json")),
    )


async def withdraw(connection: Connection, worker: str) -> None:
    await connection.execute("DELETE FROM declared_triggers WHERE worker = $1", worker)


async def declaring_workers(connection: Connection, agents: Sequence[str]) -> dict[str, list[str]]:
    """The live workers that have declared each of these agents."""
    select = f"SELECT agent, array_agg(worker ORDER BY worker) workers FROM {_LIVE} WHERE agent = ANY($1) GROUP BY 1"
    return {record["agent"]: record["workers"] for record in await connection.fetch(select, agents)}


async def lock_declarations(connection: Connection, agent: str) -> list[Declaration]:
    """The live workers' declarations, newest worker first. Others wait to read them until the transaction ends."""
    await connection.execute("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", f"triggers of {agent}")
    select = f"SELECT queue, triggers FROM {_LIVE} WHERE agent = $1 ORDER BY started_at DESC, worker"
    records = await connection.fetch(select, agent)
    return [Declaration(queue, TriggerCards.model_validate(cards)) for queue, cards in records]


async def replace_inbounds(connection: Connection, agent: str, cards: Sequence[InboundCard]) -> None:
    names = [card.name for card in cards]
    await connection.execute("DELETE FROM inbounds WHERE agent = $1 AND name != ALL($2)", agent, names)
    for card in cards:
        await connection.execute(
            "INSERT INTO inbounds VALUES ($1, $2, $3, $4, $5)"
            " ON CONFLICT (agent, name) DO UPDATE SET tenant = $3, verify = $4, secret = $5",
            *(agent, card.name, card.tenant, card.verify, card.secret),
        )


async def inbound(connection: Connection, agent: str, name: str) -> InboundCard | None:
    record = await connection.fetchrow("SELECT * FROM inbounds WHERE agent = $1 AND name = $2", agent, name)
    if record is None:
        return None
    return InboundCard.model_validate(dict(record))


async def remove_orphans(connection: Connection, queue: str) -> None:
    """Remove the triggers of forgotten agents, and the schedules of those that this queue's workers have dropped.

    A webhook stays for as long as its agent's card does, since a delivery that is refused may never come again.
    """
    await connection.execute(
        f"""WITH webhooks AS (DELETE FROM inbounds WHERE agent NOT IN (SELECT name FROM agents))
        UPDATE schedules SET removed = true, checked_at = NULL
        WHERE NOT removed AND (queue = $1 OR agent NOT IN (SELECT name FROM agents))
        AND NOT EXISTS (SELECT FROM {_LIVE} WHERE agent = schedules.agent)""",
        queue,
    )
