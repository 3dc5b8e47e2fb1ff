"""What workers publish: their agents, and that they are alive."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from stead.core.records import AgentCard
from stead.store.database import Connection

_SERVED = "served_agents JOIN workers ON workers.id = worker AND lease_until > clock_timestamp()"
# The queue that was published last, unless nobody serves the agent there and somebody does on another.
_CARDS = f"""SELECT card, seen_at > now() - interval '15 s' AS served, coalesce((
    SELECT served_agents.queue FROM {_SERVED} WHERE agent = name
    ORDER BY served_agents.queue = agents.queue DESC, worker DESC LIMIT 1), queue) AS queue FROM agents"""
# Such a worker is starting or draining, or is of the first release, and may be serving any queue.
_SILENT_WORKER = """EXISTS (SELECT FROM workers WHERE lease_until > clock_timestamp()
    AND NOT EXISTS (SELECT FROM served_agents WHERE worker = workers.id))"""


async def publish(connection: Connection, cards: Iterable[AgentCard]) -> None:
    await connection.executemany(
        "INSERT INTO agents VALUES ($1, $2, $3, now())"
        " ON CONFLICT (name) DO UPDATE SET card = $2, queue = $3, seen_at = now()",
        sorted((card.name, card.model_dump(mode="json"), card.queue) for card in cards),
    )


async def heartbeat_agents(connection: Connection, queue: str, names: list[str]) -> set[str]:
    """Say that these agents are served, and return those whose published cards still hold.

    A card does not hold once its queue has no worker for the agent. An agent is forgotten when its queue's workers
    have gone on without it for a minute, or after a month unserved.
    """
    records = await connection.fetch(
        f"""UPDATE agents SET seen_at = now() WHERE name = ANY($1) RETURNING name, queue = $2 OR EXISTS (
            SELECT FROM {_SERVED} WHERE agent = name AND served_agents.queue = agents.queue) AS holds""",
        *(names, queue),
    )
    published = {record["name"] for record in records if record["holds"]}
    await connection.execute(
        "DELETE FROM agents"
        " WHERE seen_at < now() - CASE queue WHEN $1 THEN interval '1 min' ELSE interval '30 days' END",
        queue,
    )
    return published


async def announce(connection: Connection, worker: str, queue: str, agents: Sequence[str]) -> None:
    """Record what a worker serves. Safe to repeat."""
    await connection.execute(
        """WITH seen AS (INSERT INTO queues (name) VALUES ($2) ON CONFLICT (name) DO UPDATE SET served_at = now())
        INSERT INTO served_agents SELECT id, unnest($3::text[]), $2 FROM workers WHERE id = $1
        ON CONFLICT DO NOTHING""",
        *(worker, queue, agents),
    )


async def withdraw(connection: Connection, worker: str) -> None:
    await connection.execute("DELETE FROM served_agents WHERE worker = $1", worker)


async def unserved(connection: Connection, wanted: Collection[tuple[str, str]]) -> set[tuple[str, str]]:
    """Those of these pairs of a queue and an agent that no worker can be serving."""
    records = await connection.fetch(
        f"""SELECT * FROM unnest($1::text[], $2::text[]) AS wanted (queue, agent) WHERE NOT {_SILENT_WORKER}
        AND NOT EXISTS (
            SELECT FROM {_SERVED} WHERE served_agents.agent = wanted.agent AND served_agents.queue = wanted.queue)""",
        [queue for queue, _ in wanted],
        [agent for _, agent in wanted],
    )
    return {(queue, agent) for queue, agent in records}


async def dead_queues(connection: Connection, seconds: float) -> list[str]:
    """The queues that hold live runs or undos, and have had no worker for this long."""
    with_work = "SELECT queue FROM runs WHERE ended_at IS NULL UNION SELECT queue FROM runs WHERE undoing"
    records = await connection.fetch(
        f"""WITH with_work AS ({with_work}),
        noticed AS (INSERT INTO queues (name) SELECT queue FROM with_work ORDER BY 1 ON CONFLICT DO NOTHING)
        SELECT name FROM queues JOIN with_work ON queue = name
        WHERE served_at <= now() - make_interval(secs => $1) AND NOT {_SILENT_WORKER}
        AND NOT EXISTS (SELECT FROM {_SERVED} WHERE served_agents.queue = name)""",
        seconds,
    )
    return [name for (name,) in records]


async def agent(connection: Connection, name: str) -> AgentCard | None:
    return next(map(_load, await connection.fetch(f"{_CARDS} WHERE name = $1", name)), None)


async def agents(connection: Connection) -> list[AgentCard]:
    return [_load(record) for record in await connection.fetch(f"{_CARDS} ORDER BY name")]


def _load(record: Any) -> AgentCard:
    card = {**record["card"], "served": record["served"], "queue": record["queue"]}
    return AgentCard.model_validate(card, extra="ignore")


async def give_up_lease(connection: Connection, worker: str) -> None:
    await connection.execute("DELETE FROM workers WHERE id = $1 OR lease_until < now() - interval '1 day'", worker)


async def holds_lease(connection: Connection, worker: str) -> bool | None:
    """Whether a worker's lease is still valid. None for a worker that has left for good."""
    held: bool | None = await connection.fetchval(
        "SELECT lease_until > clock_timestamp() FROM workers WHERE id = $1", worker
    )
    return held


async def others_serve(connection: Connection, worker: str) -> bool:
    """Whether another worker polls this one's queue."""
    own_queue = "SELECT queue FROM served_agents WHERE worker = $1 LIMIT 1"
    select = f"SELECT EXISTS (SELECT FROM {_SERVED} WHERE worker != $1 AND queue = ({own_queue}))"
    return bool(await connection.fetchval(select, worker))


async def is_served(connection: Connection, agent: str) -> bool:
    """Whether a worker serves this agent, on any queue."""
    return bool(await connection.fetchval(f"SELECT EXISTS (SELECT FROM {_SERVED} WHERE agent = $1)", agent))


async def served_lately(connection: Connection, run_id: str, seconds: float) -> str | None:
    """A run's agent, if a worker that serves it on the run's queue has held its lease within this many seconds."""
    agent: str | None = await connection.fetchval(
        """SELECT agent FROM runs JOIN served_agents USING (agent, queue)
        JOIN workers ON workers.id = served_agents.worker
        WHERE runs.id = $1 AND lease_until > clock_timestamp() - make_interval(secs => $2) LIMIT 1""",
        *(run_id, seconds),
    )
    return agent
