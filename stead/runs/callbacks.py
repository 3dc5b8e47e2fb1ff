"""Settles pending calls: by a callback, by a poll's answer, or by their timeout.

A callback is first stored with each call that expects it, under the lock of its address, and then applied under the
lock of each run. The janitor applies one that a crash leaves between the two.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from stead.core import events
from stead.core.callbacks import (
    Acceptance,
    Answer,
    Expected,
    Via,
    address,
    answer_of,
    id_of_read,
    id_of_write,
    key_problem,
    recipients,
)
from stead.core.calls import Call
from stead.core.errors import Conflict, Invalid, NotFound, RecordBehind
from stead.core.ledger import Entry
from stead.core.text import signature
from stead.runs import handoffs, outcomes, reviewing, waiting
from stead.store import callbacks, effects, family, runs, waits
from stead.store.callbacks import EXPECTED
from stead.store.database import Database
from stead.store.runs import RunTx
from stead.temporal import Temporal
from stead.threads import off_loop


async def settle(
    db: Database,
    temporal: Temporal,
    tenant: str,
    key: str,
    *,
    result: Any = None,
    error: str | None = None,
    via: Via = "key",
    key_id: str | None = None,
    agents: Sequence[str] | None = None,
) -> str | None:
    """Settle a tenant's pending calls that have this key, with an error or else with a result. Safe to repeat.

    Returns the run of a call that it has settled now, if any. A callback that no call expects yet is kept for the
    first that does. Raises `Conflict` if a different answer came first, `TooLarge` and `Invalid`.
    With `agents`, it settles only their calls, and none is kept: the call that comes to expect it could be another's.
    """
    if problem := key_problem(key):
        raise Invalid(problem)
    answer = await off_loop(answer_of, result, error, via, key_id)
    run_id = None
    for expected in await _store(db, address(tenant, key), answer, agents):
        if not await apply_and_wake(db, temporal, expected.run_id, expected.id):
            raise Conflict("The write with this key is already known to have happened.")
        run_id = expected.run_id
    return run_id


async def _store(db: Database, where: str, answer: Answer, agents: Sequence[str] | None) -> list[Expected]:
    """Store a callback, and return the calls that have an answer which their runs have not been given."""
    async with db.transaction() as connection:
        await callbacks.lock_addresses(connection, [where])
        expected = await callbacks.at_address(connection, where)
        if agents is not None:
            expected = [each for each in expected if await family.root_agent(connection, each.run_id) in agents]
            if not expected:
                raise NotFound("No call of this key's `agents` is pending with that key. Send it again once one is.")
        if not expected:
            if (await callbacks.keep_early(connection, where, answer)).fingerprint != answer.fingerprint:
                raise Conflict("A different callback with this key has already come.")
            return []
        now = await connection.fetchval("SELECT clock_timestamp()")
        for recipient in recipients(expected, answer):
            recipient.take(answer, now)
            await EXPECTED.update(connection, recipient)
    return [each for each in expected if each.state == "answered"]


async def apply_and_wake(
    db: Database, temporal: Temporal, run_id: str, callback_id: str, polled: Answer | None = None
) -> bool:
    """Give a run the answer that is stored for one of its calls, or else a poll's. False if the ledger refuses it."""
    async with runs.locked(db, run_id) as tx:
        expected = await callbacks.get(tx.connection, callback_id)
        if expected and polled and expected.state in ("listening", "overdue"):
            expected.take(polled, tx.now)
        if expected is None or expected.state != "answered":
            # Another process has applied it, and has cleared its fingerprint if the ledger refused it.
            return expected is None or expected.fingerprint is not None or tx.run.erased_at is not None
        entry = await _entry_of(tx, expected)
        was_awaited = callback_id in await waits.open_ids(tx.connection, run_id)
        taken = await _apply(tx, expected, entry)
    if tx.run.outcome_in_doubt:
        await temporal.cancel(run_id)
    elif was_awaited:
        await temporal.signal(run_id, callback_id)
    elif entry and entry.outcome_review_id and not tx.run.halted:
        await temporal.signal(run_id, entry.outcome_review_id)
    return taken


async def accept_write(tx: RunTx, entry: Entry, acceptance: Acceptance) -> None:
    """Record that a write's target will finish it later. Its run waits, unless it has stopped."""
    key = acceptance.key or entry.idempotency_key
    detail = "Its server has begun it." if acceptance.continuation else f"It waits for the callback {key}."
    await outcomes.settle(tx, entry, "accepted", detail)
    expected = _expected_of_write(tx, entry, acceptance)
    if not await _expect(tx, expected, entry):
        await _hold_up(tx, expected, entry.arguments, key, acceptance)


async def accept_read(tx: RunTx, call: Call, idempotency_key: str, acceptance: Acceptance) -> None:
    callback_id = id_of_read(call.run_id, call.step, call.index)
    expected = _new(tx, callback_id, call.step, call.tool, idempotency_key, acceptance)
    expected.call_index = call.index
    if not await _expect(tx, expected, None, read_since=call.began_at):
        await _hold_up(tx, expected, call.arguments, acceptance.key or idempotency_key, acceptance)


async def listen_in_doubt(tx: RunTx, entry: Entry, key: str | None = None) -> bool:
    """Let a callback settle a write whose outcome nobody knows, since its target may have accepted it.

    True if one has come already, and has settled it now.
    """
    expected = replace(_expected_of_write(tx, entry, Acceptance(key)), state="overdue")
    return await _expect(tx, expected, entry)


