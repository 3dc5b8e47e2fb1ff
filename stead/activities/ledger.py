"""Carries out a write: intent before the call, outcome after it, and never a guess."""

import asyncio
import logging
import time
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from stead.activities import conclusion, user_code
from stead.activities.services import Services
from stead.core.errors import Later, RecordBehind
from stead.core.ledger import MAX_ATTEMPTS, Entry, Move, backoff, next_move
from stead.core.records import Decision, Ending, Outcome, Verdict
from stead.core.text import clip, digest, signature
from stead.store import effects, reviews, runs
from stead.store.database import Connection, persistently
from stead.store.effects import ENTRIES
from stead.store.runs import RunTx
from stead.threads import off_loop
from stead.tools.results import Happened, NotHappened
from stead.tools.runner import Attempt, Job

log = logging.getLogger(__name__)

_FRESH_SECONDS = 2.0


@dataclass(frozen=True)
class Write:
    """How to carry out one entry. Without `start`, it can only be settled."""

    start: Callable[[], Job] | None = None
    admit: Callable[[Connection], Awaitable[None]] | None = None
    """Raises `Later` to put an attempt off."""
    timeout: float = 60
    idempotent: bool = False
    reconcile: Callable[[], Awaitable[Attempt]] | None = None
    reviewers: str | None = None
    review_seconds: float = 86_400


def new_entry(tx: RunTx, position: object, step: int, tool: str, version: str, arguments: dict[str, Any]) -> Entry:
    """Its id and key come from its place in the record, so a reset or a retry arrives at the same ones."""
    name = digest(tx.run.id, position)
    key = str(uuid.uuid5(uuid.NAMESPACE_OID, name))
    return Entry(f"eff_{name}", tx.run.id, step, tool, version, arguments, digest(tool, arguments), key, tx.now)


def attempt_failed(tool: str, number: int) -> Later:
    return Later(f"Attempt {number} of {MAX_ATTEMPTS} at {tool} failed.", backoff(number), "tool")


async def drive(services: Services, entry: Entry, write: Write) -> Entry:
    """Take an entry out of `pending`, or raise `Later`. Cancelling the caller interrupts nothing."""
    return await services.flights.join(entry.id, _Driver(services, entry, write).run)


