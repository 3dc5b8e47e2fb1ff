"""Takes a write out of `pending`: by attempts, by its `reconcile` hook or by asking a person, and never by a guess."""

import asyncio
import logging
import time
from datetime import timedelta

from stead.core import events
from stead.core.callbacks import Acceptance
from stead.core.errors import Paused, RetryLater
from stead.core.ledger import FRESH_CLAIM_SECONDS, MAX_ATTEMPTS, Entry, Move, backoff, next_move
from stead.engine import user_code
from stead.engine.ledger import attempts, entries
from stead.engine.ledger.write import Write
from stead.engine.returned_files import Origin
from stead.engine.services import Services
from stead.runs import callbacks, outcomes, pausing
from stead.store import runs
from stead.store.database import retry_while_database_down
from stead.store.effects import ENTRIES
from stead.store.runs import RunTx
from stead.tools.results import Happened, NotHappened, Pending
from stead.tools.runner import Attempt

log = logging.getLogger(__name__)


async def drive(services: Services, entry: Entry, write: Write) -> Entry:
    """Take an entry out of `pending`, or raise `RetryLater`. Cancelling the caller interrupts nothing."""
    return await services.single_flight.join(entry.id, _Driver(services, entry, write).run)


class _Driver:
    def __init__(self, services: Services, entry: Entry, write: Write) -> None:
        self._services = services
        self._entry = entry
        self._write = write
        self._claimed: int | None = None
        """An attempt that was claimed but not begun. The claim may have committed even if the connection failed."""
        self._claimed_at = 0.0
        self._attempted = False
        self._could_not_begin = False

    async def run(self) -> Entry:
        while True:
            match await retry_while_database_down(self._decide):
                case Move.ATTEMPT:
                    if time.monotonic() - self._claimed_at < FRESH_CLAIM_SECONDS:
                        await self._attempt()
                    if self._entry.outcome != "pending":
                        return self._entry
                case Move.RECONCILE:
                    await self._reconcile()
                case Move.PAUSE:
                    raise Paused(self._entry.tool)
                case Move.WAIT:
                    raise user_code.loop_is_blocked(self._services)
                case Move.FAIL | Move.ASK | None:
                    return self._entry

    async def _decide(self) -> Move | None:
        """Choose the next move and record it. None for an entry that is no longer pending."""
        async with runs.locked(self._services.db, self._entry.run_id) as tx:
            entry = await self._reload(tx)
            reclaimed = await self._take_back_unused_claim(tx, entry)
            if entry.outcome != "pending":
                return None
            if reclaimed and self._could_not_begin:
                await ENTRIES.update(tx.connection, entry)
                return Move.WAIT  # The attempt is given back, for another worker to make.

            move = await self._next_move(tx, entry)
            match move:
                case Move.WAIT:
                    raise RetryLater(f"An earlier attempt at {entry.tool} may still be running.", 0.5, "tool")
                case Move.ATTEMPT:
                    await self._claim(tx, entry, reclaimed=reclaimed)
                case Move.PAUSE:
                    await ENTRIES.update(tx.connection, entry)  # A claim that was not used is given back.
                case Move.FAIL:
                    await outcomes.settle(tx, entry, "failed", entry.detail or "The run stopped before the call began.")
                case Move.ASK:
                    await self._ask(tx, entry)
                case Move.RECONCILE:
                    pass  # The hook runs outside the lock.
            return move

    async def _take_back_unused_claim(self, tx: RunTx, entry: Entry) -> bool:
        if entry.worker != self._services.lease.worker or entry.attempts != self._claimed:
            return False
        entry.attempts -= 1
        entry.worker = None
        if entry.outcome == "unknown" and not entry.in_doubt:
            detail = "The worker was interrupted before it began the call."
            await outcomes.settle_with_its_review(tx, entry, "failed", detail)
        return True

    async def _next_move(self, tx: RunTx, entry: Entry) -> Move:
        write = self._write
        holder_alive = await self._holder_is_alive(tx, entry)
        if entry.worker and not holder_alive and not entry.undoes:
            await user_code.note_lost_worker(tx, entry.tool, entry.worker)
        return next_move(
            entry,
            tx.now,
            holder_alive=holder_alive,
            idempotent=write.idempotent and write.start is not None,
            can_reconcile=write.reconcile is not None,
            stopping=write.start is None or (tx.run.halted and not entry.undoes),
            paused=pausing.holds(tx, entry.tool),
        )

    async def _claim(self, tx: RunTx, entry: Entry, *, reclaimed: bool) -> None:
        if self._attempted:  # The backoff is Temporal's, so the next attempt may be on any worker.
            raise user_code.attempt_failed(entry.tool, entry.attempts)
        # A reclaimed attempt has already passed the rate limit. Putting it off would leave it on record, in doubt.
        if self._write.admit and not reclaimed:
            await self._write.admit(tx.connection)
        entry.attempts += 1
        entry.worker = self._services.lease.worker
        entry.deadline = tx.now + timedelta(seconds=self._write.timeout)
        self._claimed = entry.attempts
        self._claimed_at = time.monotonic()
        await ENTRIES.update(tx.connection, entry)
        tx.emit(events.AttemptBegun(effect_id=entry.id, step=entry.step, tool=entry.tool, number=entry.attempts))

    async def _attempt(self) -> None:
        assert self._write.start
        number = self._entry.attempts
        self._claimed = None
        self._attempted = True
        job = self._write.start()
        attempt = await job.wait(self._write.timeout)
        if attempt.kind == "not_begun":
            self._claimed = number
            self._could_not_begin = True
            return
        if attempt.kind != "timeout":
            self._entry = await self._record(number, attempt)
            return

        async def record_late() -> None:
            await self._record(number, await job.wait())

        if attempt.blocks_loop:
            await retry_while_database_down(self._forbid_attempts)
        late = self._services.single_flight.start((self._entry.id, number), record_late)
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

    @property
    def _origin(self) -> Origin:
        entry = self._entry
        return Origin(entry.run_id, entry.step, entry.tool, entry.id)

    async def _record(self, number: int, attempt: Attempt) -> Entry:
        """Record how an attempt went. If that comes late, tell the workflow, which may be waiting or have gone on."""
        returned: attempts.Returned | Acceptance | None = None
        if isinstance(attempt.value, Pending):
            returned = attempts.acceptance(attempt.value, self._write)
        elif attempt.kind == "returned":
            returned = await attempts.serialize(self._services.db, self._origin, attempt.value)
        elif attempt.kind == "exception":
            log.warning("%s raised in run %s", self._entry.tool, self._entry.run_id, exc_info=attempt.error)

        async def store() -> tuple[Entry, bool]:
            async with runs.locked(self._services.db, self._entry.run_id) as tx:
                entry = await entries.get(tx.connection, self._entry.id)
                await attempts.apply(tx, entry, number, attempt, returned)
            return entry, tx.run.outcome_in_doubt

        entry, escalated = await retry_while_database_down(store)
        if escalated:
            await self._services.temporal.cancel(entry.run_id)
        elif entry.outcome_review_id:
            await self._services.temporal.signal(entry.run_id, entry.outcome_review_id)
        return entry

    async def _reconcile(self) -> None:
        # `NotHappened` is believed only once the attempt's worker is known to be gone.
        await self._services.lease.wait_for_lease_expiry(self._entry.worker)
        found = await self._ask_the_hook()
        happened = (
            await attempts.serialize(self._services.db, self._origin, found.result)
            if isinstance(found, Happened)
            else None
        )
        did_not_happen = found is NotHappened or isinstance(found, NotHappened)

        async def store() -> None:
            async with runs.locked(self._services.db, self._entry.run_id) as tx:
                entry = await self._reload(tx)
                if entry.outcome != "pending":
                    return
                if happened:
                    await outcomes.take_result(tx, entry, happened.stored, happened.missing)
                elif isinstance(found, Pending):
                    await callbacks.accept_write(tx, entry, attempts.acceptance(found, self._write))
                elif did_not_happen and not await self._holder_is_alive(tx, entry):
                    await outcomes.settle(tx, entry, "failed", "A look at the target showed that it did not happen.")
                else:
                    await self._ask(tx, entry)

        await retry_while_database_down(store)

    async def _ask_the_hook(self) -> object:
        assert self._write.reconcile
        for number in range(1, MAX_ATTEMPTS + 1):
            looked = await self._write.reconcile()
            if looked.kind != "transient" or number == MAX_ATTEMPTS:
                break
            await asyncio.sleep(backoff(number))
        return looked.value

    async def _ask(self, tx: RunTx, entry: Entry) -> None:
        """Ask a person whether it happened, unless a callback has already said so."""
        if not await callbacks.listen_in_doubt(tx, entry):
            cause = entry.detail or "It timed out, or its worker was lost."
            await outcomes.ask_a_person(tx, entry, cause, self._write.reviewers, self._write.review_seconds)

    async def _holder_is_alive(self, tx: RunTx, entry: Entry) -> bool:
        return entry.worker is not None and await self._services.lease.is_alive(tx.connection, entry.worker)

    async def _reload(self, tx: RunTx) -> Entry:
        self._entry = await entries.get(tx.connection, self._entry.id)
        return self._entry
