"""Starts a live run from a step of another."""

from stead.api import submitting
from stead.api.backend import Backend
from stead.api.bodies import Fork
from stead.api.opening import card_of, handed_on, open_run
from stead.core import blocks
from stead.core.errors import Refused
from stead.core.ledger import ledger_news
from stead.core.policy import Caller
from stead.core.text import digest
from stead.store import effects, family, runs, transcript, workspaces
from stead.store.database import Connection
from stead.store.runs import Progress, RunRow


async def fork(
    backend: Backend, caller: Caller, run_id: str, body: Fork, key: str | None, traceparent: str | None
) -> str:
    async with backend.db.transaction() as connection:
        original = await runs.get(connection, run_id, caller.scope)
        request = digest("fork", run_id, body.model_dump())
        forked = key and await runs.claim_request(connection, original.tenant, key, request)
        if not forked:
            forked = await _create(connection, caller, (await runs.lock(connection, run_id)).run, body, traceparent)
            if key:
                await runs.bind_request(connection, original.tenant, key, forked)
    await submitting.dispatch(backend, forked)
    return forked


async def _create(connection: Connection, caller: Caller, original: RunRow, body: Fork, traceparent: str | None) -> str:
    original.require_content()
    if original.ancestors:
        raise Refused(409, f"A sub-agent's run cannot be forked. Fork {original.root_id}.")
    first, last = original.forked_at or 0, original.progress.step
    if not first <= body.step <= last:
        raise Refused(422, f"step: this run can be forked after any step from {first} to {last}.")
    point = await transcript.point(connection, original, body.step)
    if original.undoing:
        raise Refused(409, "The run is being undone. Fork it when that has finished.")
    if point is None:
        raise Refused(409, "The model has not been shown this run's goal, so there is nothing to fork.")
    if any(block["type"] == "tool_use" for block in point.message["content"]):
        raise Refused(409, f"Step {body.step} has not finished yet.")
    if point.message["role"] == "assistant" and body.text is None:
        raise Refused(422, f"Step {body.step} is the run's answer. Give `text` to go on from it, or an earlier step.")

    card = await card_of(connection, original.agent)
    children = await family.started_by(connection, original.id, body.step)
    onward = await runs.from_here_on(connection, original)
    later = {*onward, *await family.descendants(connection, onward)} - set(children)
    earlier = [
        entry
        for entry in await effects.of_conversation(connection, original)
        if entry.run_id not in later or (entry.run_id == original.id and entry.step <= body.step)
    ]
    tx = await open_run(
        connection,
        card,
        caller,
        traceparent,
        **handed_on(original),
        goal=body.text or original.goal,
        untrusted=original.untrusted,
        taint=point.taint,
        forked_from=original.id,
        forked_at=body.step,
        inherited=[entry.id for entry in earlier],
        # With no prompt of its own yet, it freezes the current agent's and drops the thinking bound to the old one.
        progress=Progress(
            speakers=original.progress.speakers,
            screened=body.text is None,
            step=body.step,
            observed=body.step,
            first_message=point.segment,
            next_message=point.seq + 1,
        ),
    )
    await transcript.copy(tx, original.conversation_id)
    tx.emit("forked", run_id=original.id, step=body.step, by=caller.name)
    if body.text is not None:
        await transcript.post(tx, blocks.message(body.text))
    if news := ledger_news(earlier):
        await transcript.post(tx, [blocks.notice("\n".join(news))])
    if await workspaces.version(connection, original.conversation_id):
        await transcript.post(tx, [blocks.notice("The workspace has been set up afresh: earlier changes are gone.")])
    await tx.flush()
    return tx.run.id