async def time_out(tx: RunTx, callback_id: str, cause: str | None = None) -> None:
    """Stop waiting for a callback, unless it has come. A write's outcome is then unknown, and a person is asked."""
    expected = await callbacks.get(tx.connection, callback_id)
    if expected is None or expected.state in ("overdue", "closed"):
        return
    entry = await _entry_of(tx, expected)
    if expected.state == "answered":
        await _apply(tx, expected, entry)
        return
    expected.state = "overdue" if entry else "closed"
    await _end_continuation(tx, expected)
    await EXPECTED.update(tx.connection, expected)
    if entry and tx.run.erased_at:  # Nothing is left to show a person.
        await outcomes.settle(tx, entry, "unknown")
    elif entry:
        late = f"The target accepted it, and had not said how it went by {expected.until:%Y-%m-%d %H:%M:%S} UTC."
        await outcomes.ask_a_person(tx, entry, cause or late, expected.reviewers, expected.review_seconds)
        await handoffs.refresh_with_ancestors(tx)
    await waiting.close_wait(tx, callback_id, "timed_out")


async def _end_continuation(tx: RunTx, expected: Expected) -> None:
    """Drop what a call needed to go on, and withdraw its question if that is still open."""
    if expected.continuation and expected.continuation.review_id:
        await reviewing.withdraw(tx, expected.continuation.review_id)
    expected.continuation = None


def _new(tx: RunTx, callback_id: str, step: int, tool: str, idempotency_key: str, acceptance: Acceptance) -> Expected:
    expected = Expected(
        id=callback_id,
        run_id=tx.run.id,
        step=step,
        tool=tool,
        address=address(tx.run.tenant, acceptance.key or idempotency_key),
        own_address=address(tx.run.tenant, idempotency_key),
        state="listening",
        until=tx.now + timedelta(seconds=acceptance.timeout),
        poll=acceptance.poll,
        reviewers=acceptance.reviewers,
        review_seconds=acceptance.review_seconds,
        continuation=acceptance.continuation,
    )
    if acceptance.poll:
        expected.poll_at = tx.now + timedelta(seconds=acceptance.poll)
    return expected


def _expected_of_write(tx: RunTx, entry: Entry, acceptance: Acceptance) -> Expected:
    expected = _new(tx, id_of_write(entry.id), entry.step, entry.tool, entry.idempotency_key, acceptance)
    expected.effect_id = entry.id
    return expected


async def _expect(tx: RunTx, expected: Expected, entry: Entry | None, read_since: datetime | None = None) -> bool:
    """Store a call as expecting a callback. True if that has come already, and has settled the call."""
    addresses = [expected.address, expected.own_address]
    await callbacks.lock_addresses(tx.connection, addresses)
    if earlier := await callbacks.get(tx.connection, expected.id):  # A write in doubt has named its key late.
        if earlier.state != "overdue":
            return False
        earlier.address = expected.address
        expected = earlier
        await EXPECTED.update(tx.connection, expected)
    else:
        await EXPECTED.insert(tx.connection, [expected])
    answer = await callbacks.take_early(tx.connection, addresses)
    if answer is None and read_since:  # Reads may share a key, as when several runs wait for one build.
        answer = await callbacks.answer_since(tx.connection, expected.address, read_since)
    if answer is None:
        return False
    expected.take(answer, tx.now)
    return await _apply(tx, expected, entry)


async def _hold_up(tx: RunTx, expected: Expected, arguments: dict[str, Any], key: str, acceptance: Acceptance) -> None:
    if not tx.run.halted:
        summary = f"{signature(expected.tool, arguments, 200)} is pending, with the key {key}"
        await waiting.open_wait(tx, expected.id, "callback", summary, acceptance.timeout)


async def _entry_of(tx: RunTx, expected: Expected) -> Entry | None:
    if expected.effect_id is None:
        return None
    entry = await effects.get(tx.connection, expected.effect_id)
    if entry is None:
        raise RecordBehind(f"it lacks the write {expected.effect_id}")
    return entry


async def _apply(tx: RunTx, expected: Expected, entry: Entry | None) -> bool:
    """Close a call that has its answer. A write's goes to the ledger, and a read's stays for the call to take."""
    answer = expected.answer
    assert answer
    expected.state = "closed"
    await _end_continuation(tx, expected)
    if entry or tx.run.erased_at:
        expected.answer = None
    taken = entry is None or await _settle_write(tx, entry, answer)
    if not taken or tx.run.erased_at:
        expected.fingerprint = None
    await EXPECTED.update(tx.connection, expected)
    if not tx.run.erased_at:
        event = events.CallbackReceived(
            step=expected.step, tool=expected.tool, failed=answer.result is None, via=answer.via, key_id=answer.key_id
        )
        await waiting.announce(tx, event)
    await waiting.close_wait(tx, expected.id, "settled")
    await handoffs.refresh_with_ancestors(tx)
    return taken


async def _settle_write(tx: RunTx, entry: Entry, answer: Answer) -> bool:
    """False for an error about a write that is known to have happened."""
    has_happened = entry.outcome in ("done", "partial", "undone")
    if answer.error is not None and has_happened:
        return False
    if tx.run.erased_at:
        if not has_happened:
            await outcomes.settle(tx, entry, "failed" if answer.result is None else "done")
    elif answer.result is not None:
        await outcomes.take_result(tx, entry, answer.result, answer.missing)
    else:
        entry.rule_out()
        await outcomes.settle_with_its_review(tx, entry, "failed", answer.error)
    return True