class _Driver:
    def __init__(self, services: Services, entry: Entry, write: Write) -> None:
        self._services = services
        self._entry = entry
        self._write = write
        self._claimed: int | None = None
        """An attempt that this driver has asked for and not begun. Postgres may have granted it without saying so."""
        self._claimed_at = 0.0
        self._attempted = False
        self._could_not_begin = False

    async def run(self) -> Entry:
        while True:
            move = await persistently(self._decide)
            if move is Move.WAIT:
                raise user_code.loop_is_blocked(self._services)
            if move is Move.RECONCILE:
                await self._reconcile()
            elif move is not Move.ATTEMPT:
                return self._entry
            elif time.monotonic() - self._claimed_at < _FRESH_SECONDS:
                # A worker that froze since its claim looks again first: others may have settled the entry.
                await self._attempt()

    async def _decide(self) -> Move | None:
        services, write = self._services, self._write
        async with runs.locked(services.db, self._entry.run_id) as tx:
            entry = await self._reload(tx)
            if reclaimed := entry.worker == services.lease.worker and entry.attempts == self._claimed:
                entry.attempts, entry.worker = entry.attempts - 1, None
                if entry.outcome == "unknown" and not entry.in_doubt:
                    await _settle_late(tx, entry, "failed", "The worker was interrupted before it began the call.")
            if entry.outcome != "pending":
                return None
            if reclaimed and self._could_not_begin:
                await ENTRIES.update(tx.connection, entry)
                return Move.WAIT  # The attempt is given back, for another worker to make.
            holder_alive = bool(entry.worker and await services.lease.is_alive(tx.connection, entry.worker))
            if entry.worker and not holder_alive and not entry.undoes:
                await user_code.note_lost_worker(tx, entry.tool, entry.worker)
            move = next_move(
                entry,
                tx.now,
                holder_alive=holder_alive,
                idempotent=write.idempotent and write.start is not None,
                can_reconcile=write.reconcile is not None,
                stopping=write.start is None or (tx.run.halted and not entry.undoes),
            )
            if move is Move.WAIT:
                raise Later(f"An earlier attempt at {entry.tool} may still be running.", 0.5, "tool")
            if move is Move.ATTEMPT and self._attempted:
                raise attempt_failed(entry.tool, entry.attempts)
            if move is Move.ATTEMPT:
                # A claim has had its turn. Putting it off now would leave it on record as an attempt in doubt.
                if write.admit and not reclaimed:
                    await write.admit(tx.connection)
                entry.attempts += 1
                entry.worker, entry.deadline = services.lease.worker, tx.now + timedelta(seconds=write.timeout)
                self._claimed, self._claimed_at = entry.attempts, time.monotonic()
                await ENTRIES.update(tx.connection, entry)
                tx.emit("attempt", effect_id=entry.id, step=entry.step, tool=entry.tool, number=entry.attempts)
            elif move is Move.FAIL:
                await effects.settle(tx, entry, "failed", entry.detail or "The run stopped before the call began.")
            elif move is Move.ASK:
                await self._ask(tx, entry)
            return move

    async def _attempt(self) -> None:
        assert self._write.start
        number, self._claimed, self._attempted = self._entry.attempts, None, True
        job = self._write.start()
        attempt = await job.wait(self._write.timeout)
        if attempt.kind == "not_begun":
            self._claimed = number
            self._could_not_begin = True
            return
        if attempt.blocks_loop:
            await persistently(self._forbid_attempts)
        if attempt.kind != "timeout":
            await self._record(number, attempt)
            return

        async def record_late() -> None:
            await self._record(number, await job.wait())

        late = self._services.flights.start((self._entry.id, number), record_late)
        if self._write.reconcile:
            # What the hook finds is true only if the attempt cannot still succeed afterwards.
            job.cancel()
            await asyncio.wait([late], timeout=1)

    async def _forbid_attempts(self) -> None:
        async with runs.locked(self._services.db, self._entry.run_id) as tx:
            entry = await self._reload(tx)
            entry.refused = True
            await ENTRIES.update(tx.connection, entry)
            if not entry.undoes:
                user_code.ban_tool(tx, entry.tool)

    async def _record(self, number: int, attempt: Attempt) -> None:
        returned = await _write_down(attempt.value) if attempt.kind == "returned" else None
        if attempt.kind == "exception":
            log.warning("%s raised in run %s", self._entry.tool, self._entry.run_id, exc_info=attempt.error)

        async def record() -> tuple[Entry, bool]:
            async with runs.locked(self._services.db, self._entry.run_id) as tx:
                entry = await get_entry(tx.connection, self._entry.id)
                await _apply(tx, entry, number, attempt, returned)
            return entry, tx.run.outcome_in_doubt

        entry, escalated = await persistently(record)
        if escalated:
            await self._services.temporal.cancel(entry.run_id)
        elif entry.outcome_review_id:
            await self._services.temporal.signal(entry.run_id, entry.outcome_review_id)

    async def _reconcile(self) -> None:
        assert self._write.reconcile
        # `NotHappened` is believed only once the attempt's worker is known to be gone.
        await self._services.lease.outwait(self._entry.worker)
        for number in range(1, MAX_ATTEMPTS + 1):
            looked = await self._write.reconcile()
            if looked.kind != "transient" or number == MAX_ATTEMPTS:
                break
            await asyncio.sleep(backoff(number))
        found = looked.value
        happened = await _write_down(found.result) if isinstance(found, Happened) else None

        async def record() -> None:
            async with runs.locked(self._services.db, self._entry.run_id) as tx:
                entry = await self._reload(tx)
                if entry.outcome != "pending":
                    return
                running = entry.worker and await self._services.lease.is_alive(tx.connection, entry.worker)
                if happened:
                    await _succeed(tx, entry, happened)
                elif (found is NotHappened or isinstance(found, NotHappened)) and not running:
                    await effects.settle(tx, entry, "failed", "A look at the target showed that it did not happen.")
                else:
                    await self._ask(tx, entry)

        await persistently(record)

    async def _ask(self, tx: RunTx, entry: Entry) -> None:
        cause = entry.detail or "It timed out, or its worker was lost."
        call = ("the undoing of " if entry.undoes else "") + signature(entry.tool, entry.arguments, 400)
        opened = await reviews.open_review(
            tx,
            "outcome",
            self._write.review_seconds,
            effect_id=entry.id,
            summary=f"Did {call} happen?",
            why=f"The call began and gave no clear outcome, so it is not run again. {cause}",
            tool=entry.tool,
            arguments=entry.arguments,
            preview=f"Idempotency key: {entry.idempotency_key}",
            risk="Check the target first. If you wrongly say that it did not happen, the agent may do it again.",
            reviewers=self._write.reviewers,
        )
        entry.outcome_review_id = opened.review.id
        await effects.settle(tx, entry, "unknown", cause)

    async def _reload(self, tx: RunTx) -> Entry:
        self._entry = await get_entry(tx.connection, self._entry.id)
        return self._entry


