"""Where a replay first leaves its recording, and how the agent differs from the one that was recorded."""

import difflib
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from stead.core.text import clip, dumps
from stead.evals.cases import RecordedCall, RecordedPrompt, Recording
from stead.evals.matching import without

BOOKKEEPING = ("update_notes", "read_result", "find_tools", "remember", "recall")
"""A model may use these as it likes. They touch nothing outside the run."""
_WORDED = ("ask_user", "escalate", "decline", "propose_plan")
# A stand-in fails at once where the tool ran out of time.
_ALIKE = {"timeout": "unavailable"}

Normal = Callable[[str, RecordedCall], Any]
"""`(agent, call)`: the arguments as the tool would get them, so that 18 and "18.00" are the same amount."""


@dataclass
class Comparison:
    normal: Normal
    ignored: Sequence[str]
    followed: int = 0
    """How many recorded calls the replay made before it departed."""

    def departure(self, was: Recording, now: Recording, inside: str = "") -> str | None:
        children = list(now.children)
        waiting = list(was.children)
        for old, new in zip_longest(compared(was), compared(now)):
            if was.ending is None and old is None:
                return None
            if found := self._differs(was, now, old, new):
                return f"Departs{inside} at step {(new or old).step}: {found}"
            self.followed += 1
            if old.tool == "delegate" and (first := _take(waiting, old)) and (second := _take(children, new)):
                if found := self.departure(first, second, f" in the sub-agent {first.agent}"):
                    return found
                if old.error != new.error:
                    return f"Departs{inside} at step {new.step}: the sub-agent {first.agent} ended another way."
        if was.ending and was.ending != now.ending:
            ended = now.ending or "abandoned"
            return f"Departs{inside} at the end: it ended as {ended}, and the recording as {was.ending}."
        return None

    def _differs(
        self, was: Recording, now: Recording, old: RecordedCall | None, new: RecordedCall | None
    ) -> str | None:
        if old is None or new is None or old.tool != new.tool:
            did = f"called {_shown(new)}" if new else "made no further call"
            return f"it {did}, where the recording {f'has {_shown(old)}' if old else 'has no further call'}."
        if self._arguments(was, old) != self._arguments(now, new):
            return f"it called {_shown(new)}, where the recording has {_shown(old)}."
        if old.error == "stopped" and (new.asked or not old.asked):
            return None
        if new.error in ("unknown_tool", "invalid_arguments", "invalid_plan") and new.error != old.error:
            return f"{_shown(new)} is now refused, as {new.error}: {clip(new.text, 300)}"
        if old.asked != new.asked:
            return f"{_shown(new)} {'now waits for a person' if new.asked else 'no longer waits for a person'}."
        # A plan's and a sub-agent's results follow from other calls, which say more.
        if old.tool not in ("propose_plan", "delegate") and _outcome(old) != _outcome(new):
            return f"{_shown(new)} gave {new.error or 'a result'}, and in the recording {old.error or 'a result'}."
        return None

    def _arguments(self, run: Recording, call: RecordedCall) -> Any:
        if call.tool in _WORDED:
            return None
        if call.tool == "delegate":
            return call.arguments.get("agent")
        return without(self.normal(run.agent, call), self.ignored)


def compared(run: Recording) -> list[RecordedCall]:
    return [call for call in run.calls if call.tool not in BOOKKEEPING]


def changes(was: Recording, now: Recording) -> list[str]:
    """How each agent's model, system prompt and tool definitions differ from the recorded ones."""
    old, new = ({run.agent: run.prompt for run in root.family if run.prompt} for root in (was, now))
    return [f"{agent}: {change}" for agent in old if agent in new for change in _changes(old[agent], new[agent])]


def _changes(old: RecordedPrompt, new: RecordedPrompt) -> Iterator[str]:
    if old.model != new.model:
        yield f"the model was {old.model}, and is {new.model}."
    if old.system != new.system:
        yield f"the system prompt changed:\n{_diff(old.system, new.system)}"
    before, after = ({tool["name"]: tool for tool in prompt.tools} for prompt in (old, new))
    yield from (f"the tool {name} is gone." for name in before if name not in after)
    yield from (f"the tool {name} is new." for name in after if name not in before)
    for name in (name for name in before if name in after):
        for key, label in (("description", "description"), ("input_schema", "schema")):
            if before[name].get(key) != after[name].get(key):
                yield f"the {label} of {name} changed:\n{_diff(before[name].get(key), after[name].get(key))}"


def _diff(old: Any, new: Any) -> str:
    sides = [(side if isinstance(side, str) else json.dumps(side, indent=1)).split("\n") for side in (old, new)]
    lines = list(difflib.unified_diff(sides[0], sides[1], n=0, lineterm=""))[2:]
    return clip("\n".join(line for line in lines if not line.startswith("@@")), 4000)


def _take(children: list[Recording], call: RecordedCall) -> Recording | None:
    wanted = (call.arguments.get("agent"), call.arguments.get("goal"))
    position = next((at for at, child in enumerate(children) if (child.agent, child.goal) == wanted), None)
    return None if position is None else children.pop(position)


def _outcome(call: RecordedCall) -> str | None:
    return _ALIKE.get(call.error or "", call.error)


def _shown(call: RecordedCall) -> str:
    return f"{call.tool} {clip(dumps(call.arguments), 300)}"
