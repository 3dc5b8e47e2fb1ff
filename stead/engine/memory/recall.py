"""Finds the memories that bear on a run, and shows them to its model."""

import logging

from stead.core import blocks, events
from stead.core.errors import SteadError
from stead.core.messages import Block
from stead.engine import user_code
from stead.engine.services import Services
from stead.memory import wording
from stead.memory.embedding import Embedder, unit_vectors
from stead.memory.options import Memory
from stead.memory.search import MAX_QUERY, search
from stead.store import memories, origins, transcript
from stead.store.memories import MemoryEntry
from stead.store.memory_index import Vector
from stead.store.runs import RunRow, RunTx

log = logging.getLogger(__name__)

_ON_REQUEST = 10


def memory_of(services: Services, run: RunRow) -> Memory | None:
    """The agent's options for memory. None for a run that has no scope to recall from or remember in."""
    memory = services.deployed(run).agent.memory
    if isinstance(memory, Memory) and (memory.scope == "agent" or run.user):
        return memory
    return None


async def embed(
    services: Services, owner: str, embedder: Embedder, texts: list[str], seconds: float = 30
) -> list[Vector]:
    """Embed texts. An embedder that kills its worker is counted against `owner`: a run, or some other work."""
    name = f"the embedder {embedder.name}"
    attempt = await user_code.run(services, owner, name, unit_vectors, embedder, texts, timeout=seconds)
    if attempt.kind != "returned":
        why = f"no answer in {seconds:g} s" if attempt.kind == "timeout" else attempt.message
        raise SteadError(f"The embedder {embedder.name} failed: {why}")
    # With the length in the name, vectors that cannot be compared never meet.
    return [Vector(f"{embedder.name}/{len(values)}", values) for values in attempt.value]


async def at_start(services: Services, run: RunRow) -> list[MemoryEntry]:
    memory = memory_of(services, run)
    if memory is None or not memory.top_k:
        return []
    return await _find(services, run, memory, run.goal, memory.top_k, memory.floor)


async def on_request(services: Services, run: RunRow, query: str) -> list[MemoryEntry]:
    memory = memory_of(services, run)
    if memory is None:
        return []
    return await _find(services, run, memory, query, max(_ON_REQUEST, 2 * memory.top_k), memory.floor * 2 / 3)


async def show(tx: RunTx, entries: list[MemoryEntry]) -> None:
    """Put memories after the goal in the run's first message, so that every run has the same system prompt."""
    if not entries:
        return
    clean = [entry for entry in entries if not entry.taint]
    tainted = [entry for entry in entries if entry.taint]
    content: list[Block] = [blocks.notice(f"{wording.CAUTION}\n{wording.lines(clean, tx.now)}".strip())]
    if source := wording.taint(tainted):
        content.append(blocks.text(blocks.fence(wording.lines(tainted, tx.now), "memory")))
        await origins.add(tx, "untrusted", source, [wording.lines(tainted, tx.now)])
    await transcript.post(tx, content)
    tx.emit(events.Recalled(memories=[entry.id for entry in entries]))


async def _find(
    services: Services, run: RunRow, memory: Memory, query: str, limit: int, floor: float
) -> list[MemoryEntry]:
    try:
        (vector,) = await embed(services, run.root_id, memory.embedder, [query[:MAX_QUERY]])
    except SteadError as error:
        log.warning("Run %s recalls by words alone. %s", run.id, error)
        vector = None
    owner = run.user if memory.scope == "user" else run.agent
    found: list[MemoryEntry] = []
    for episodes, most in ((False, limit), (True, (limit + 2) // 3)):
        shelf = memories.shelf(run.tenant, memory.scope, owner, episodes=episodes)
        found += await search(services.db, shelf, query, vector, most, floor)
    return sorted(found, key=lambda entry: -(entry.relevance or 0))[:limit]