async def get_entry(connection: Connection, effect_id: str) -> Entry:
    """An entry that is known to have been committed."""
    entry = await effects.get(connection, effect_id)
    if entry is None:
        raise RecordBehind(f"it lacks the write {effect_id}")
    return entry


@dataclass(frozen=True)
class _Returned:
    """A write's result, ready to be stored."""

    stored: str
    missing: str | None


async def _write_down(value: Any) -> _Returned:
    result = await user_code.rendered(value)
    stored = await off_loop(result.dump) if len(result.text) > 100_000 or result.media else result.dump()
    return _Returned(stored, result.missing)


async def _apply(tx: RunTx, entry: Entry, number: int, attempt: Attempt, returned: _Returned | None) -> None:
    """Record how an attempt went, however late. Doing so twice changes nothing."""
    if number == entry.attempts:
        entry.worker = None
    if returned:
        if entry.outcome in ("pending", "unknown", "failed"):
            contradicted = entry.outcome == "failed"
            await _succeed(tx, entry, returned)
            if contradicted:
                await _escalate_duplicate(tx, entry)
            return
        entry.result = entry.result or returned.stored
    else:
        if attempt.did_nothing:
            entry.harmless = sorted({*entry.harmless, number})
            entry.refused |= attempt.kind == "tool_error"
        if entry.outcome == "pending":
            interrupted = isinstance(attempt.error, asyncio.CancelledError)
            entry.detail = "It timed out." if interrupted else attempt.message
        elif entry.outcome == "unknown" and not entry.in_doubt:
            await _settle_late(tx, entry, "failed", attempt.message)
            return
    await ENTRIES.update(tx.connection, entry)


async def _succeed(tx: RunTx, entry: Entry, result: _Returned) -> None:
    entry.result = result.stored
    missing = None if result.missing is None else f"Not done: {clip(result.missing, 2000)}"
    await _settle_late(tx, entry, "partial" if missing else "done", missing)


async def _settle_late(tx: RunTx, entry: Entry, outcome: Outcome, detail: str | None) -> None:
    """Settle an entry, and with it the review that asked about it, if there is one."""
    await effects.settle(tx, entry, outcome, detail)
    if entry.outcome_review_id:
        verdict: Verdict = "not_happened" if outcome == "failed" else "happened"
        await reviews.settle(tx, entry.outcome_review_id, Decision(verdict=verdict, at=tx.now, via="late_result"))


async def _escalate_duplicate(tx: RunTx, entry: Entry) -> None:
    """The model was told that this did not happen, and may have acted on that."""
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
        await reviews.stop_run(tx, ending)
        tx.run.stopping = ending
