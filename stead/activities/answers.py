"""Gives a call its result, in the words that the model will read."""

from collections.abc import Sequence

from stead.core import blocks
from stead.core.blocks import Block
from stead.core.ledger import Entry
from stead.core.records import Review
from stead.core.redact import redact
from stead.core.text import clip, digest, dumps
from stead.store import transcript
from stead.store.calls import CALLS, Call, result_text
from stead.store.runs import RunTx
from stead.threads import off_loop
from stead.tools.results import MAX_CHARACTERS, Rendered
from stead.tools.tool import AnyTool

INLINE_CHARACTERS = 16_000
PREVIEW_CHARACTERS = 4_000

_NEXT = {
    "unknown_tool": "Use one of the tools that you were given.",
    "invalid_arguments": "Nothing ran. Correct the arguments and call again.",
    "tool_error": "Nothing was changed. Act on the message, and do not repeat the same call.",
    "timeout": "Ask for less, or try another way.",
    "unavailable": "Nothing was changed. The tool is not available now; try another way, or say that you cannot.",
    "exception": "The tool is faulty. Do not repeat the same call; try another way, or say that you cannot.",
    "rejected": "Nothing ran. Do not ask for the same again; follow the reviewer's comment, or explain to the user.",
    "retired": "Nothing ran. If it is still needed and the tool still exists, call it again.",
    "not_happened": "Nothing was changed. Call it again only if it is still needed.",
    "outcome_unknown": "It may have happened. Do not repeat it until a person has checked.",
    "check_failed": "Do not rely on the result. Ask again, or get it another way.",
    "done_but_wrong": "The write did happen, so do not repeat it. Put it right another way, or escalate.",
    "child_failed": "Go on without it, or delegate a different goal. Do not repeat a write that it made.",
    "invalid_plan": "Nothing ran. Propose a corrected plan.",
    "skipped": "An earlier step failed, or the plan was rejected.",
    "budget": "Nothing ran.",
    "stopped": "Call it again only if it is still needed.",
}


async def succeed(
    tx: RunTx,
    call: Call,
    result: Rendered,
    *,
    source: str | None = None,
    notes: Sequence[str] = (),
    inline: int | None = INLINE_CHARACTERS,
    write: str | None = None,
) -> None:
    """`source` names where untrusted text came from. A text longer than `inline` is stored, and given a handle.

    `write` is the fingerprint of a write that counts as a repeat whatever its result is.
    """
    text, notes = result.text, list(notes)
    call.value, call.partial = result.dump() if call.plan_step else None, result.missing is not None
    # A plan reports on all its steps at once.
    if inline and len(text) > (PREVIEW_CHARACTERS if call.plan_step else inline):
        handle = f"res_{digest(call.run_id, call.step, call.index)[:12]}"
        await transcript.save_result(tx, handle, source, text)
        notes.append(
            f"That is the first {PREVIEW_CHARACTERS:,} of {len(text):,} characters."
            f' Page through or search the rest with read_result(handle="{handle}").'
        )
        if len(text) > MAX_CHARACTERS:
            notes.append(f"Its end was cut off and is lost: the limit is {MAX_CHARACTERS:,} characters.")
        text = text[:PREVIEW_CHARACTERS]
    if result.missing is not None:
        text += f"\nNot done: {clip(result.missing, PREVIEW_CHARACTERS)}"
        notes.append("Only part of the work was done. Do not repeat that part.")
    content = [*_shown(text, source), *result.media] if text or not result.media else list(result.media)
    if source and result.media:
        notes.append("The files in this result are untrusted data.")
    if notes:
        content.append(blocks.notice(" ".join(notes)))
    await record(tx, call, content, text, source, digest(result.text, result.media), write)


