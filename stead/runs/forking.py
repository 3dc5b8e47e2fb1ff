"""Starts a live run from a step of another."""

from stead.core import blocks, events
from stead.core.errors import Conflict, Invalid
from stead.core.ledger import Entry, ledger_news
from stead.core.origins import Source
from stead.core.policy import Caller
from stead.core.progress import Opening, People, Progress, TranscriptMarks
from stead.core.text import digest
from stead.runs import admission
from stead.runs.admission import NewRun, Target, Terms
from stead.runs.idempotency import Once
from stead.runs.requests import Fork
from stead.store import callbacks, effects, family, files, origins, runs, transcript, workspaces
from stead.store.database import Connection, Database
from stead.store.runs import RunRow
from stead.store.transcript import Point
from stead.temporal import Temporal


async def fork(
    db: Database, temporal: Temporal, caller: Caller, run_id: str, body: Fork, key: str | None, traceparent: str | None
) -> str:
    """Start a fork, or find the one that the same request started, and return its id."""
    async with db.transaction() as connection:
        original = await runs.get(connection, run_id, caller.scope)
        once = Once(original.tenant, key, digest("fork", run_id, body.model_dump()))
        fork_id = await once.earlier_run(connection)
        if fork_id is None:
            original = (await runs.lock(connection, run_id)).run
            fork_id = await _create(connection, caller, original, body, traceparent)
            await once.led_to(connection, fork_id)
    await admission.dispatch(db, temporal, fork_id)
    return fork_id


async def _create(connection: Connection, caller: Caller, original: RunRow, body: Fork, traceparent: str | None) -> str:
    point = await _fork_point(connection, original, body)
    card = await admission.card_of(connection, original.agent, caller)
    inherited = await _writes_up_to(connection, original, body.step)
    # With no prompt of its own yet, it freezes the current agent's and drops the thinking bound to the old one.
    progress = Progress(
        step=body.step,
        observed=body.step,
        opening=Opening(screened=body.text is None),
        transcript=TranscriptMarks(first_message=point.segment, next_message=point.seq + 1),
        people=People(speakers=original.progress.people.speakers),
    )
    new = NewRun(
        target=Target.of(card),
        terms=Terms.of(original),
        goal=body.text or original.goal,
        untrusted=original.untrusted,
        key_id=caller.key_id,
        traceparent=traceparent,
        taint=point.taint,
        progress=progress,
        forked_from=original.id,
        forked_at=body.step,
        inherited=[entry.id for entry in inherited],
    )
    tx = await admission.admit(connection, new)
    await transcript.copy(tx, original.conversation_id)
    await origins.copy(tx, original, body.step)
    if attachments := await files.copy_attachments(tx, original, body.step):
        await origins.add(tx, "untrusted", Source(f"the attachment {attachments[0]}"), [])
    tx.emit(events.Forked(run_id=original.id, step=body.step, by=caller.name))
    if body.text is not None:
        await transcript.post(tx, blocks.message(body.text))
        await origins.add_words(tx, origins.MESSAGE, body.text, untrusted=False)
    if news := ledger_news(inherited, await callbacks.outlived(connection, inherited)):
        await transcript.post(tx, [blocks.notice("\n".join(news))])
    if await workspaces.version(connection, original.conversation_id):
        await transcript.post(tx, [blocks.notice("The workspace has been set up afresh: earlier changes are gone.")])
    await tx.flush()
    return tx.run.id


async def _fork_point(connection: Connection, original: RunRow, body: Fork) -> Point:
    """The last message that the fork keeps. Raises `Refused` where the run cannot be forked."""
    original.require_content()
    original.require_a_model()
    if original.ancestors:
        raise Conflict(f"A sub-agent's run cannot be forked. Fork {original.root_id}.")
    first = original.forked_at or 0
    last = original.progress.step
    if not first <= body.step <= last:
        raise Invalid(f"step: this run can be forked after any step from {first} to {last}.")
    if original.undoing:
        raise Conflict("The run is being undone. Fork it when that has finished.")
    point = await transcript.point(connection, original, body.step)
    if point is None:
        raise Conflict("The model has not been shown this run's goal, so there is nothing to fork.")
    if body.text is None and (original.goal_refused or not original.screened):
        raise Conflict("This run's goal has not passed the agent's `input` and `on_goal`. Give `text` to replace it.")
    if blocks.has_calls(point.message):
        raise Conflict(f"Step {body.step} has not finished yet.")
    if point.message["role"] == "assistant" and body.text is None:
        raise Invalid(f"Step {body.step} is the run's answer. Give `text` to go on from it, or an earlier step.")
    return point


async def _writes_up_to(connection: Connection, original: RunRow, step: int) -> list[Entry]:
    """The conversation's writes as far as this step of a run, those of the sub-agents that it had started included."""
    children = await family.started_by(connection, original.id, step)
    onward = await runs.from_here_on(connection, original)
    later = {*onward, *await family.descendants(connection, onward)} - set(children)
    return [
        entry
        for entry in await effects.of_conversation(connection, original)
        if entry.run_id not in later or (entry.run_id == original.id and entry.step <= step)
    ]
