"""Turns an ended run's proposals into entries, once."""

import asyncio
import logging
from datetime import timedelta

from stead.core.budget import to_seconds
from stead.core.errors import SteadError
from stead.core.records import Ending
from stead.engine.memory.recall import embed, memory_of
from stead.engine.services import Services
from stead.memory import drafts, keeping
from stead.memory.options import Memory
from stead.store import consolidations, memories, runs
from stead.store.calls import of_run
from stead.store.memories import MemoryEntry
from stead.store.memory_index import Vector
from stead.store.runs import RunRow, RunTx

log = logging.getLogger(__name__)


async def request(services: Services, tx: RunTx) -> None:
    """Queue a run for consolidation, in the transaction that ends it. If the agent is unknown here, queue it anyway."""
    if _teaches(tx.run) and (tx.run.agent not in services.agents or memory_of(services, tx.run)):
        await consolidations.request(tx)


async def start_due(services: Services, queue: str) -> int:
    async with services.db.connection() as connection:
        due = await consolidations.due(connection, queue, overdue=False)
    for run_id in due:
        await start(services, run_id)
    return len(due)


async def start(services: Services, run_id: str) -> bool:
    async with services.db.connection() as connection:
        # First, so that one which cannot be started does not hold up the rest. The janitor tries it again.
        await consolidations.mark_started(connection, run_id)
        run = await runs.get(connection, run_id)
    await services.temporal.start_consolidation(run)
    return True


async def give_up(services: Services, run_id: str, ending: Ending) -> int:
    log.warning("Run %s leaves no memories. %s", run_id, ending.detail)
    async with services.db.connection() as connection:
        await consolidations.claim(connection, run_id)
    return 0


async def consolidate(services: Services, run_id: str) -> int:
    """Turn an ended run into memory entries. Returns how many it wrote."""
    async with services.db.connection() as connection:
        run = await runs.get(connection, run_id)
        root = await runs.get(connection, run.root_id)
    memory = None
    if root.status != "abandoned" and root.reason != "declined":
        memory = memory_of(services, run)
    entries = await _draft(services, run, memory) if memory else []
    vectors: list[Vector | None] = [None] * len(entries)
    if memory and entries:
        texts = [entry.searchable for entry in entries]
        try:
            vectors = list(await embed(services, run.root_id, memory.embedder, texts, 120))
        except SteadError as error:
            log.warning("The entries of run %s are embedded later. %s", run.id, error)
    async with services.db.transaction() as connection:
        if not await consolidations.claim(connection, run_id):
            return 0
        await memories.lock(connection, *(entry.shelf for entry in entries))
        for entry, vector in zip(entries, vectors, strict=True):
            await keeping.keep(connection, entry, vector)
    return len(entries)


def _teaches(run: RunRow) -> bool:
    """A goal that was turned away must not reach a model later as an episode."""
    return run.status != "abandoned" and run.reason != "declined" and run.took_a_step


async def _draft(services: Services, run: RunRow, memory: Memory) -> list[MemoryEntry]:
    async with services.db.connection() as connection:
        calls = await of_run(connection, run.id)
        messages = await consolidations.events_of(connection, run.id, "message")
        asked = await consolidations.events_of(connection, run.id, "tool_call")
    lifetime = timedelta(seconds=to_seconds(memory.lifetime))
    # Matching words against a long run's results takes too long for the event loop.
    facts = await asyncio.to_thread(drafts.facts, run, calls, messages, asked, memory.scope, lifetime)
    return [*facts, drafts.episode(run, calls, memory.scope, lifetime)] if memory.episodes else facts
