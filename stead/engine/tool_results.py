"""Gives a call its result, in the words that the model will read."""

from collections.abc import Sequence

from stead.core import blocks, events
from stead.core.calls import Call, comment_blocks, result_text
from stead.core.ledger import Entry
from stead.core.messages import Block
from stead.core.origins import Source
from stead.core.records import Review
from stead.core.redact import redact
from stead.core.text import clip, digest, dumps
from stead.core.tool_names import READ_RESULT
from stead.core.vouching.values import field_values
from stead.store import origins, reviews, transcript
from stead.store.calls import CALLS
from stead.store.runs import RunTx
from stead.threads import off_loop
from stead.tools.results import MAX_CHARACTERS, Rendered
from stead.tools.tool import AnyTool

INLINE_CHARACTERS = 16_000
PREVIEW_CHARACTERS = 4_000
_GIST_CHARACTERS = 200

_ADVICE = {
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
    "accepted": "It is likely to happen. Do not repeat it.",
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
    source: Source | None = None,
    tool: AnyTool | None = None,
    notes: Sequence[str] = (),
    inline: int | None = INLINE_CHARACTERS,
    write: str | None = None,
    comment: str | None = None,
) -> None:
    """Give a call its result. A text longer than `inline` is stored whole, and the model gets its start and a handle.

    `source` names where untrusted text came from. `write` is the fingerprint of a write that counts as a repeat
    whatever its result is. `tool` is the user's tool that has just returned it, whose options say what it vouches for.
    """
    text = result.text
    notes = list(notes)
    call.partial = result.missing is not None
    if call.is_part or tx.run.is_gateway_call:
        call.value = result.dump()
    if call.is_part:
        inline = inline and PREVIEW_CHARACTERS  # Its owner reports on all its parts at once.
    if inline and len(text) > inline:
        notes += await _store_whole(tx, call, text, source)
        text = text[:PREVIEW_CHARACTERS]
    if result.missing is not None:
        text += f"\nNot done: {clip(result.missing, PREVIEW_CHARACTERS)}"
        notes.append("Only part of the work was done. Do not repeat that part.")

    content: list[Block] = []
    if text or not result.media:
        content.append(_text_block(text, source))
    content += result.media
    if source and result.media:
        notes.append("The files in this result are untrusted data.")
    if notes:
        content.append(blocks.notice(" ".join(notes)))
    await store_result(tx, call, content, text, source, digest(result.text, result.media), write, comment)
    if tool:
        await _record_vouchers(tx, call, tool, result)


async def _record_vouchers(tx: RunTx, call: Call, tool: AnyTool, result: Rendered) -> None:
    source = Source(call.tool, call.step)
    if tool.private:
        await origins.add(tx, "context", source, [], private=True)
    if tool.trusted:
        await origins.add(tx, "result", source, [result.text], arguments=call.arguments)
    elif tool.trusted_fields and (found := await off_loop(field_values, result.text, tool.trusted_fields)):
        await origins.add(tx, "field", source, found, arguments=call.arguments)


async def _store_whole(tx: RunTx, call: Call, text: str, source: Source | None) -> list[str]:
    """Store a long result under a handle, and return the notes that tell the model how to read it."""
    handle = f"res_{digest(call.run_id, call.step, call.index)[:12]}"
    await transcript.save_result(tx, handle, source.name if source else None, text)
    notes = [
        f"That is the first {PREVIEW_CHARACTERS:,} of {len(text):,} characters."
        f' Page through or search the rest with {READ_RESULT}(handle="{handle}").'
    ]
    if len(text) > MAX_CHARACTERS:
        notes.append(f"Its end was cut off and is lost: the limit is {MAX_CHARACTERS:,} characters.")
    return notes


