"""Records how an attempt at a write went, however late it is known."""

import asyncio
from dataclasses import dataclass, replace
from typing import Any

from stead.core.budget import to_seconds
from stead.core.callbacks import Acceptance, Answer, Expected, fingerprint_of_result
from stead.core.ledger import Entry
from stead.engine import returned_files, user_code
from stead.engine.ledger.write import Write
from stead.engine.returned_files import Origin
from stead.runs import callbacks, outcomes
from stead.store.database import Database
from stead.store.effects import ENTRIES
from stead.store.runs import RunTx
from stead.threads import off_loop
from stead.tools.results import Pending, Rendered, Unfinished
from stead.tools.runner import Attempt

_SERIALIZED_INLINE = 100_000


@dataclass(frozen=True)
class Returned:
    """A write's result, ready to be stored."""

    stored: str
    missing: str | None


async def serialize(db: Database, origin: Origin, value: Any) -> Returned:
    """Make what a write returned ready to be stored, and store its files. Call it outside any transaction."""
    result = await returned_files.keep(db, await user_code.rendered(value), origin)
    if len(result.text) > _SERIALIZED_INLINE or result.media:
        return Returned(await off_loop(result.dump), result.missing)
    return Returned(result.dump(), result.missing)


async def as_answer(db: Database, expected: Expected, value: Any) -> Answer:
    """Make the answer of a pending call whose result a poll has found."""
    returned = await serialize(db, Origin(expected.run_id, expected.step, expected.tool, expected.id), value)
    fingerprint = await off_loop(lambda: fingerprint_of_result(Rendered.load(returned.stored).value))
    return Answer(result=returned.stored, missing=returned.missing, fingerprint=fingerprint, via="poll")


def acceptance(pending: Pending, write: Write) -> Acceptance:
    accepted = acceptance_of(pending, can_poll=write.reconcile is not None, review_seconds=write.review_seconds)
    return replace(accepted, reviewers=write.reviewers)


def acceptance_of(pending: Pending, *, can_poll: bool, review_seconds: float) -> Acceptance:
    timeout = to_seconds(pending.timeout)
    poll = to_seconds(pending.poll)
    if not isinstance(pending, Unfinished):
        return Acceptance(pending.key, timeout, poll if can_poll else None, review_seconds=review_seconds)
    if pending.question:
        timeout += review_seconds
    return Acceptance(None, timeout, poll, review_seconds=review_seconds, continuation=pending.continuation)


async def apply(tx: RunTx, entry: Entry, number: int, attempt: Attempt, returned: Returned | Acceptance | None) -> None:
    """Record how attempt `number` went. `returned` is its result, if it has one. Doing this twice changes nothing."""
    if number == entry.attempts:
        entry.worker = None
    match returned:
        case Returned():
            if entry.outcome == "accepted":  # By a later attempt, whose callback has the last word.
                return
            await outcomes.take_result(tx, entry, returned.stored, returned.missing)
        case Acceptance():
            await _apply_acceptance(tx, entry, returned)
        case None:
            await _apply_failure(tx, entry, number, attempt)


async def _apply_acceptance(tx: RunTx, entry: Entry, accepted: Acceptance) -> None:
    await ENTRIES.update(tx.connection, entry)
    if entry.outcome == "pending":
        await callbacks.accept_write(tx, entry, accepted)
    elif entry.outcome in ("unknown", "failed") and entry.in_doubt:
        # It comes after the attempt's timeout. A person may have been asked, and the callback can still tell them.
        is_settled = await callbacks.listen_in_doubt(tx, entry, accepted.key)
        if entry.outcome == "failed" and not is_settled:
            await outcomes.escalate_duplicate(tx, entry, "its target accepted it")


async def _apply_failure(tx: RunTx, entry: Entry, number: int, attempt: Attempt) -> None:
    if attempt.did_nothing:
        entry.harmless = sorted({*entry.harmless, number})
        entry.refused |= attempt.kind == "tool_error"
    if entry.outcome == "unknown" and not entry.in_doubt:
        await outcomes.settle_with_its_review(tx, entry, "failed", attempt.message)
        return
    if entry.outcome == "pending":
        interrupted = isinstance(attempt.error, asyncio.CancelledError)
        entry.detail = "It timed out." if interrupted else attempt.message
    await ENTRIES.update(tx.connection, entry)
