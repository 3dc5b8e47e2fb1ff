"""The entries that an ended run gives rise to, written from its record with no model call."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from stead.core.calls import Call, result_text
from stead.core.text import clean, clip, dumps, signature
from stead.memory import rules
from stead.memory.rules import Observation
from stead.store.memories import MemoryEntry, Scope
from stead.store.runs import RunRow

Events = Sequence[tuple[datetime, dict[str, Any]]]

_BOOKKEEPING = ("remember", "recall", "update_notes", "find_tools", "propose_plan", "escalate", "decline")
_STEPS_TOLD = 12


def facts(
    run: RunRow, calls: Sequence[Call], messages: Events, asked: Events, scope: Scope, lifetime: timedelta
) -> list[MemoryEntry]:
    """`asked` holds the run's `tool_call` events, which say when each fact was proposed."""
    times = {(event["step"], event["index"]): at for at, event in asked}
    # A sub-agent's goal, and its answer, are a model's words.
    said = [(at, event["text"]) for at, event in messages if event["role"] == "user"][bool(run.ancestors) :]
    results = [(call.step, _observation(call)) for call in _worked(calls) if call.tool != "delegate"]
    drafted = []
    for call in calls:
        if call.tool == "remember" and call.result and not call.error:
            at, fact = times[call.step, call.index], clean(call.arguments["fact"]).strip()
            seen = [observation for step, observation in results if step < call.step]
            seen += [Observation("user", "The user", text) for when, text in said if when <= at]
            source, observation = rules.support(fact, seen)
            key = clean(call.arguments.get("key", "")).strip() or None
            fields = {"kind": "fact", "key": key, "text": fact, "source": source, "observation": clean(observation)}
            drafted.append(_entry(run, scope, at, lifetime, fields))
    return drafted


def episode(run: RunRow, calls: Sequence[Call], scope: Scope, lifetime: timedelta) -> MemoryEntry:
    assert run.ended_at
    ended = f"It ended as {run.status}" + (f", {run.reason}." if run.reason else ".")
    tried = [
        signature(call.tool, call.arguments, 100) + (f" failed ({call.error})" if call.error else "")
        for call in calls
        if call.tool not in _BOOKKEEPING
    ]
    if len(tried) > _STEPS_TOLD:
        tried = [f"{len(tried) - _STEPS_TOLD} earlier calls", *tried[-_STEPS_TOLD:]]
    text = f"Goal: {clip(run.goal, 400)}\nTried: {'; '.join(tried) or 'no tool'}\n{ended} {clip(run.detail or '', 200)}"
    fields = {"kind": "episode", "text": clean(text).strip(), "source": "record", "observation": ended}
    return _entry(run, scope, run.ended_at, lifetime, fields)


def procedure(run: RunRow, calls: Sequence[Call]) -> str:
    """The calls that worked, as numbered steps."""
    steps = (f"{n}. {signature(call.tool, call.arguments, 150)}" for n, call in enumerate(_worked(calls), start=1))
    return clean("\n".join([f"For a goal like: {clip(run.goal, 400)}", *steps]))


def _worked(calls: Sequence[Call]) -> list[Call]:
    return [call for call in calls if call.result and not call.error and call.tool not in _BOOKKEEPING]


def _observation(call: Call) -> Observation:
    text = result_text(call.result)
    if call.tool == "ask_user":
        return Observation("user", "The user", text, call.arguments["question"])
    return Observation("tool", f"{call.tool} at step {call.step}", text, dumps(list(call.arguments.values())))


def _entry(run: RunRow, scope: Scope, at: datetime, lifetime: timedelta, fields: dict[str, Any]) -> MemoryEntry:
    assert run.ended_at
    return MemoryEntry(
        tenant=run.tenant,
        scope=scope,
        user=run.user,
        agent=run.agent,
        run_id=run.id,
        taint=run.taint,
        created_at=at,
        expires_at=run.ended_at + lifetime,
        **fields,
    )
