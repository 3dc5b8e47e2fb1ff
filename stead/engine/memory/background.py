"""What a worker does between runs when one of its agents has memory."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

from stead import background
from stead.core.errors import RetryLater, SteadError
from stead.core.text import digest
from stead.engine.memory.consolidation import start_due
from stead.engine.memory.recall import embed
from stead.engine.services import Services
from stead.memory import keeping
from stead.memory.embedding import Embedder
from stead.memory.options import Memory
from stead.store import memory_index
from stead.store.database import DatabaseAway
from stead.store.memories import MemoryEntry
from stead.temporal import TemporalAway

log = logging.getLogger(__name__)

_PAUSE = 0.2
_BATCH = 16
_SECONDS_TO_LOAD = 900


@asynccontextmanager
async def tended(services: Services, queue: str) -> AsyncIterator[None]:
    """Run memory's background jobs. Raises `SteadError` at once if the database or an embedder cannot serve it."""
    embedders: dict[str, tuple[Embedder, list[str]]] = {}
    for agent in (deployed.agent for deployed in services.agents.values()):
        if isinstance(memory := agent.memory, Memory):
            await memory_index.ensure(services.db)
            (probe,) = await embed(services, services.lease.worker, memory.embedder, ["Ready?"], _SECONDS_TO_LOAD)
            audience = agent.name if memory.scope == "agent" else ""
            await memory_index.register(services.db, probe.embedder, audience)
            embedders.setdefault(probe.embedder, (memory.embedder, []))[1].append(audience)
    chores = [partial(_embed_backlog, services, name, *serves) for name, serves in embedders.items()]
    if embedders:
        chores.append(partial(start_due, services, queue))
    async with background.running(*map(_repeat, chores)):
        yield


async def _repeat(chore: Callable[[], Awaitable[int]]) -> None:
    while True:
        try:
            pause = 0 if await chore() else _PAUSE
        except (DatabaseAway, TemporalAway, RetryLater):
            pause = 1
        except Exception:
            log.exception("Memory's background work failed, and is tried again")
            pause = 10
        await asyncio.sleep(pause)


async def _embed_backlog(services: Services, name: str, embedder: Embedder, audiences: list[str]) -> int:
    async with services.db.connection() as connection:
        waiting = await memory_index.take_backlog(connection, name, audiences, _BATCH)
    if waiting:
        await _embed(services, embedder, waiting)
    return len(waiting)


async def _embed(services: Services, embedder: Embedder, waiting: list[tuple[MemoryEntry, bool]]) -> None:
    try:
        batch = digest(sorted(entry.id for entry, _ in waiting))
        vectors = await embed(services, batch, embedder, [entry.searchable for entry, _ in waiting])
    except SteadError as error:
        if len(waiting) == 1:
            log.warning("The memory %s has no vector yet. %s", waiting[0][0].id, error)
            return
        for one in waiting:  # One text that the embedder refuses must not hold up the rest.
            await _embed(services, embedder, [one])
        return
    for (entry, fresh), vector in zip(waiting, vectors, strict=True):
        async with services.db.transaction() as connection:
            await keeping.embedded(connection, entry, vector, fresh=fresh)
