"""Starts a run from a submission."""

from stead.core import blocks, tool_names
from stead.core.budget import wider_caps
from stead.core.errors import Invalid, Refused
from stead.core.messages import Block
from stead.core.policy import Caller
from stead.core.records import AgentCard
from stead.core.schema import complaints
from stead.core.text import digest, visible
from stead.runs import admission
from stead.runs.admission import NewRun, Target, Terms
from stead.runs.idempotency import Once
from stead.runs.requests import Submission
from stead.store import transcript
from stead.store.database import Database
from stead.temporal import Temporal
from stead.threads import off_loop


async def submit(
    db: Database, temporal: Temporal, caller: Caller, body: Submission, key: str | None, traceparent: str | None
) -> str:
    """Start a run, or find the one that the same request started, and return its id."""
    once = Once(caller.tenant, key, await off_loop(_request_hash, body) if key else "")
    try:
        async with db.connection() as connection:
            card = await admission.card_of(connection, body.agent)
        content = await off_loop(_checked_content, card, body)
    except Refused:
        # The agent may have changed since an identical request was accepted. That one's run still stands.
        async with db.transaction() as connection:
            run_id = await once.earlier_run(connection)
            if run_id is None:
                raise
    else:
        async with db.transaction() as connection:
            run_id = await once.earlier_run(connection)
            if run_id is None:
                tx = await admission.admit(connection, _new_run(card, caller, body, traceparent))
                await transcript.post(tx, content)
                if body.attachments:
                    tx.taint(f"the attachment {visible(body.attachments[0].name)}")
                await tx.flush()
                run_id = tx.run.id
                await once.led_to(connection, run_id)
    await admission.dispatch(db, temporal, run_id)
    return run_id


def _request_hash(body: Submission) -> str:
    return digest(body.model_dump(mode="json", exclude_unset=True))


def _checked_content(card: AgentCard, body: Submission) -> list[Block]:
    """Check a submission against its agent, and return its first message. The caller chose its size: use a thread."""
    if card.input_schema is not None and (problem := complaints(card.input_schema, _input(card, body))):
        raise Invalid(f"The input does not fit the agent {card.name}: {problem}")
    if body.budget and (wider := wider_caps(body.budget, card.budget)):
        allowed = getattr(card.budget, wider[0])
        raise Invalid(f"budget.{wider[0]}: a run can only narrow the agent's budget, which allows {allowed}.")
    names = [tool.name for tool in card.tools]
    if card.agents:
        names.append(tool_names.DELEGATE)
    if unknown := [name for name in body.tools or () if name not in names]:
        raise Invalid(f"tools: the agent has no tool {unknown[0]!r}. It has: {', '.join(names) or 'none'}.")
    files = [block for attachment in body.attachments for block in attachment.content()]
    return [*blocks.message(body.goal, untrusted=body.untrusted, input=_input(card, body)), *files]


def _new_run(card: AgentCard, caller: Caller, body: Submission, traceparent: str | None) -> NewRun:
    terms = Terms(
        tenant=caller.tenant,
        input=_input(card, body),
        business_id=body.business_id,
        user=body.user,
        narrowed=body.budget.model_dump(mode="json", exclude_unset=True) if body.budget else None,
        tools=body.tools,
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
