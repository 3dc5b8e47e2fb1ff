"""What workers publish: their agents, and that they are alive."""

from collections.abc import Iterable

from stead.core.records import AgentCard
from stead.store.database import Connection


async def publish(connection: Connection, cards: Iterable[AgentCard]) -> None:
    await connection.executemany(
        "INSERT INTO agents VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET card = excluded.card",
        sorted((card.name, card.model_dump(mode="json")) for card in cards),
    )


async def agent(connection: Connection, name: str) -> AgentCard | None:
    card = await connection.fetchval("SELECT card FROM agents WHERE name = $1", name)
    return None if card is None else AgentCard.model_validate(card)


async def agents(connection: Connection) -> list[AgentCard]:
    records = await connection.fetch("SELECT card FROM agents ORDER BY name")
    return [AgentCard.model_validate(record["card"]) for record in records]


async def renew_lease(connection: Connection, worker: str, seconds: float) -> None:
    await connection.execute(
        "INSERT INTO workers VALUES ($1, clock_timestamp() + make_interval(secs => $2))"
        " ON CONFLICT (id) DO UPDATE SET lease_until = excluded.lease_until",
        worker,
        seconds,
        timeout=seconds,
    )


async def give_up_lease(connection: Connection, worker: str) -> None:
    await connection.execute("DELETE FROM workers WHERE id = $1 OR lease_until < now() - interval '1 day'", worker)


async def holds_lease(connection: Connection, worker: str) -> bool | None:
    """None for a worker that has left for good."""
    held: bool | None = await connection.fetchval(
        "SELECT lease_until > clock_timestamp() FROM workers WHERE id = $1", worker
    )
    return held
