"""Wakes a run from a wait of any kind: after a signal, when its timer fires, or when a signal was lost."""

import contextlib
import json
from typing import Any

from stead.core import events
from stead.core.errors import Invalid, NotFound, RecordBehind, Refused
from stead.core.protocol import RawDecision, ReviewRef, ReviewReport, Wait
from stead.core.redact import preview
from stead.core.text import clean, json_problem
from stead.engine.services import Services
from stead.engine.waits.callbacks import CallbackWaits
from stead.engine.waits.kind import WaitKind
from stead.engine.waits.pauses import PauseWaits
from stead.engine.waits.queues import QueueWaits
from stead.engine.waits.reviews import ReviewWaits
from stead.engine.waits.stored import StoredWaits
from stead.store import runs
from stead.store.database import Connection
from stead.store.runs import RunTx

_RESENT_IN_A_SWEEP = 100


def _kinds(services: Services) -> list[WaitKind]:
    """Every kind of wait. A new one is a line here."""
    return [
        ReviewWaits(services.db, services.settings.api_decisions_only),
        CallbackWaits("callback"),
        StoredWaits("sleep"),
        QueueWaits("queue"),
        PauseWaits("pause"),
    ]


def _kind_of(services: Services, wait_id: str) -> WaitKind:
    """An id of no kind goes to the first, which refuses it by name."""
    kinds = _kinds(services)
    return next((kind for kind in kinds if kind.owns(wait_id)), kinds[0])


async def pending(services: Services, connection: Connection, wait_id: str) -> Wait | None:
    """A wait as its workflow is told of it, or None when there is nothing left to wait for."""
    return await _kind_of(services, wait_id).pending(connection, wait_id)


async def read_signal(services: Services, signal: RawDecision) -> ReviewReport:
    """Look at the wait that a signal names. A signal that says how to settle it must win the same compare-and-set."""
    try:
        wait_id, payload = _parse(signal.payload)
    except Invalid as error:
        async with runs.locked(services.db, signal.run_id) as tx:
            return ReviewReport("unknown", refused=_refuse(tx, None, error), stopped=tx.run.halted)

    kind = _kind_of(services, wait_id)
    checked = None
    with contextlib.suppress(NotFound):  # It is refused again, and recorded, under the lock.
        checked = await kind.check_signal(wait_id, payload)
    async with runs.locked(services.db, signal.run_id) as tx:
        try:
            status = await kind.status(tx, wait_id)
        except NotFound as error:
            return ReviewReport("unknown", refused=_refuse(tx, None, error), stopped=tx.run.halted)
        refused = None
        try:
            if payload:
                status = await kind.take_signal(tx, wait_id, payload, checked)
        except Refused as error:
            refused = _refuse(tx, wait_id, error)
        if status == "expired":
            await kind.time_out(tx, wait_id)
        await kind.mark_heard(tx.connection, wait_id)
        return ReviewReport(status, wait_id, refused, tx.run.halted)


async def time_out(services: Services, ref: ReviewRef) -> ReviewReport:
    """Give up on a wait whose timer has fired, unless it was settled in time."""
    kind = _kind_of(services, ref.review_id)
    async with runs.locked(services.db, ref.run_id) as tx:
        try:
            status = await kind.status(tx, ref.review_id)
        except NotFound as error:
            raise RecordBehind(f"it lacks the wait {ref.review_id}") from error
        if status in ("open", "expired"):
            await kind.time_out(tx, ref.review_id)
        await kind.mark_heard(tx.connection, ref.review_id)
        if status not in ("decided", "settled"):
            status = "expired"
        return ReviewReport(status, ref.review_id, stopped=tx.run.halted)


async def resend_signals(services: Services, queue: str) -> int:
    """Signal the workflows that have not heard that a wait was settled, and return how many there were."""
    lost = []
    async with services.db.connection() as connection:
        for kind in _kinds(services):
            for unheard in await kind.unheard(connection, queue, _RESENT_IN_A_SWEEP):
                if unheard.run_has_ended:
                    await kind.mark_heard(connection, unheard.wait_id)
                else:
                    lost.append(unheard)
    for unheard in lost:
        await services.temporal.signal(unheard.run_id, unheard.wait_id)
    return len(lost)


def _parse(text: str) -> tuple[str, dict[str, Any]]:
    """The id of the wait that a signal names, and the rest of what it says."""
    try:
        payload = json.loads(text)
    except (ValueError, RecursionError):
        payload = None
    if not isinstance(payload, dict) or not isinstance(payload.get("review_id"), str):
        raise Invalid("A decide signal takes a JSON object of up to 200 KB, with `review_id` and `verdict`.")
    if problem := json_problem(payload):
        raise Invalid(f"The signal cannot be stored: {problem}.")
    return payload.pop("review_id"), payload


def _refuse(tx: RunTx, wait_id: str | None, error: Refused) -> str:
    """Record that a signal was refused, and return the reason as Temporal may hold it."""
    why = clean(str(error))
    tx.emit(events.SignalRefused(review_id=wait_id, why=why))
    return preview(why)
