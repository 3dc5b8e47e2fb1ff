"""Starting runs, and passing messages to them."""

import asyncio

from stead.api.backend import Backend
from stead.api.bodies import Message, Submission
from stead.api.opening import card_of, handed_on, open_run
from stead.core import blocks
from stead.core.budget import wider_caps
from stead.core.errors import Refused
from stead.core.ledger import ledger_news
from stead.core.policy import Caller
from stead.core.records import AgentCard, Review, Ruling
from stead.core.schema import complaints
from stead.core.text import digest, visible
from stead.store import decisions, effects, reviews, runs, transcript
from stead.store.database import Connection
from stead.store.runs import NoSuchRun, Progress, RunRow, RunTx
from stead.temporal import TemporalAway
from stead.threads import off_loop

_ENDING_PATIENCE = 10


class _StillEnding(Exception):
    """The conversation's run has stopped and not yet ended, so a message belongs to neither it nor the next."""


async def submit(backend: Backend, caller: Caller, body: Submission, key: str | None, traceparent: str | None) -> str:
    request = await off_loop(_request_hash, body) if key else ""
    try:
        async with backend.db.connection() as connection:
            card = await card_of(connection, body.agent)
        content = await off_loop(_checked_content, card, body)
    except Refused:
        # The agent may have changed since an identical request was accepted. That one's run still stands.
        async with backend.db.transaction() as connection:
            run_id = key and await runs.claim_request(connection, caller.tenant, key, request)
            if not run_id:
                raise
    else:
        async with backend.db.transaction() as connection:
            run_id = key and await runs.claim_request(connection, caller.tenant, key, request)
            if not run_id:
                run_id = await _create(connection, card, caller, body, content, traceparent)
                if key:
                    await runs.bind_request(connection, caller.tenant, key, run_id)
    await dispatch(backend, run_id)
    return run_id


async def send(
    backend: Backend, caller: Caller, run_id: str, body: Message, key: str | None, traceparent: str | None
) -> str:
    """Returns the run that got the message."""
    for _ in range(_ENDING_PATIENCE * 5):
        answered = None
        try:
            async with backend.db.transaction() as connection:
                run = await runs.get(connection, run_id, caller.scope)
                request = digest(run.conversation_id, body.model_dump())
                receiver = key and await runs.claim_request(connection, run.tenant, key, request)
                if not receiver:
                    receiver, answered = await _deliver(await _addressee(connection, run), caller, body, traceparent)
                    if key:
                        await runs.bind_request(connection, run.tenant, key, receiver)
        except _StillEnding:
            await asyncio.sleep(0.2)
            continue
        if answered:
            await backend.temporal.signal(receiver, answered.id, "answer")
        await dispatch(backend, receiver)
        return receiver
    raise Refused(503, "The run is ending. Send the message again, and it will start the next one.", retry_after=2)


def _request_hash(body: Submission) -> str:
    return digest(body.model_dump(mode="json", exclude_unset=True))


def _checked_content(card: AgentCard, body: Submission) -> list[blocks.Block]:
    """Check a submission against its agent, and return its first message. The caller chose its size: use a thread."""
    if card.input_schema is not None and (problem := complaints(card.input_schema, _input(card, body))):
        raise Refused(422, f"The input does not fit the agent {card.name}: {problem}")
    if body.budget and (wider := wider_caps(body.budget, card.budget)):
        allowed = getattr(card.budget, wider[0])
        raise Refused(422, f"budget.{wider[0]}: a run can only narrow the agent's budget, which allows {allowed}.")
    names = [tool.name for tool in card.tools] + (["delegate"] if card.agents else [])
    if unknown := [name for name in body.tools or () if name not in names]:
        raise Refused(422, f"tools: the agent has no tool {unknown[0]!r}. It has: {', '.join(names) or 'none'}.")
    files = [block for attachment in body.attachments for block in attachment.content()]
    return [*blocks.message(body.goal, untrusted=body.untrusted, input=_input(card, body)), *files]