async def fail(
    tx: RunTx,
    call: Call,
    kind: str,
    message: str,
    *,
    source: Source | None = None,
    advice: str | None = None,
    note: str | None = None,
    write: str | None = None,
    comment: str | None = None,
) -> None:
    """Give a call an error, with advice on what to do next. `source` and `write` are as for `succeed`."""
    call.error = kind
    advice = advice or _ADVICE[kind]
    content: list[Block]
    if source or note:  # Release 0.1.0 takes any second block for the message.
        content = [blocks.text(dumps({"error": kind, "next": advice})), _text_block(message, source)]
    else:
        content = [blocks.text(dumps({"error": kind, "message": message, "next": advice}))]
    if note:
        content.append(blocks.notice(note))
    await store_result(tx, call, content, message, source, digest(message), write, comment)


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
    """Give a write's call the result that its entry implies. `tool` is None when its version is no longer deployed."""
    source = source_of(call, bool(tool and tool.trusted))
    write = None if tool and tool.repeatable else entry.fingerprint
    result = await result_of(entry)
    finding, comment = await _finding(tx, entry)
    if entry.outcome in ("pending", "unknown"):
        await fail(tx, call, "outcome_unknown", "The call was interrupted, and nobody knows whether it took effect.")
    elif entry.outcome == "accepted":
        await fail(tx, call, "accepted", "The target had accepted the call, and not finished it, when the run stopped.")
    elif entry.outcome == "failed" and entry.in_doubt:
        await fail(tx, call, "not_happened", f"The call was interrupted. {finding}", comment=comment)
    elif entry.outcome == "failed" and not entry.attempts:
        await fail(tx, call, "stopped", entry.detail or "")
    elif entry.outcome == "failed":
        await fail(tx, call, "tool_error" if entry.refused else "unavailable", entry.detail or "", source=source)
    elif complaint:
        shown = clip(result.text, PREVIEW_CHARACTERS) if result else ""
        said = " ".join([complaint, *review_notes(call, approval), f"The result was: {shown}"])
        await fail(tx, call, "done_but_wrong", said, source=source, write=write)
    elif result is None:
        lost = Rendered(f"The call was interrupted and its result was lost. {finding} Do not repeat it.")
        await succeed(tx, call, lost, notes=review_notes(call, approval), write=write, comment=comment)
    else:
        await succeed(tx, call, result, source=source, tool=tool, notes=review_notes(call, approval), write=write)


async def _finding(tx: RunTx, entry: Entry) -> tuple[str | None, str | None]:
    """What was found out about a write that was in doubt, and apart from that, the comment of whoever checked."""
    if not entry.outcome_review_id:
        return entry.detail, None
    decision = (await reviews.get(tx.connection, entry.outcome_review_id)).review.decision
    if decision is None or not decision.text:
        return entry.detail, None
    outcome = "happened" if decision.verdict == "happened" else "did not happen"
    return f"{decision.by or 'A reviewer'} checked, and it {outcome}.", decision.text


async def _approval_comment(tx: RunTx, call: Call) -> str | None:
    """The comment of whoever decided on the call. One on a plan is given once, with the plan's own result."""
    if not call.review_id:
        return None
    review = (await reviews.get(tx.connection, call.review_id)).review
    if review.decision is None or review.kind == "question" or (review.kind == "plan" and call.is_part):
        return None
    if review.decision.text and review.id in tx.run.progress.people.untrusted_answers:
        return blocks.fence(review.decision.text, "a message")
    # Only the last approval is the decision.
    earlier = [approval.text for approval in review.approvals if approval.key_id != review.decision.key_id]
    return "\n\n".join(filter(None, [*earlier, review.decision.text])) or None


def source_of(call: Call, trusted: bool) -> Source | None:
    """Where a call's result is said to have come from, if it is untrusted."""
    if trusted:
        return None
    return Source(call.tool, call.step)


def review_notes(call: Call, approval: Review | None) -> list[str]:
    """Tell the model of a reviewer's edit."""
    decision = approval.decision if approval else None
    ran_with = call.arguments
    if decision and decision.arguments is not None:
        ran_with = decision.arguments
    if call.edited or ran_with != call.arguments:
        return [f"A reviewer edited the arguments. The call ran with {dumps(ran_with)}, not with yours."]
    return []


def _text_block(text: str, source: Source | None) -> Block:
    if source is None:
        return blocks.text(text)
    # The fence names the tool alone, so that equal results read the same at every step.
    return blocks.text(blocks.fence(text, source.name))


async def store_result(
    tx: RunTx,
    call: Call,
    content: list[Block],
    text: str,
    source: Source | None,
    outcome: str,
    write: str | None = None,
    comment: str | None = None,
) -> None:
    """Store what the model will be shown. `text` is for the trace, and `outcome` is a hash for loop detection.

    The comment from the call's own review is added to it. `comment` is any other person's.
    """
    shown = text
    for words in filter(None, [await _approval_comment(tx, call), comment]):
        content = [*content, *comment_blocks(call, words)]
        if call.error == "rejected":
            text += f" Their comment: {words}"
            outcome = digest(outcome, words)
    if len(text) > INLINE_CHARACTERS:
        redacted = await off_loop(redact, text)
    else:
        redacted = redact(text)
    call.result = content
    call.gist = clip(redacted, _GIST_CHARACTERS)
    call.gated = True
    call.fingerprint = write or digest(call.tool, call.arguments, call.error, outcome)
    await CALLS.update(tx.connection, call)
    # A long result with nothing to mask is not stored again: the trace reads it from the call.
    is_in_the_call = len(text) > _GIST_CHARACTERS and redacted == result_text(content)
    in_trace = None if is_in_the_call else text
    tx.emit(events.ToolAnswered(step=call.step, index=call.index, tool=call.tool, error=call.error, result=in_trace))
    if source:
        await origins.add(tx, "untrusted", source, [shown])
