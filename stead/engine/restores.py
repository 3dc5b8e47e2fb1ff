"""Escalates the runs whose record is behind Temporal, because Postgres has been restored from a backup."""

import logging

from stead.core import blocks
from stead.core.budget import Budget
from stead.core.calls import Call
from stead.core.errors import RESTORED, ToolError
from stead.core.records import Ending
from stead.core.text import digest
from stead.engine import user_code
from stead.engine.ledger import entries
from stead.engine.services import Services
from stead.runs.stopping import stop_whatever_was_asked
from stead.store import calls, effects, runs, transcript, upkeep
from stead.store.calls import CALLS
from stead.store.effects import ENTRIES
from stead.store.runs import RunRow, RunTx

log = logging.getLogger(__name__)

ENDING = Ending(
    reason="outcome_unknown",
    detail=f"{RESTORED} The run went further than this record shows, and may have made writes that are not listed."
    " Its history in Temporal names every call.",
)
UNDO_ENDING = Ending(reason="outcome_unknown", detail=f"{RESTORED} This may have been undone already: check first.")
_NOTICE = "Part of the record was lost here. Later calls may have run, so make no write without checking."


async def escalate(services: Services, run_id: str, evidence: str) -> None:
    """Stop a run whose record is behind, and put in doubt each write that it may have gone on to make."""
    token = runs.watermark.set(None)
    try:
        await _escalate(services, run_id, evidence)
    finally:
        runs.watermark.reset(token)


async def _escalate(services: Services, run_id: str, evidence: str) -> None:
    async with services.db.connection() as connection:
        is_missing = await upkeep.missing(connection, [run_id])
    if is_missing:
        await _create_stand_in(services, run_id)
    async with services.db.connection() as connection:
        run = await runs.get(connection, run_id)
        step = await calls.of_step(connection, run_id, run.progress.step)
    unrecorded = [call for call in step if call.result is None and call.effect_id is None]
    fingerprints = {call.index: await _fingerprint_if_write(services, run, call) for call in unrecorded}

    async with runs.locked(services.db, run_id) as tx:
        if tx.run.ended_at or tx.run.stopping == ENDING:
            return
        log.error("The record of run %s is behind its workflow: %s. Was Postgres restored?", run_id, evidence)
        await stop_whatever_was_asked(tx, ENDING)
        for listed in await effects.of_runs(tx.connection, [run_id]):
            if listed.outcome == "pending":  # Its attempts may be among what was lost.
                entry = await entries.get(tx.connection, listed.id)
                entry.inherited_doubt = entry.refused = True
                entry.worker = None
                entry.detail = RESTORED
                await ENTRIES.update(tx.connection, entry)
        for call in await calls.of_step(tx.connection, run_id, run.progress.step):
            if call.result is None and call.effect_id is None and (fingerprint := fingerprints.get(call.index)):
                await _enter_in_doubt(tx, call, fingerprint)
        await transcript.post(tx, [blocks.notice(_NOTICE)])


async def _fingerprint_if_write(services: Services, run: RunRow, call: Call) -> str | None:
    """None for a call that is known not to be a write. Without its tool, only a read or a plan's own call is."""
    deployed = services.as_known(run)
    bound = deployed.find(call.tool, call.version) if deployed else None
    if call.read or services.runtime_tools.of_call(call) or (bound and not bound.writes):
        return None
    try:
        if bound and not call.needs:
            return (await user_code.parse(services, run, bound, call.arguments)).fingerprint
    except ToolError:
        pass
    return digest(call.tool, call.arguments)


async def _enter_in_doubt(tx: RunTx, call: Call, fingerprint: str) -> None:
    """The entry gets the id and the key that the lost one had, since both come from the call's place."""
    entry = entries.new(tx, (call.step, call.index), call.step, call.tool, call.version, call.arguments)
    entry.fingerprint = fingerprint
    entry.review_id = call.review_id
    entry.inherited_doubt = entry.refused = True
    entry.detail = f"{RESTORED} If a reviewer edited the arguments, the edit is lost."
    await ENTRIES.insert(tx.connection, [entry])
    call.effect_id = entry.id
    await CALLS.update(tx.connection, call)


async def _create_stand_in(services: Services, run_id: str) -> None:
    """Give a run that began after the backup a record, from what Temporal knows of it."""
    facts = await services.temporal.facts_of(run_id)
    run = RunRow(
        id=run_id,
        conversation_id=run_id,
        tenant=facts.tenant,
        agent=facts.agent,
        queue=facts.queue,
        business_id=facts.business_id,
        goal="(Lost in a restore.)",
        key_id="unknown",
        budget=Budget(),
        created_at=facts.started_at,
        dispatched=True,
    )
    async with services.db.transaction() as connection:
        await runs.create_if_missing(connection, run)
