"""What workers publish: their agents, and that they are alive."""

from collections.abc import Iterable
from typing import Any

from stead.core.records import AgentCard
from stead.store.database import Connection

_CARDS = "SELECT card, seen_at > now() - interval '15 s' AS served FROM agents"


async def publish(connection: Connection, cards: Iterable[AgentCard]) -> None:
    await connection.executemany(
        "INSERT INTO agents VALUES ($1, $2, $3, now())"
        " ON CONFLICT (name) DO UPDATE SET card = $2, queue = $3, seen_at = now()",
        sorted((card.name, card.model_dump(mode="json"), card.queue) for card in cards),
    )


async def vouch(connection: Connection, queue: str, names: list[str]) -> set[str]:
    """Say that these agents are served, and return those that are still published.

    An agent is forgotten when its queue's workers have gone on without it for a minute, or after a month unserved.
    """
    update = "UPDATE agents SET seen_at = now() WHERE name = ANY($1) RETURNING name"
    published = {record["name"] for record in await connection.fetch(update, names)}
    await connection.execute(
        "DELETE FROM agents"
        " WHERE seen_at < now() - CASE queue WHEN $1 THEN interval '1 min' ELSE interval '30 days' END",
        queue,
    )
    return published


async def stranded(connection: Connection, queue: str) -> dict[str, int]:
    """Other queues that hold live runs and have no worker, with how many."""
    records = await connection.fetch(
        "SELECT queue, count(*) FROM runs WHERE ended_at IS NULL AND queue != $1"
        " AND queue NOT IN (SELECT queue FROM agents WHERE seen_at > now() - interval '15 s') GROUP BY 1",
        queue,
    )
    return {record["queue"]: record["count"] for record in records}


async def agent(connection: Connection, name: str) -> AgentCard | None:
    return next(map(_load, await connection.fetch(f"{_CARDS} WHERE name = $1", name)), None)


async def agents(connection: Connection) -> list[AgentCard]:
    return [_load(record) for record in await connection.fetch(f"{_CARDS} ORDER BY name")]


def _load(record: Any) -> AgentCard:
    return AgentCard.model_validate({**record["card"], "served": record["served"]})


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
