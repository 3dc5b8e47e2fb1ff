"""Records how an attempt at a write went, however late it is known."""

import asyncio
from dataclasses import dataclass
from typing import Any

from stead.core.ledger import Entry
from stead.core.records import Decision, Ending, Outcome, Verdict
from stead.core.text import clip, signature
from stead.engine import user_code
from stead.runs import conclusion, outcomes, reviewing
from stead.runs.stopping import stop_whatever_was_asked
from stead.store import effects
from stead.store.effects import ENTRIES
from stead.store.runs import RunTx
from stead.threads import off_loop
from stead.tools.runner import Attempt

_SERIALIZED_INLINE = 100_000


@dataclass(frozen=True)
class Returned:
    """A write's result, ready to be stored."""

    stored: str
    missing: str | None


async def serialize(value: Any) -> Returned:
    """Make what a write returned ready to be stored. Call it outside any transaction."""
    result = await user_code.rendered(value)
    if len(result.text) > _SERIALIZED_INLINE or result.media:
        return Returned(await off_loop(result.dump), result.missing)
    return Returned(result.dump(), result.missing)


async def apply(tx: RunTx, entry: Entry, number: int, attempt: Attempt, returned: Returned | None) -> None:
    """Record how attempt `number` went. `returned` is its result, if it has one. Doing this twice changes nothing."""
    if number == entry.attempts:
        entry.worker = None
    if returned:
        await _apply_success(tx, entry, returned)
    else:
        await _apply_failure(tx, entry, number, attempt)


async def _apply_success(tx: RunTx, entry: Entry, returned: Returned) -> None:
    if entry.outcome not in ("pending", "unknown", "failed"):  # A person or a hook knew already.
        entry.result = entry.result or returned.stored
        await ENTRIES.update(tx.connection, entry)
        return
    was_ruled_out = entry.outcome == "failed"
    await succeed(tx, entry, returned)
    if was_ruled_out:
        await _escalate_duplicate(tx, entry)


async def _apply_failure(tx: RunTx, entry: Entry, number: int, attempt: Attempt) -> None:
    if attempt.did_nothing:
        entry.harmless = sorted({*entry.harmless, number})
        entry.refused |= attempt.kind == "tool_error"
    if entry.outcome == "unknown" and not entry.in_doubt:
        await settle_with_its_review(tx, entry, "failed", attempt.message)
        return
    if entry.outcome == "pending":
        interrupted = isinstance(attempt.error, asyncio.CancelledError)
        entry.detail = "It timed out." if interrupted else attempt.message
    await ENTRIES.update(tx.connection, entry)


async def succeed(tx: RunTx, entry: Entry, returned: Returned) -> None:
    entry.result = returned.stored
    if returned.missing is None:
        await settle_with_its_review(tx, entry, "done", None)
    else:
        await settle_with_its_review(tx, entry, "partial", f"Not done: {clip(returned.missing, 2000)}")


async def settle_with_its_review(tx: RunTx, entry: Entry, outcome: Outcome, detail: str | None) -> None:
    """Settle an entry, and with it the review that asked about it, if there is one."""
    await outcomes.settle(tx, entry, outcome, detail)
    if entry.outcome_review_id:
        verdict: Verdict = "not_happened" if outcome == "failed" else "happened"
        await reviewing.settle(tx, entry.outcome_review_id, Decision(verdict=verdict, at=tx.now, via="late_result"))


async def _escalate_duplicate(tx: RunTx, entry: Entry) -> None:
    """Escalate a run whose model was told that this write did not happen, and may have made it again."""
    others = await effects.of_conversation(tx.connection, tx.run, entry.fingerprint)
    if any(other.id != entry.id and other.idempotency_key == entry.idempotency_key for other in others):
        return  # It was asked for again under the same key, so the target has seen one write.
    ending = Ending(
        reason="outcome_unknown",
        detail=f"{signature(entry.tool, entry.arguments)} was thought not to have happened, and then finished late."
        " Check for a duplicate.",
    )
    if tx.run.ended_at:
        await conclusion.conclude(tx, ending)
    else:
        await stop_whatever_was_asked(tx, ending)
