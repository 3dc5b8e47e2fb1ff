"""Keeping notes, and reading a result that was too long for the prompt."""

import re
from dataclasses import dataclass
from typing import ClassVar

from stead.agent import Agent
from stead.core import tool_names
from stead.core.calls import Call
from stead.core.messages import ToolDefinition
from stead.core.origins import Source
from stead.engine import tool_results
from stead.engine.runtime_tool import Offer, RuntimeTool, Use, text_schema
from stead.engine.services import Services
from stead.store import transcript
from stead.store.runs import RunRow
from stead.threads import off_loop
from stead.tools.results import Rendered

PAGE_CHARACTERS = 12_000
_MATCHES = 20
_STRETCH = 50_000


class UpdateNotes(RuntimeTool):
    name = tool_names.UPDATE_NOTES
    description = "Replace your notes for a long task: the plan, what was tried, what is open. They outlast summaries."
    properties: ClassVar = {"text": text_schema(8000)}

    def belongs_to(self, agent: Agent) -> bool:
        return bool(agent.tools or agent.agents)

    async def perform(self, use: Use) -> None:
        use.tx.run.notes = use.call.arguments["text"]
        await tool_results.succeed(use.tx, use.call, Rendered("Saved."))


@dataclass(frozen=True)
class _Page:
    text: str
    note: str
    source: Source | None


class ReadResult(RuntimeTool):
    name = tool_names.READ_RESULT
    description = (
        "Read a long result by its handle: the page at a character offset, or the places that contain `query`."
    )
    properties: ClassVar = {
        "handle": text_schema(100),
        "offset": {"type": "integer", "minimum": 0},
        "query": text_schema(200),
    }
    is_read = True
    prepares = True

    def __init__(self, services: Services) -> None:
        self._services = services

    def belongs_to(self, agent: Agent) -> bool:
        return True

    def definition(self, offer: Offer) -> ToolDefinition | None:
        """An agent without tools gets it only once a file needs it: see `engine/handles.py`."""
        if offer.agent.tools or offer.agent.agents:
            return super().definition(offer)
        return None

    async def prepare(self, run: RunRow, call: Call) -> _Page | None:
        async with self._services.db.connection() as connection:
            stored = await transcript.load_result(connection, run, call.arguments["handle"])
        if stored is None:
            return None
        name, text = stored
        source = Source(name) if name else None
        offset = int(call.arguments.get("offset", 0))
        if query := call.arguments.get("query"):
            return _Page(*await off_loop(_search, text, query, offset), source)
        return _Page(*_page(text, offset), source)

    async def perform(self, use: Use) -> None:
        page: _Page | None = use.prepared
        if page is None:
            await tool_results.fail(use.tx, use.call, "invalid_arguments", "handle: no result has that handle")
            return
        await tool_results.succeed(
            use.tx, use.call, Rendered(page.text), source=page.source, notes=[page.note], inline=None
        )


def _page(text: str, offset: int) -> tuple[str, str]:
    """The page at an offset, and a note that says where it is."""
    end = min(offset + PAGE_CHARACTERS, len(text))
    onward = f"Go on with offset={end}." if end < len(text) else "That is the end."
    return text[offset:end], f"Characters {min(offset, end)} to {end} of {len(text)}. {onward}"


def _next_match(pattern: re.Pattern[str], length: int, text: str, offset: int) -> re.Match[str] | None:
    """Search a stretch at a time, since no other thread runs during one search."""
    for start in range(offset, len(text), _STRETCH):
        if found := pattern.search(text, start, start + _STRETCH + length):
            return found
    return None


def _search(text: str, query: str, offset: int) -> tuple[str, str]:
    lines: list[str] = []
    pattern = re.compile(re.escape(query), re.IGNORECASE)
    while found := _next_match(pattern, len(query), text, offset):
        if len(lines) == _MATCHES:
            return "\n".join(lines), f"There are more matches. Go on with offset={found.start()}."
        offset = found.end() + 200
        lines.append(f"at {found.start()}: {text[max(0, found.start() - 200) : offset]}")
        offset -= len(query) - 1
    return "\n".join(lines), "There are no more matches." if lines else "There is no match."
