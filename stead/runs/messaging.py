"""Passes a user's message to a conversation: as an answer, to its live run, or as the goal of its next run."""

import asyncio
from dataclasses import dataclass

from stead.core import blocks, events
from stead.core.errors import Conflict, Unavailable
from stead.core.ledger import ledger_news
from stead.core.messages import Block
from stead.core.policy import Caller
from stead.core.records import Review, Ruling
from stead.core.text import digest
from stead.runs import admission, attaching, deciding, waiting
from stead.runs.admission import NewRun, Target, Terms
from stead.runs.attaching import Attached
from stead.runs.idempotency import Once
from stead.runs.requests import Message
from stead.store import callbacks, effects, origins, reviews, runs, transcript, waits
from stead.store.database import Connection, Database
from stead.store.runs import RunRow, RunTx
from stead.temporal import Temporal
from stead.threads import off_loop

_TRIES_WHILE_ENDING = 50
_PAUSE_WHILE_ENDING = 0.2


class _StillEnding(Exception):
    """The conversation's run has stopped and not yet ended, so a message belongs to neither it nor the next."""


@dataclass(frozen=True)
class Delivery:
    run_id: str
    answered: Review | None = None
    woken: tuple[str, ...] = ()
    """The sleeps that the message has ended."""


async def send(
    db: Database,
    temporal: Temporal,
    caller: Caller,
    run_id: str,
    body: Message,
    key: str | None,
    traceparent: str | None,
) -> str:
    """Deliver a message to the conversation of a run, and return the id of the run that got it."""
    attached, request = await _prepare(db, caller, run_id, body)
    for _ in range(_TRIES_WHILE_ENDING):
        try:
            async with db.transaction() as connection:
                run = await runs.get(connection, run_id, caller.scope)
                once = Once(run.tenant, key, digest(run.conversation_id, request))
                if earlier := await once.earlier_run(connection):
                    delivery = Delivery(earlier)
                else:
                    tx = await _lock_addressee(connection, run)
                    delivery = await _deliver(tx, caller, body, attached, traceparent)
                    await once.led_to(connection, delivery.run_id)
        except _StillEnding:
            await asyncio.sleep(_PAUSE_WHILE_ENDING)
            continue
        if not earlier:
            await wake(db, temporal, delivery)
        await admission.dispatch(db, temporal, delivery.run_id)
        return delivery.run_id
    raise Unavailable("The run is ending. Send the message again, and it will start the next one.", retry_after=2)


async def _prepare(db: Database, caller: Caller, run_id: str, body: Message) -> tuple[Attached, object]:
    """A message's attachments, and what its idempotency key is bound to. Without any, that is as it always was."""
    if not body.attachments:
        return Attached(), body.model_dump(exclude={"attachments"})
    async with db.connection() as connection:
        await runs.get(connection, run_id, caller.scope)
        card = await admission.card_of(connection, (await runs.get_root(connection, run_id)).agent, caller)
    attached = await off_loop(attaching.prepare, db.cipher, card, body.attachments)
    return attached, await off_loop(lambda: digest(body.model_dump()))


async def wake(db: Database, temporal: Temporal, delivery: Delivery) -> None:
    """Tell whatever waited for a message that one has come. Call it once the delivery has committed."""
    if delivery.answered:
        await temporal.signal(delivery.run_id, delivery.answered.id, "answer")
    for wait_id in delivery.woken:
        await temporal.signal(delivery.run_id, wait_id)
    await _wake_sub_agents(db, temporal, delivery.run_id)


async def lock_reader(connection: Connection, run_id: str) -> RunTx:
    """Lock this run, or the sub-agent of it whose question is the first that is open."""
    if questions := await _questions_for_the_user(connection, run_id):
        run_id = questions[0].run_id
    return await runs.lock(connection, run_id)


async def _wake_sub_agents(db: Database, temporal: Temporal, run_id: str) -> None:
    """End the sleeps of a run's sub-agents, since it reads a message only once they have answered."""
    async with db.connection() as connection:
        open_waits = await waits.still_open(connection, [run_id])
    for wait in open_waits:
        if wait.kind == "sleep" and wait.run_id != run_id:
            async with runs.locked(db, wait.run_id) as tx:
                await waiting.close_wait(tx, wait.id, "settled")
            await temporal.signal(wait.run_id, wait.id)


