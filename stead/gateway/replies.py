"""What a gateway's caller is told, from the record of its call. For a write, the ledger has the last word."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal

from stead.core.calls import Call, comments_on, error_message
from stead.core.errors import RESTORED
from stead.core.gateway import GET_RESULT
from stead.core.messages import Block
from stead.core.records import Effect, Review, RunFile
from stead.core.text import dumps, signature
from stead.store.runs import RunRow

_WAITS = {
    "call": "It waits for a person's approval, and Stead will run it as soon as they give it.",
    "plan": "It waits for a person's approval, and Stead will go on as soon as they give it.",
    "question": "It waits for a person's answer.",
    "sign_in": "It waits for its user to sign in to a tool's server, at a link that Stead's console shows.",
    "callback": "Its target has accepted it, and has not finished it.",
    "pause": "An operator has paused it, and Stead will go on when they lift the pause.",
}
_AT_WORK = "It has not finished yet."
_UNKNOWN = "Its outcome is unknown: it may have happened. A person has been asked to check."
_COLLECT = f"Do not make the call again, or do the same another way. Call {GET_RESULT} with this id."
_WRITES_LISTED = 20


@dataclass
class CallRecord:
    run: RunRow
    call: Call
    effects: list[Effect] = field(default_factory=list)
    review: Review | None = None
    """The one that the call was last sent to."""
    waits: list[str] = field(default_factory=list)
    """The kinds of its open reviews and of its other waits."""
    files: list[RunFile] = field(default_factory=list)

    def has(self, *outcomes: str) -> bool:
        return any(effect.outcome in outcomes for effect in self.effects)


@dataclass
class Reply:
    status: Literal["pending", "unknown", "done", "error"]
    text: str
    value: Any = None
    """The text as JSON, if it is that."""
    media: list[Block] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What Stead has to add to the tool's own words."""
    why: str = ""
    """For a call with no outcome yet: what it waits for."""


def reply_to(record: CallRecord, api_url: str) -> Reply:
    reply = _outcome(record)
    if record.run.erased_at:
        return reply
    notes = _what_reviewers_did(record)
    if reply.status in ("pending", "unknown"):
        return unfinished(record.run.id, reply.status, " ".join([reply.text, *notes]), reply.value)
    reply.notes += notes
    if record.call.child_id:
        reply.notes += _writes_of_the_agent(record)
    elif record.has("undone"):
        reply.notes.append("It has been undone since.")
    for file in record.files:
        reply.notes.append(f"With the API key, {file.name} is at {api_url}/v1/runs/{file.run_id}/files/{file.id}")
    return reply


def unfinished(
    run_id: str, status: Literal["pending", "unknown"] = "pending", why: str = _AT_WORK, more: Any = None
) -> Reply:
    value = {"status": status, "id": run_id, **(more or {}), "message": f"{why} {_COLLECT}"}
    return Reply(status, dumps(value), value, why=why)


def _outcome(record: CallRecord) -> Reply:
    run = record.run
    call = record.call
    if record.has("unknown") or (run.reason == "outcome_unknown" and RESTORED in (run.detail or "")):
        return Reply("unknown" if run.ended_at else "pending", _UNKNOWN, {"outcome": "unknown"})
    if run.ended_at is None:
        return Reply("pending", next((_WAITS[kind] for kind in record.waits if kind in _WAITS), _AT_WORK))
    if record.has("pending", "accepted"):
        return Reply("pending", _WAITS["callback"])

    succeeded = call.result is not None and call.error is None
    happened = call.effect_id is not None and record.has("done", "partial", "undone")
    if run.erased_at:
        if succeeded or happened:
            return Reply("done", "The call succeeded, and its result has been erased. Do not repeat it.")
        return Reply("error", f"The call ended as {run.reason}, and its record has been erased.")
    if succeeded and call.child_id:
        return _answer(run.output)
    if succeeded:
        return _result(call)
    if happened and call.error == "done_but_wrong":
        return Reply("done", f"The call did happen, so do not repeat it. A check objected: {error_message(call)}")
    if happened:
        return Reply("done", "The call did happen, and its result is not known. Do not repeat it.")
    return Reply("error", _why_not(record))


def _answer(output: Any) -> Reply:
    if isinstance(output, str):
        return Reply("done", output)
    return Reply("done", dumps(output), output)


def _result(call: Call) -> Reply:
    assert call.value
    stored = json.loads(call.value)
    reply = Reply("done", stored["text"], media=stored["media"])
    if stored["is_json"]:
        reply.value = json.loads(stored["text"])
    if stored["missing"] is not None:
        reply.notes.append(f"Only part of the work was done. Do not repeat that part. Not done: {stored['missing']}")
    return reply


def _why_not(record: CallRecord) -> str:
    call = record.call
    match call.error:
        case "rejected":
            return "A reviewer rejected this call, so nothing ran. Do not ask for the same again."
        case "outcome_unknown" | "accepted":
            return f"The call did not happen. {record.effects[-1].detail or ''}".strip()
        case "stopped" | None:
            return f"The call was not carried out. {record.run.detail or ''}".strip()
        case "invalid_arguments":
            return f"Nothing ran, because the arguments are not valid. {error_message(call)}"
        case "child_failed":
            return f"The agent did not reach the goal. {error_message(call)}"
    return error_message(call)


def _what_reviewers_did(record: CallRecord) -> list[str]:
    call = record.call
    decision = record.review.decision if record.review else None
    notes = []
    if decision and decision.arguments not in (None, call.arguments):
        notes.append(f"A reviewer edited the arguments. The call has {dumps(decision.arguments)} in place of yours.")
    elif call.edited:
        notes.append(f"A reviewer edited the arguments. The call has {dumps(call.arguments)} in place of yours.")
    return [*notes, *(f"The reviewer's comment: {comment}" for comment in comments_on(call))]


def _writes_of_the_agent(record: CallRecord) -> list[str]:
    made = [effect for effect in record.effects if effect.outcome != "failed"]
    if not made:
        return []
    lines = [f"{signature(effect.tool, effect.arguments)}: {effect.outcome}" for effect in made[-_WRITES_LISTED:]]
    if len(made) > _WRITES_LISTED:
        lines.insert(0, f"… {len(made) - _WRITES_LISTED} earlier ones")
    return ["\n".join(["By Stead's ledger, the agent made these writes. Do not repeat them.", *lines])]
