"""Starts a run from a submission."""

from stead.core import blocks, tool_names
from stead.core.budget import wider_caps
from stead.core.errors import Invalid, Refused
from stead.core.messages import Block
from stead.core.policy import Caller
from stead.core.records import AgentCard
from stead.core.schema import complaints
from stead.core.text import digest
from stead.runs import admission, attaching, messaging
from stead.runs.admission import NewRun, Target, Terms
from stead.runs.attaching import Attached
from stead.runs.idempotency import Once
from stead.runs.messaging import Delivery
from stead.runs.requests import Message, Submission
from stead.store import concurrency_keys, origins, transcript
from stead.store.cipher import Cipher
from stead.store.database import Connection, Database
from stead.store.runs import NoSuchRun
from stead.temporal import Temporal
from stead.threads import off_loop


class _KeyChangedHands(Exception):
    """The live run with a submission's concurrency key has just begun or stopped, so the transaction starts over."""


async def submit(
    db: Database, temporal: Temporal, caller: Caller, body: Submission, key: str | None, traceparent: str | None
) -> str:
    """Start a run and return its id, or that of the run which the same request started, or which this one joins."""
    once = Once(caller.tenant, key, await off_loop(_request_hash, body) if key else "")
    try:
        async with db.connection() as connection:
            card = await admission.card_of(connection, body.agent, caller)
        words, attached = await off_loop(_checked_content, db.cipher, card, body)
    except Refused:
        if not caller.may_use(body.agent):
            raise
        # The agent may have changed since an identical request was accepted. That one's run still stands.
        async with db.transaction() as connection:
            run_id = await once.earlier_run(connection)
            if run_id is None:
                raise
        await admission.dispatch(db, temporal, run_id)
        return run_id

    new = _new_run(card, caller, body, traceparent)
    while True:
        try:
            async with db.transaction() as connection:
                run_id, delivery = await _place(connection, once, caller, body, new, words, attached)
        except _KeyChangedHands:
            continue
        if delivery:
            await messaging.wake(db, temporal, delivery)
        await admission.dispatch(db, temporal, run_id)
        return run_id


async def _place(
    connection: Connection,
    once: Once,
    caller: Caller,
    body: Submission,
    new: NewRun,
    words: list[Block],
    attached: Attached,
) -> tuple[str, Delivery | None]:
    """Give a submission to a new run or a live one. Returns that run's id, and the delivery if it became a message."""
    if earlier := await once.earlier_run(connection):
        return earlier, None
    delivery = None
    run_id = await _live_run_to_join(connection, caller.tenant, body)
    if run_id is None:
        tx = await admission.admit(connection, new)
        await transcript.post(tx, [*words, *attached.content])
        await attaching.attach(tx, attached, with_goal=True)
        await tx.flush()
        run_id = tx.run.id
    elif body.on_conflict == "message":
        delivery = await _send_goal(connection, run_id, caller, body, words, attached)
    await once.led_to(connection, run_id)
    return run_id, delivery


async def _live_run_to_join(connection: Connection, tenant: str, body: Submission) -> str | None:
    """The run that takes this submission in place of a new one. If none, no other is admitted until we commit."""
    if body.on_conflict == "queue" or body.concurrency_key is None:
        return None
    key = concurrency_keys.scoped(tenant, body.agent, body.concurrency_key)
    if live := await concurrency_keys.first_not_stopping(connection, key):
        return live
    await concurrency_keys.lock(connection, key)
    if await concurrency_keys.first_not_stopping(connection, key):
        raise _KeyChangedHands  # Its lock may not be taken after the key's.
    return None


async def _send_goal(
    connection: Connection, run_id: str, caller: Caller, body: Submission, words: list[Block], attached: Attached
) -> Delivery:
    try:
        tx = await messaging.lock_reader(connection, run_id)
    except NoSuchRun as error:  # It has been taken back.
        raise _KeyChangedHands from error
    if tx.run.halted:
        raise _KeyChangedHands
    await origins.add_input(tx, body.input, untrusted=body.untrusted)
    message = Message(text=body.goal, untrusted=body.untrusted)
    return await messaging.deliver_to_live(tx, caller, message, attached, None if body.input is None else words)


def _request_hash(body: Submission) -> str:
    return digest(body.model_dump(mode="json", exclude_unset=True))


def _checked_content(cipher: Cipher, card: AgentCard, body: Submission) -> tuple[list[Block], Attached]:
    """Check a submission against its agent, and return its first message. The caller chose its size: use a thread."""
    if card.input_schema is not None and (problem := complaints(card.input_schema, _input(card, body))):
        raise Invalid(f"The input does not fit the agent {card.name}: {problem}")
    if body.budget and (wider := wider_caps(body.budget, card.budget)):
        allowed = getattr(card.budget, wider[0])
        raise Invalid(f"budget.{wider[0]}: a run can only narrow the agent's budget, which allows {allowed}.")
    names = [tool.name for tool in card.tools]
    if card.agents:
        names.append(tool_names.DELEGATE)
    unknown = [name for name in body.tools or () if name not in names]
    if unknown and not card.per_user_servers:
        raise Invalid(f"tools: the agent has no tool {unknown[0]!r}. It has: {', '.join(names) or 'none'}.")
    words = blocks.message(body.goal, untrusted=body.untrusted, input=_input(card, body))
    return words, attaching.prepare(cipher, card, body.attachments)


def _new_run(card: AgentCard, caller: Caller, body: Submission, traceparent: str | None) -> NewRun:
    terms = Terms(
        tenant=caller.tenant,
        input=_input(card, body),
        business_id=body.business_id,
        user=body.user,
        narrowed=body.budget.model_dump(mode="json", exclude_unset=True) if body.budget else None,
        tools=body.tools,
        concurrency_key=body.concurrency_key,
    )
    return NewRun(
        target=Target.of(card),
        terms=terms,
        goal=body.goal,
        untrusted=body.untrusted,
        key_id=caller.key_id,
        traceparent=traceparent,
    )


def _input(card: AgentCard, body: Submission) -> object:
    if body.input is None and card.input_schema is not None:
        return {}
    return body.input
