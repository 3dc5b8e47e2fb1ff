"""Goes on with a run that ended unresolved, as its conversation's next run."""

from stead.core import blocks, events
from stead.core.budget import Budget, overlaid, unspent, wider_caps
from stead.core.errors import RESTORED, Conflict, Invalid
from stead.core.ledger import ledger_news
from stead.core.messages import Block
from stead.core.policy import Caller
from stead.core.progress import Progress
from stead.runs import admission
from stead.runs.admission import NewRun, Target, Terms
from stead.store import callbacks, effects, resumes, runs, transcript, upkeep
from stead.store.database import Connection, Database
from stead.store.runs import RunRow
from stead.temporal import Temporal


async def resume(
    db: Database, temporal: Temporal, caller: Caller, run_id: str, renewed: Budget | None, traceparent: str | None
) -> str:
    """Start the run that resumes this one, or find it, and return its id."""
    async with db.transaction() as connection:
        conversation_id = (await runs.get(connection, run_id, caller.scope)).conversation_id
        latest = (await runs.lock_latest(connection, conversation_id)).run
        next_id = (await resumes.links(connection, [run_id])).get(run_id)
        if next_id is None:
            if latest.id != run_id:
                raise Conflict(f"The conversation has gone on since. Its latest run is {latest.id}.")
            next_id = await _admit(connection, caller, latest, renewed, traceparent)
    await admission.dispatch(db, temporal, next_id)
    return next_id


async def _admit(
    connection: Connection, caller: Caller, last: RunRow, renewed: Budget | None, traceparent: str | None
) -> str:
    _require_resumable(last)
    card = await admission.card_of(connection, last.agent, caller)
    new = NewRun(
        target=Target.of(card),
        terms=Terms.of(last),
        goal=last.goal,
        untrusted=last.untrusted,
        key_id=caller.key_id,
        traceparent=traceparent,
        conversation_id=last.conversation_id,
        taint=last.taint,
        notes=last.notes,
        progress=_progress_after(last),
        forked_from=last.forked_from,
        budget=await _budget(connection, last, card.budget, renewed),
    )
    tx = await admission.admit(connection, new)
    await resumes.add(connection, new.id, last.id)
    tx.emit(events.Resumed(run_id=last.id, by=caller.name, key_id=caller.key_id))
    if last.screened:  # Otherwise the goal is still unread, and is all that there is to say.
        await transcript.post(tx, [await _notice(connection, last)])
    await tx.flush()
    return new.id


async def _notice(connection: Connection, last: RunRow) -> Block:
    entries = await effects.of_conversation(connection, last)
    lines = [
        f"The previous run ended as {last.reason}, and has been resumed. Go on from where it stopped."
        " Do not repeat what has already been done.",
        *ledger_news(entries, await callbacks.outlived(connection, entries)),
    ]
    return blocks.notice("\n".join(lines))


def _require_resumable(run: RunRow) -> None:
    run.require_content()
    run.require_a_model()
    if run.ancestors:
        raise Conflict(f"A sub-agent's run cannot be resumed. Resume {run.root_id}.")
    if not run.ended_at:
        raise Conflict("The run has not ended, so there is nothing to resume.")
    if run.status == "resolved":
        raise Conflict("The run was resolved, so there is nothing to resume. Send it a message to go on.")
    if run.undoing:
        raise Conflict("The run is being undone. Resume it when that has finished.")
    if run.reason == "outcome_unknown" and RESTORED in (run.detail or ""):
        raise Conflict("A restore has lost writes of this run, so it could repeat them. Finish it by hand.")
    if run.goal_refused:
        raise Conflict("The run's goal did not pass the agent's `input` or `on_goal`. Submit it again.")


def _progress_after(last: RunRow) -> Progress:
    progress = last.progress.for_next_run()
    progress.opening.resumes = True
    progress.opening.screened = last.screened
    progress.people.stopped_by_reviewer = last.progress.people.stopped_by_reviewer
    if last.reason == "approval_refused":
        progress.people.stopped_by_reviewer = last.id
    return progress


async def _budget(connection: Connection, last: RunRow, agents: Budget, renewed: Budget | None) -> Budget:
    """What the run left, with the caps that `renewed` names. If it names none, the budget of a new run."""
    named = renewed or Budget()
    if wider := wider_caps(named, agents):
        raise Invalid(f"budget: {wider[0]} can be at most the agent's, which is {getattr(agents, wider[0])}.")
    if renewed and not renewed.model_fields_set:
        return admission.narrowed_budget(agents, last.narrowed)
    seconds = await upkeep.seconds_used(connection, last)
    left, spent = unspent(last.budget, last.usage, seconds)
    if spent := [cap for cap in spent if cap not in named.model_fields_set]:
        raise Conflict(
            f"Nothing is left of the run's budget for {' and '.join(spent)}."
            " Give `budget` with new caps, or as {} to renew them all."
        )
    return overlaid(named, left)
