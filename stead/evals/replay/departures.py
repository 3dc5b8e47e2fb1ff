"""Where a replay first leaves its recording, and how the agent differs from the one that was recorded."""

import difflib
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from stead.core import tool_names
from stead.core.text import clip, dumps
from stead.evals.cases import RecordedCall, RecordedPrompt, Recording
from stead.evals.matching import without

BOOKKEEPING = (
    tool_names.UPDATE_NOTES,
    tool_names.READ_RESULT,
    tool_names.FIND_TOOLS,
    tool_names.REMEMBER,
    tool_names.RECALL,
)
"""Tools whose calls are not compared. A model may use them as it likes, since they touch nothing outside the run."""
_FREE_TEXT = (tool_names.ASK_USER, tool_names.ESCALATE, tool_names.DECLINE, tool_names.PROPOSE_PLAN)
"""Tools whose arguments are not compared, since the model words them anew each time."""
# A stand-in fails at once where the tool ran out of time.
_EQUIVALENT_ERRORS = {"timeout": "unavailable"}

Normalize = Callable[[str, RecordedCall], Any]
"""`(agent, call)`: the arguments as the tool would get them, so that 18 and "18.00" are the same amount."""


@dataclass
class Comparison:
    normalize: Normalize
    ignored: Sequence[str]
    followed: int = 0
    """How many recorded calls the replay made before it departed."""

    def departure(self, recorded: Recording, replayed: Recording, inside: str = "") -> str | None:
        """Describe the first place where the replay differs from the recording, or return None."""
        replayed_children = list(replayed.children)
        recorded_children = list(recorded.children)
        for old, new in zip_longest(compared(recorded), compared(replayed)):
            if recorded.ending is None and old is None:
                return None
            if found := self._differs(recorded, replayed, old, new):
                return f"Departs{inside} at step {(new or old).step}: {found}"
            self.followed += 1
            if old.tool != tool_names.DELEGATE:
                continue
            old_child = _take_child(recorded_children, old)
            if old_child is None:
                continue
            new_child = _take_child(replayed_children, new)
            if new_child is None:
                continue
            if found := self.departure(old_child, new_child, f" in the sub-agent {old_child.agent}"):
                return found
            if old.error != new.error:
                return f"Departs{inside} at step {new.step}: the sub-agent {old_child.agent} ended another way."
        if recorded.ending and recorded.ending != replayed.ending:
            ended = replayed.ending or "abandoned"
            return f"Departs{inside} at the end: it ended as {ended}, and the recording as {recorded.ending}."
        return None

    def _differs(
        self, recorded: Recording, replayed: Recording, old: RecordedCall | None, new: RecordedCall | None
    ) -> str | None:
        if old is None or new is None or old.tool != new.tool:
            did = f"called {_shown(new)}" if new else "made no further call"
            expected = _shown(old) if old else "no further call"
            return f"it {did}, where the recording has {expected}."
        if self._arguments(recorded, old) != self._arguments(replayed, new):
            return f"it called {_shown(new)}, where the recording has {_shown(old)}."
        if old.error == "stopped" and (new.asked or not old.asked):
            return None
        if new.error in ("unknown_tool", "invalid_arguments", "invalid_plan") and new.error != old.error:
            return f"{_shown(new)} is now refused, as {new.error}: {clip(new.text, 300)}"
        if new.asked and not old.asked:
            return f"{_shown(new)} now waits for a person."
        if old.asked and not new.asked:
            return f"{_shown(new)} no longer waits for a person."
        # A plan's and a sub-agent's results follow from other calls, which say more.
        if old.tool not in (tool_names.PROPOSE_PLAN, tool_names.DELEGATE) and _outcome(old) != _outcome(new):
            return f"{_shown(new)} gave {new.error or 'a result'}, and in the recording {old.error or 'a result'}."
        return None

    def _arguments(self, run: Recording, call: RecordedCall) -> Any:
        if call.tool in _FREE_TEXT:
            return None
        if call.tool == tool_names.DELEGATE:
            return call.arguments.get("agent")
        return without(self.normalize(run.agent, call), self.ignored)


def compared(run: Recording) -> list[RecordedCall]:
    return [call for call in run.calls if call.tool not in BOOKKEEPING]


def changes(recorded: Recording, replayed: Recording) -> list[str]:
    """How each agent's model, system prompt and tool definitions differ from the recorded ones."""
    old = _prompts_by_agent(recorded)
    new = _prompts_by_agent(replayed)
    found = []
    for agent in old:
        if agent in new:
            found += [f"{agent}: {change}" for change in _changes(old[agent], new[agent])]
    return found


def _prompts_by_agent(root: Recording) -> dict[str, RecordedPrompt]:
    return {run.agent: run.prompt for run in root.family if run.prompt}


def _changes(old: RecordedPrompt, new: RecordedPrompt) -> Iterator[str]:
    if old.model != new.model:
        yield f"the model was {old.model}, and is {new.model}."
    if old.system != new.system:
        yield f"the system prompt changed:\n{_diff(old.system, new.system)}"
    before = {tool["name"]: tool for tool in old.tools}
    after = {tool["name"]: tool for tool in new.tools}
    yield from (f"the tool {name} is gone." for name in before if name not in after)
    yield from (f"the tool {name} is new." for name in after if name not in before)
    for name in before:
        if name not in after:
            continue
        for key, label in (("description", "description"), ("input_schema", "schema")):
            if before[name].get(key) != after[name].get(key):
                yield f"the {label} of {name} changed:\n{_diff(before[name].get(key), after[name].get(key))}"


def _lines(value: Any) -> list[str]:
    if not isinstance(value, str):
        value = json.dumps(value, indent=1)
    return str(value).split("\n")


def _diff(old: Any, new: Any) -> str:
    lines = list(difflib.unified_diff(_lines(old), _lines(new), n=0, lineterm=""))[2:]
    return clip("\n".join(line for line in lines if not line.startswith("@@")), 4000)


def _take_child(children: list[Recording], call: RecordedCall) -> Recording | None:
    """Remove and return the sub-agent's run that this call started."""
    wanted = (call.arguments.get("agent"), call.arguments.get("goal"))
    for position, child in enumerate(children):
        if (child.agent, child.goal) == wanted:
            return children.pop(position)
    return None


def _outcome(call: RecordedCall) -> str | None:
    return _EQUIVALENT_ERRORS.get(call.error or "", call.error)


def _shown(call: RecordedCall) -> str:
    return f"{call.tool} {clip(dumps(call.arguments), 300)}"
