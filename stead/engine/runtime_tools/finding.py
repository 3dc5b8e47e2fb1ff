"""Loading tools on demand, for an agent with too many to show at once."""

import math
import re
from collections.abc import Sequence
from typing import ClassVar

from stead.agent import Agent
from stead.core import blocks, tool_names
from stead.core.calls import Call
from stead.core.messages import Block, ToolDefinition
from stead.core.text import clip
from stead.engine import tool_results
from stead.engine.runtime_tool import Offer, RuntimeTool, Use, text_schema
from stead.engine.services import Services
from stead.store.runs import RunRow
from stead.threads import off_loop
from stead.tools.results import Rendered

_FOUND = 5


class FindTools(RuntimeTool):
    name = tool_names.FIND_TOOLS
    properties: ClassVar = {"query": text_schema(400)}
    is_read = True
    prepares = True

    def __init__(self, services: Services) -> None:
        self._services = services

    def belongs_to(self, agent: Agent) -> bool:
        return True  # Whether a run has it depends on its frozen prompt alone.

    def definition(self, offer: Offer) -> ToolDefinition | None:
        if not offer.deferred:
            return None
        names = clip(", ".join(offer.tools), 4000)
        description = (
            f"Load tools by name or by keywords. Call it before you use any of these {len(offer.tools)}: {names}"
        )
        return self.described_for(offer.agent, description)

    async def prepare(self, run: RunRow, call: Call) -> list[str]:
        async with self._services.db.connection() as connection:
            prompt = await self._services.prompt(connection, run)
        deferred = [definition for definition in prompt.tools if definition.get("defer_loading")]
        return await off_loop(rank, call.arguments["query"], deferred)

    async def perform(self, use: Use) -> None:
        references: list[Block] = [blocks.tool_reference(name) for name in use.prepared]
        result = Rendered("", media=references) if references else Rendered("No tool matches.")
        await tool_results.succeed(use.tx, use.call, result)


def rank(query: str, definitions: Sequence[ToolDefinition]) -> list[str]:
    """The names of the tools that match best. Rare words count most, and a word in the name counts double."""
    known = {each["name"]: (_words(each["name"]), _words(each["description"])) for each in definitions}
    named_exactly = set(re.split(r"[\s,]+", query))
    scores = {name: 1000.0 * (name in named_exactly) for name in known}
    for word in _words(query):
        hits = {name: 2 * (word in named) + (word in told) for name, (named, told) in known.items()}
        rarity = math.log(1 + len(known) / (1 + sum(map(bool, hits.values()))))
        scores = {name: score + hits[name] * rarity for name, score in scores.items()}
    return sorted((name for name in scores if scores[name]), key=lambda name: -scores[name])[:_FOUND]


def _words(phrase: str) -> set[str]:
    return {word.lower().removesuffix("s") for word in re.findall(r"[A-Z]?[^\W_A-Z]+|[A-Z]+(?![a-z])", phrase)}