async def _wake(tx: RunTx) -> tuple[str, ...]:
    """End the run's own sleep, and return its id if it had one."""
    open_waits = await waits.still_open(tx.connection, [tx.run.id])
    sleeps = tuple(wait.id for wait in open_waits if wait.kind == "sleep" and wait.run_id == tx.run.id)
    for wait_id in sleeps:
        await waiting.close_wait(tx, wait_id, "settled")
    return sleeps


async def _lock_addressee(connection: Connection, run: RunRow) -> RunTx:
    """Lock the conversation's newest run, or the sub-agent of it whose question is the first that is open."""
    if questions := await _questions_for_the_user(connection, await runs.latest_id(connection, run.conversation_id)):
        run = await runs.get(connection, questions[0].run_id)
    return await runs.lock_latest(connection, run.conversation_id)


async def _questions_for_the_user(connection: Connection, run_id: str) -> list[Review]:
    waiting = await reviews.still_open(connection, [run_id])
    return [review for review in waiting if review.kind == "question" and not review.staff]


async def _deliver(tx: RunTx, caller: Caller, body: Message, attached: Attached, traceparent: str | None) -> Delivery:
    if tx.run.stopping:
        raise _StillEnding
    if tx.run.ended_at:
        words = blocks.message(body.text, untrusted=body.untrusted)
        news = await _news_since(tx)
        next_run = await _admit_next_run(tx, caller, body, traceparent)
        await transcript.post(next_run, [*news, *words, *attached.content])
        await attaching.attach(next_run, attached, with_goal=True)
        await next_run.flush()
        return Delivery(next_run.run.id)
    return await deliver_to_live(tx, caller, body, attached)


async def deliver_to_live(
    tx: RunTx, caller: Caller, body: Message, attached: Attached, words: list[Block] | None = None
) -> Delivery:
    """Answer the run's open question, or else steer it. `words` is the message in full, if it has an input."""
    tx.run.require_a_model()
    await attaching.attach(tx, attached, with_goal=False)
    answered = None
    questions = await _questions_for_the_user(tx.connection, tx.run.id)
    if question := next((each for each in questions if each.run_id == tx.run.id), None):
        answer = Ruling(verdict="answer", text=body.text, untrusted=body.untrusted)
        answered = await deciding.decide(tx, question.id, answer, caller, edit_problem=None)
        if content := [*(words or ()), *attached.content]:
            await transcript.post(tx, content)
    else:
        tx.spoken_to_by(caller.key_id)
        words = words or blocks.message(body.text, untrusted=body.untrusted)
        await transcript.post(tx, [*words, *attached.content])
        tx.emit(events.MessageSent(role="user", text=body.text))
        await origins.add_words(tx, origins.MESSAGE, body.text, untrusted=body.untrusted)
    woken = await _wake(tx)
    await tx.flush()
    return Delivery(tx.run.id, answered, woken)


async def _admit_next_run(tx: RunTx, caller: Caller, body: Message, traceparent: str | None) -> RunTx:
    last = tx.run
    last.require_content()
    last.require_a_model()
    if last.ancestors:
        raise Conflict(f"That sub-agent's run has ended. Send the message to {last.root_id}.")
    if last.undoing:
        raise Conflict("The run is being undone. Send the message when that has finished.")
    new = NewRun(
        target=Target.of(await admission.card_of(tx.connection, last.agent, caller)),
        terms=Terms.of(last),
        goal=body.text,
        untrusted=body.untrusted,
        key_id=caller.key_id,
        traceparent=traceparent,
        conversation_id=last.conversation_id,
        taint=last.taint,
        notes=last.notes,
        progress=last.progress.for_next_run(),
        forked_from=last.forked_from,
    )
    return await admission.admit(tx.connection, new)


async def _news_since(tx: RunTx) -> list[Block]:
    """Tell the model what it does not know about the run that it last saw."""
    lines = []
    if tx.run.status != "resolved":
        lines.append(f"The previous run ended as {tx.run.reason}. This one has a fresh budget.")
    entries = await effects.of_conversation(tx.connection, tx.run)
    lines += ledger_news(entries, await callbacks.outlived(tx.connection, entries))
    if not lines:
        return []
    return [blocks.notice("\n".join(lines))]
