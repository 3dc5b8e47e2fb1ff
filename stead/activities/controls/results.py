"""Keeping notes, and reading a result that was too long for the prompt."""

import re

from stead.activities import answers
from stead.activities.controls import control
from stead.activities.controls.control import Control, Use
from stead.store import transcript
from stead.tools.results import Rendered

PAGE_CHARACTERS = 12_000
_MATCHES = 20


async def _update_notes(use: Use) -> None:
    tx, call = use.tx, use.call
    tx.run.notes = call.arguments["text"]
    await answers.succeed(tx, call, Rendered("Saved."))


async def _read_result(use: Use) -> None:
    tx, call = use.tx, use.call
    stored = await transcript.load_result(tx.connection, tx.run, call.arguments["handle"])
    if stored is None:
        await answers.fail(tx, call, "invalid_arguments", "handle: no result has that handle")
        return
    source, text = stored
    offset = int(call.arguments.get("offset", 0))
    if query := call.arguments.get("query"):
        page, note = _search(text, query, offset)
    else:
        page = text[offset : offset + PAGE_CHARACTERS]
        end = min(offset + PAGE_CHARACTERS, len(text))
        note = f"Characters {min(offset, end)} to {end} of {len(text)}."
        note += f" Go on with offset={end}." if end < len(text) else " That is the end."
    await answers.succeed(tx, call, Rendered(page), source=source, notes=[note], inline=None)


def _search(text: str, query: str, offset: int) -> tuple[str, str]:
    lines: list[str] = []
    pattern = re.compile(re.escape(query), re.IGNORECASE)
    while found := pattern.search(text, min(offset, len(text))):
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
    read=True,
)