async def _create(
    connection: Connection,
    card: AgentCard,
    caller: Caller,
    body: Submission,
    content: list[blocks.Block],
    traceparent: str | None,
) -> str:
    tx = await open_run(
        connection,
        card,
        caller,
        traceparent,
        tenant=caller.tenant,
        goal=body.goal,
        input=_input(card, body),
        untrusted=body.untrusted,
        business_id=body.business_id,
        user=body.user,
        narrowed=body.budget.model_dump(mode="json", exclude_unset=True) if body.budget else None,
        tools=body.tools,
    )
    await transcript.post(tx, content)
    if body.attachments:
        tx.taint(f"the attachment {visible(body.attachments[0].name)}")
    await tx.flush()
    return tx.run.id


async def _addressee(connection: Connection, run: RunRow) -> RunTx:
    """The conversation's newest run, or the sub-agent of it whose question is the first that is open."""
    waiting = await reviews.still_open(connection, [await runs.latest_id(connection, run.conversation_id)])
    if asker := next((review.run_id for review in waiting if _asks_the_user(review)), None):
        run = await runs.get(connection, asker)
    return await runs.lock_latest(connection, run.conversation_id)


def _asks_the_user(review: Review) -> bool:
    return review.kind == "question" and not review.staff


async def _deliver(tx: RunTx, caller: Caller, body: Message, traceparent: str | None) -> tuple[str, Review | None]:
    if tx.run.stopping:
        raise _StillEnding
    words = blocks.message(body.text, untrusted=body.untrusted)
    answered = None
    if tx.run.ended_at:
        news = await _news(tx)
        tx = await _continue(tx, caller, body, traceparent)
        await transcript.post(tx, [*news, *words])
    else:
        waiting = await reviews.still_open(tx.connection, [tx.run.id])
        questions = [review for review in waiting if review.run_id == tx.run.id and _asks_the_user(review)]
        if questions:
            answer = Ruling(verdict="answer", text=body.text, untrusted=body.untrusted)
            answered = await decisions.decide(tx, questions[0].id, answer, caller, None)
        else:
            tx.spoken_to_by(caller.key_id)
            await transcript.post(tx, words)
            tx.emit("message", role="user", text=body.text)
        if body.untrusted:
            tx.taint("a message")
    await tx.flush()
    return tx.run.id, answered


async def _continue(tx: RunTx, caller: Caller, body: Message, traceparent: str | None) -> RunTx:
    last = tx.run
    last.require_content()
    if last.ancestors:
        raise Refused(409, f"That sub-agent's run has ended. Send the message to {last.root_id}.")
    if last.undoing:
        raise Refused(409, "The run is being undone. Send the message when that has finished.")
    card = await card_of(tx.connection, last.agent)
    carried = {
        "prompt",
        "first_message",
        "next_message",
        "thinking_from",
        "files_from",
        "speakers",
        "measured_messages",
        "measured_tokens",
    }
    return await open_run(
        tx.connection,
        card,
        caller,
        traceparent,
        **handed_on(last),
        conversation_id=last.conversation_id,
        goal=body.text,
        untrusted=body.untrusted,
        notes=last.notes,
        taint=last.taint,
        forked_from=last.forked_from,
        progress=Progress(**last.progress.model_dump(include=carried)),
    )


async def _news(tx: RunTx) -> list[blocks.Block]:
    """What the model does not know about the run that it last saw."""
    run = tx.run
    lines = (
        [f"The previous run ended as {run.reason}. This one has a fresh budget."] if run.status != "resolved" else []
    )
    lines += ledger_news(await effects.of_conversation(tx.connection, run))
    return [blocks.notice("\n".join(lines))] if lines else []


def _input(card: AgentCard, body: Submission) -> object:
    if body.input is None and card.input_schema is not None:
        return {}
    return body.input


async def dispatch(backend: Backend, run_id: str) -> None:
    """Return only when the run is sure to run. Otherwise take it back, so that trying again cannot make two."""
    try:
        async with backend.db.connection() as connection:
            run = await runs.get(connection, run_id)
    except NoSuchRun as error:
        raise TemporalAway("an identical request was taken back") from error
    if run.dispatched:
        return
    try:
        await backend.temporal.start_run(run)
    except TemporalAway:
        async with backend.db.connection() as connection:
            if await runs.take_back(connection, run_id):
                raise
    async with backend.db.connection() as connection:
        if not await runs.mark_dispatched(connection, run_id):
            raise TemporalAway("an identical request was taken back")