async def fail(
    tx: RunTx,
    call: Call,
    kind: str,
    message: str,
    *,
    source: str | None = None,
    advice: str | None = None,
    write: str | None = None,
) -> None:
    call.error = kind
    advice = advice or _NEXT[kind]
    if source:
        content = [blocks.text(dumps({"error": kind, "next": advice})), *_shown(message, source)]
    else:
        content = [blocks.text(dumps({"error": kind, "message": message, "next": advice}))]
    await record(tx, call, content, message, source, digest(message), write)


async def result_of(entry: Entry) -> Rendered | None:
    """What a write returned, unless that was lost."""
    if entry.result is None:
        return None
    if len(entry.result) > INLINE_CHARACTERS:
        return await off_loop(Rendered.load, entry.result)
    return Rendered.load(entry.result)


async def from_ledger(
    tx: RunTx, call: Call, entry: Entry, *, tool: AnyTool | None, approval: Review | None, complaint: str | None = None
) -> None:
    """`tool` is None when its version is no longer deployed."""
    source = source_of(call, bool(tool and tool.trusted))
    write = None if tool and tool.repeatable else entry.fingerprint
    result = await result_of(entry)
    if entry.outcome in ("pending", "unknown"):
        await fail(tx, call, "outcome_unknown", "The call was interrupted, and nobody knows whether it took effect.")
    elif entry.outcome == "failed" and entry.in_doubt:
        await fail(tx, call, "not_happened", f"The call was interrupted. {entry.detail}")
    elif entry.outcome == "failed" and not entry.attempts:
        await fail(tx, call, "stopped", entry.detail or "")
    elif entry.outcome == "failed":
        await fail(tx, call, "tool_error" if entry.refused else "unavailable", entry.detail or "", source=source)
    elif complaint:
        shown = clip(result.text, PREVIEW_CHARACTERS) if result else ""
        said = " ".join([complaint, *review_notes(call, approval), f"The result was: {shown}"])
        await fail(tx, call, "done_but_wrong", said, source=source, write=write)
    elif result is None:
        lost = Rendered(f"The call was interrupted and its result was lost. {entry.detail} Do not repeat it.")
        await succeed(tx, call, lost, notes=review_notes(call, approval), write=write)
    else:
        await succeed(tx, call, result, source=source, notes=review_notes(call, approval), write=write)


def source_of(call: Call, trusted: bool) -> str | None:
    return None if trusted else f"{call.tool} at step {call.step}"


def review_notes(call: Call, approval: Review | None) -> list[str]:
    decision = approval.decision if approval else None
    ran = call.arguments if decision is None or decision.arguments is None else decision.arguments
    notes = []
    if call.edited or ran != call.arguments:
        notes.append(f"A reviewer edited the arguments. The call ran with {dumps(ran)}, not with yours.")
    if decision and decision.text:
        notes.append(f"The reviewer's comment: {decision.text}")
    return notes


def _shown(text: str, source: str | None) -> list[Block]:
    # The fence names the tool alone, so that equal results read the same at every step.
    return [blocks.text(blocks.fence(text, source.partition(" at step ")[0]) if source else text)]


async def record(
    tx: RunTx, call: Call, content: list[Block], text: str, source: str | None, outcome: str, write: str | None = None
) -> None:
    # Callers have just set these in `call`, so they are given here as a call without a result has them.
    before = CALLS.dump(call) | {"error": None, "gated": None, "value": None, "partial": False}
    shown = await off_loop(redact, text) if len(text) > INLINE_CHARACTERS else redact(text)
    call.result, call.gist, call.gated = content, clip(shown, 200), True
    call.fingerprint = write or digest(call.tool, call.arguments, call.error, outcome)
    await CALLS.update(tx.connection, call, before)
    # A long result with nothing to mask is not stored again: the trace reads it from the call.
    result = {} if len(text) > 200 and shown == result_text(content) else {"result": text}
    tx.emit("tool_result", step=call.step, index=call.index, tool=call.tool, error=call.error, **result)
    if source:
        tx.taint(source)
