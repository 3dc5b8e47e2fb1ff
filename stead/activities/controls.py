"""The tools that Stead itself offers the model. They touch only the run's own record."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from stead.activities import answers
from stead.agent import Agent
from stead.core.records import Ending, Review
from stead.store import reviews, transcript
from stead.store.calls import Call
from stead.store.runs import RunTx
from stead.tools.results import Rendered

PAGE_CHARACTERS = 12_000
_MATCHES = 20


@dataclass(frozen=True)
class Control:
    name: str
    description: str
    properties: dict[str, Any]
    perform: Callable[[RunTx, Call, Review | None], Awaitable[None]]
    read: bool = False
    ends: bool = False
    """A run may always end, so these calls are not counted against its budget."""

    @property
    def schema(self) -> dict[str, Any]:
        required = list(self.properties)[:1]
        return {"type": "object", "properties": self.properties, "required": required, "additionalProperties": False}

    @property
    def definition(self) -> dict[str, Any]:
        return {"name": self.name, "description": self.description, "input_schema": self.schema}


def offered(agent: Agent) -> dict[str, Control]:
    has_tools = bool(agent.tools)
    wanted = (agent.ask_user, agent.escalate, bool(agent.scope), has_tools, has_tools)
    every = (ASK_USER, _ESCALATE, _DECLINE, _UPDATE_NOTES, _READ_RESULT)
    return {control.name: control for control, on in zip(every, wanted, strict=True) if on}


async def _ask_user(tx: RunTx, call: Call, review: Review | None) -> None:
    assert review and review.decision
    source = "a message" if review.id in tx.run.progress.untrusted_answers else None
    await answers.succeed(tx, call, Rendered(review.decision.text or ""), source=source, whole=True)


async def _escalate(tx: RunTx, call: Call, review: Review | None) -> None:
    tx.run.progress.account = call.arguments["summary"]
    await answers.succeed(tx, call, Rendered("Handed over to a person."))
    await reviews.stop_run(tx, Ending(reason="blocked", detail="The agent asked for a person to take over."))


async def _decline(tx: RunTx, call: Call, review: Review | None) -> None:
    tx.run.output = call.arguments["reason"]
    await answers.succeed(tx, call, Rendered("Declined."))
    tx.emit("message", role="assistant", text=tx.run.output)
    await reviews.stop_run(tx, Ending(reason="declined", detail="The goal is outside the agent's scope."))


async def _update_notes(tx: RunTx, call: Call, review: Review | None) -> None:
    tx.run.notes = call.arguments["text"]
    await answers.succeed(tx, call, Rendered("Saved."))


async def _read_result(tx: RunTx, call: Call, review: Review | None) -> None:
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
    await answers.succeed(tx, call, Rendered(page), source=source, notes=[note], whole=True)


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


def _text(limit: int) -> dict[str, Any]:
    return {"type": "string", "minLength": 1, "maxLength": limit}


ASK_USER = Control(
    "ask_user",
    "Pause until the user answers one question. Name the one thing that is missing.",
    {"question": _text(4000)},
    _ask_user,
)
_ESCALATE = Control(
    "escalate",
    "End the run and hand it to a person. Say what you tried, what failed, and which decision is needed.",
    {"summary": _text(8000)},
    _escalate,
    ends=True,
)
_DECLINE = Control(
    "decline",
    "End the run because the goal is outside your scope. The user is shown the reason.",
    {"reason": _text(4000)},
    _decline,
    ends=True,
)
_UPDATE_NOTES = Control(
    "update_notes",
    "Replace your notes for a long task: the plan, what was tried, what is open. They outlast summaries.",
    {"text": _text(8000)},
    _update_notes,
)
_READ_RESULT = Control(
    "read_result",
    "Read a long result by its handle: the page at a character offset, or the places that contain `query`.",
    {"handle": _text(100), "offset": {"type": "integer", "minimum": 0}, "query": _text(200)},
    _read_result,
    read=True,
)
