"""Proposing a fact for long-term memory, and searching it."""

from typing import ClassVar

from stead.agent import Agent
from stead.core import events, tool_names
from stead.core.calls import Call
from stead.engine import tool_results
from stead.engine.memory import recall
from stead.engine.runtime_tool import RuntimeTool, Use, text_schema
from stead.engine.services import Services
from stead.memory import wording
from stead.memory.search import MAX_QUERY
from stead.store import consolidations
from stead.store.memories import MAX_KEY, MemoryEntry
from stead.store.runs import RunRow
from stead.tools.results import Rendered

MAX_PROPOSALS = 50


class _MemoryTool(RuntimeTool):
    def __init__(self, services: Services) -> None:
        self._services = services

    def belongs_to(self, agent: Agent) -> bool:
        return bool(agent.memory)


class Remember(_MemoryTool):
    """The call's own record is the proposal. Consolidation reads it after the run."""

    name = tool_names.REMEMBER
    description = (
        "Propose one lasting fact for later runs, as a sentence that stands alone, close to the words of the user or"
        " the tool that gave it. Give a `key`, such as shipping_address, for something that can change: a newer fact"
        " replaces an older one with the same key."
    )
    properties: ClassVar = {"fact": text_schema(1000), "key": text_schema(MAX_KEY)}

    async def perform(self, use: Use) -> None:
        tx = use.tx
        call = use.call
        if recall.memory_of(self._services, tx.run) is None:
            await tool_results.fail(tx, call, "unavailable", "Memory is kept for each user, and this run has none.")
        elif not call.arguments["fact"].strip():
            await tool_results.fail(tx, call, "invalid_arguments", "fact: it must not be blank")
        elif await consolidations.proposals(tx.connection, tx.run.id) >= MAX_PROPOSALS:
            await tool_results.fail(tx, call, "unavailable", f"A run may propose at most {MAX_PROPOSALS} facts.")
        else:
            await tool_results.succeed(tx, call, Rendered("Proposed. It is considered when the run has ended."))


class Recall(_MemoryTool):
    name = tool_names.RECALL
    description = (
        "Search long-term memory for facts, procedures and earlier runs: by meaning, or by a fact's exact key."
    )
    properties: ClassVar = {"query": text_schema(MAX_QUERY)}
    is_read = True
    prepares = True

    async def prepare(self, run: RunRow, call: Call) -> list[MemoryEntry]:
        return await recall.on_request(self._services, run, call.arguments["query"])

    async def perform(self, use: Use) -> None:
        found: list[MemoryEntry] = use.prepared
        if not found:
            await tool_results.succeed(use.tx, use.call, Rendered("Nothing relevant is remembered."))
            return
        use.tx.emit(events.Recalled(step=use.call.step, memories=[entry.id for entry in found]))
        shown = Rendered(wording.lines(found, use.tx.now))
        await tool_results.succeed(
            use.tx, use.call, shown, source=wording.taint(found), notes=[wording.CAUTION], inline=None
        )
