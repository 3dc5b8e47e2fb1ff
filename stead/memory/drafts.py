"""The entries that an ended run gives rise to, written from its record with no model call."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from stead.core import tool_names
from stead.core.calls import Call, result_text
from stead.core.text import clean, clip, dumps, signature
from stead.memory import rules
from stead.memory.rules import Observation
from stead.store.memories import MemoryEntry, Scope
from stead.store.runs import RunRow

Events = Sequence[tuple[datetime, dict[str, Any]]]

_BOOKKEEPING = (
    tool_names.REMEMBER,
    tool_names.RECALL,
    tool_names.UPDATE_NOTES,
    tool_names.FIND_TOOLS,
    tool_names.PROPOSE_PLAN,
    tool_names.ESCALATE,
    tool_names.DECLINE,
)
_CALLS_IN_AN_EPISODE = 12


def facts(
    run: RunRow, calls: Sequence[Call], messages: Events, call_events: Events, scope: Scope, lifetime: timedelta
) -> list[MemoryEntry]:
    """Draft an entry for each fact that the run asked to remember, with the observation that supports it.

    `call_events` holds the run's `tool_call` events, which say when each fact was proposed.
    """
    times = {(event["step"], event["index"]): at for at, event in call_events}
    user_messages = [(at, event["text"]) for at, event in messages if event["role"] == "user"]
    # A sub-agent's goal, and its answer, are a model's words.
    if run.ancestors:
        user_messages = user_messages[1:]
    results = [(call.step, _observation(call)) for call in _successful(calls) if call.tool != tool_names.DELEGATE]
    drafted = []
    for call in calls:
        if call.tool == tool_names.REMEMBER and call.result and not call.error:
            at = times[call.step, call.index]
            fact = clean(call.arguments["fact"]).strip()
            seen = [observation for step, observation in results if step < call.step]
            seen += [Observation("user", "The user", text) for when, text in user_messages if when <= at]
            source, observation = rules.support(fact, seen)
            key = clean(call.arguments.get("key", "")).strip() or None
            fields = {"kind": "fact", "key": key, "text": fact, "source": source, "observation": clean(observation)}
            drafted.append(_entry(run, scope, at, lifetime, fields))
    return drafted


def episode(run: RunRow, calls: Sequence[Call], scope: Scope, lifetime: timedelta) -> MemoryEntry:
    """Draft the entry that sums a run up: its goal, the calls that it tried, and its ending."""
    assert run.ended_at
    ended = f"It ended as {run.status}."
    if run.reason:
        ended = f"It ended as {run.status}, {run.reason}."
    tried = [_call_summary(call) for call in calls if call.tool not in _BOOKKEEPING]
    if len(tried) > _CALLS_IN_AN_EPISODE:
        tried = [f"{len(tried) - _CALLS_IN_AN_EPISODE} earlier calls", *tried[-_CALLS_IN_AN_EPISODE:]]
    text = f"Goal: {clip(run.goal, 400)}\nTried: {'; '.join(tried) or 'no tool'}\n{ended} {clip(run.detail or '', 200)}"
    fields = {"kind": "episode", "text": clean(text).strip(), "source": "record", "observation": ended}
    return _entry(run, scope, run.ended_at, lifetime, fields)


def _call_summary(call: Call) -> str:
    summary = signature(call.tool, call.arguments, 100)
    if call.error:
        summary += f" failed ({call.error})"
    return summary


def procedure(run: RunRow, calls: Sequence[Call]) -> str:
    """The calls that worked, as numbered steps."""
    steps = (f"{n}. {signature(call.tool, call.arguments, 150)}" for n, call in enumerate(_successful(calls), start=1))
    return clean("\n".join([f"For a goal like: {clip(run.goal, 400)}", *steps]))


def _successful(calls: Sequence[Call]) -> list[Call]:
    return [call for call in calls if call.result and not call.error and call.tool not in _BOOKKEEPING]


def _observation(call: Call) -> Observation:
    text = result_text(call.result)
    if call.tool == tool_names.ASK_USER:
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
