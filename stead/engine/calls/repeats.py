"""Holds back a write that the model asks for again, straight after it has succeeded."""

from collections.abc import Sequence
from datetime import datetime
from itertools import dropwhile

from stead.core import events
from stead.core.calls import Call
from stead.core.ledger import Entry
from stead.engine import tool_results
from stead.engine.judgements import Repeat
from stead.engine.ledger import entries
from stead.engine.services import Services
from stead.store import calls, effects, resumes, runs
from stead.store.database import Connection
from stead.store.runs import RunRow, RunTx
from stead.tools.results import Rendered

WHY = "The agent was told that this write has already happened, and has asked for it again."
_HELD = "This call was not run again, because it has already succeeded. Above is its result."
_ANSWER_NOW = (
    "That is already done. Do not call any function for it again. If the request is complete, answer in one plain"
    " sentence: what did you do?"
)
"""A small model answers this question, where it goes on calling after a bare order to stop. It has to end the call's
own result, since llama.cpp shows the model a message's other text before its results."""


def have_succeeded(twins: Sequence[Entry]) -> list[Entry]:
    return [twin for twin in twins if twin.outcome in ("done", "partial")]


async def find(services: Services, run: RunRow, call: Call, twins: Sequence[Entry]) -> Repeat | None:
    """The write that this call would repeat with nothing having changed since, if there is one.

    `twins` are the conversation's identical writes. A run's sub-agents count as the run, since a model can also
    repeat a write by delegating it twice. A write of a run that this one resumes counts whatever has come between.
    """
    if not (succeeded := have_succeeded(twins)):
        return None
    async with services.db.connection() as connection:
        latest_id: str | None = succeeded[-1].id
        if not await _made_before_a_resume(connection, run, succeeded):
            latest_id = await effects.latest_id(connection, run.root_id)
            if not latest_id or not await _nothing_has_changed(connection, call, succeeded[-1], latest_id):
                return None
        assert latest_id
        earlier = await entries.get(connection, succeeded[-1].id)
    return Repeat(earlier, await tool_results.result_of(earlier), latest_id)


async def _made_before_a_resume(connection: Connection, run: RunRow, writes: Sequence[Entry]) -> bool:
    makers = {write.run_id for write in writes} - {run.id}
    return bool(makers and makers & await resumes.earlier_runs(connection, run.root_id))


async def _nothing_has_changed(connection: Connection, call: Call, earlier: Entry, latest_id: str) -> bool:
    if earlier.id != latest_id and not await _repeats_a_batch(connection, call, earlier, latest_id):
        return False
    earlier_call = await calls.of_effect(connection, earlier)
    assert earlier_call
    theirs = await _lineage(connection, earlier_call)
    ours = await _lineage(connection, call)
    common = next(run_id for run_id in ours if run_id in theirs)
    if theirs[common] >= ours[common]:
        return False  # The model asked for both at once, so it has not seen the first succeed.
    for run_id in ours | theirs:
        if _is_after((await runs.get(connection, run_id)).progress.repetition.moved_on_at, earlier_call.began_at):
            return False
    return True


async def _repeats_a_batch(connection: Connection, call: Call, earlier: Entry, latest_id: str) -> bool:
    """Whether the only writes since `earlier` are the rest of its step, and this call's step asks for the same rest."""
    if earlier.run_id != call.run_id:
        return False
    before = [each for each in await calls.of_step(connection, call.run_id, earlier.step) if not each.read]
    made = list(dropwhile(lambda each: each.effect_id != earlier.id, before))[1:]
    if not made or made[-1].effect_id != latest_id or any(each.error or not each.effect_id for each in made):
        return False
    now = await calls.of_step(connection, call.run_id, call.step)
    asked = [(each.tool, each.arguments) for each in now if each.index > call.index and not each.read]
    return asked[: len(made)] == [(each.tool, each.arguments) for each in made]


def was_told(run: RunRow, call: Call, repeat: Repeat) -> bool:
    """Whether the model had been told of this repeat when it asked for the call."""
    repetition = run.progress.repetition
    return repetition.held_repeat == repeat.latest_id and repetition.held_at < call.step


async def hold_back(tx: RunTx, call: Call, repeat: Repeat, *, trusted: bool) -> None:
    """Answer the call with the first one's result. A plan goes on with that result."""
    earlier = repeat.earlier
    repetition = tx.run.progress.repetition
    if repetition.held_repeat != repeat.latest_id:
        repetition.held_repeat = repeat.latest_id
        repetition.held_at = call.step
    tx.emit(events.RepeatHeld(step=call.step, index=call.index, tool=call.tool, effect_id=earlier.id))
    await tool_results.succeed(
        tx,
        call,
        repeat.result or Rendered("The result was lost."),
        source=tool_results.source_of(call, trusted or repeat.result is None),
        notes=[f"{_HELD}\n\n{_ANSWER_NOW}"],
        write=earlier.fingerprint,
    )


async def reject(tx: RunTx, call: Call, message: str) -> None:
    """Answer a repeat that a reviewer has rejected."""
    advice = "The same call succeeded earlier. Do not call it again."
    note = f"Your first call to {call.tool} succeeded.\n\n{_ANSWER_NOW}"
    await tool_results.fail(tx, call, "rejected", message, advice=advice, note=note, write=call.fingerprint)


async def _lineage(connection: Connection, call: Call) -> dict[str, int]:
    """The call's run and its ancestors, nearest first, each with its step that led to the call."""
    steps = {call.run_id: call.step}
    child_id = call.run_id
    for parent_id in (await runs.get(connection, call.run_id)).ancestors:
        steps[parent_id], _ = await calls.that_started(connection, parent_id, child_id)
        child_id = parent_id
    return steps


def _is_after(one: datetime | None, other: datetime | None) -> bool:
    return one is not None and other is not None and one > other
