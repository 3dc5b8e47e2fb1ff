"""Keeping notes, and reading a result that was too long for the prompt."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from stead.activities import answers
from stead.activities.controls import control
from stead.activities.controls.control import Control, Use
from stead.store import transcript
from stead.store.calls import Call
from stead.store.runs import RunRow
from stead.threads import off_loop
from stead.tools.results import Rendered

if TYPE_CHECKING:
    from stead.activities.services import Services

PAGE_CHARACTERS = 12_000
_MATCHES = 20
_STRETCH = 50_000


async def _update_notes(use: Use) -> None:
    tx, call = use.tx, use.call
    tx.run.notes = call.arguments["text"]
    await answers.succeed(tx, call, Rendered("Saved."))


@dataclass(frozen=True)
class _Page:
    text: str
    note: str
    source: str | None


async def _look_up(services: "Services", run: RunRow, call: Call) -> _Page | None:
    async with services.db.connection() as connection:
        stored = await transcript.load_result(connection, run, call.arguments["handle"])
    if stored is None:
        return None
    source, text = stored
    offset = int(call.arguments.get("offset", 0))
    if query := call.arguments.get("query"):
        return _Page(*await off_loop(_search, text, query, offset), source)
    end = min(offset + PAGE_CHARACTERS, len(text))
    note = f"Characters {min(offset, end)} to {end} of {len(text)}."
    note += f" Go on with offset={end}." if end < len(text) else " That is the end."
    return _Page(text[offset:end], note, source)


async def _read_result(use: Use) -> None:
    page: _Page | None = use.prepared
    if page is None:
        await answers.fail(use.tx, use.call, "invalid_arguments", "handle: no result has that handle")
    else:
        await answers.succeed(use.tx, use.call, Rendered(page.text), source=page.source, notes=[page.note], inline=None)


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


UPDATE_NOTES = Control(
    "update_notes",
    "Replace your notes for a long task: the plan, what was tried, what is open. They outlast summaries.",
    {"text": control.text(8000)},
    _update_notes,
)
READ_RESULT = Control(
    "read_result",
    "Read a long result by its handle: the page at a character offset, or the places that contain `query`.",
    {"handle": control.text(100), "offset": {"type": "integer", "minimum": 0}, "query": control.text(200)},
    _read_result,
    _look_up,
    read=True,
)
