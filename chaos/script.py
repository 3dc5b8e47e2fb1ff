"""The model: it follows each run's plan whatever the results are, and notes every request."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from chaos import neighbour
from chaos.plans import Plan, Planned
from stead.testing import Call, Reply, Request

_GOAL = re.compile(r"plan \S+")
_TURN = re.compile(r"Turn (\d+)\.")
_ASKS_FOR_SUMMARY = "Write that summary now"


@dataclass(frozen=True)
class Asked:
    """A request that reached the model."""

    goal: str
    reply: str
    """The text of its reply, which no other step of the run has."""
    worker: str
    at: float


class Script:
    def __init__(self, plans: list[Plan]) -> None:
        self.asked: list[Asked] = []
        self.traps: list[Callable[[Asked], None]] = []
        """Each is called between a request and its reply."""
        self._plans = {member.goal: member for plan in plans for member in plan.family}

    def __call__(self, request: Request) -> Reply:
        plan = self._plans[_GOAL.findall(request.goal)[0]]
        turns = _turns_taken(request)
        calls = []
        if _ASKS_FOR_SUMMARY in request.text:
            text = f"Summary of {turns} turns."
        else:
            text = f"Turn {turns + 1}."
            calls = _calls(plan, turns)
        key = request.headers.get("x-api-key") or request.headers["authorization"].removeprefix("Bearer ")
        asked = Asked(plan.goal, text, key, time.time() - (time.monotonic() - request.at))
        self.asked.append(asked)
        for trap in list(self.traps):
            trap(asked)
        return Reply(text, *calls, delay=0.05)


def _turns_taken(request: Request) -> int:
    """Read the number in the model's latest reply. Counting replies would go wrong after a compaction."""
    for message in reversed(request.messages):
        if message["role"] == "assistant":
            return int(_TURN.findall(message["content"][0]["text"])[0])
    return 0


def _calls(plan: Plan, turn: int) -> list[Call]:
    if turn == len(plan.steps):
        return []
    step = plan.steps[turn]
    if plan.kind == "planning":
        return [Call("propose_plan", steps=[{"tool": call.tool, "arguments": _arguments(call)} for call in step])]
    return [Call(call.tool, _arguments(call)) for call in step]


def _arguments(call: Planned) -> dict[str, Any]:
    if call.child:
        return {"agent": call.child.agent, "goal": call.child.goal}
    if call.tool == "remember":
        return {"fact": call.fact}
    if call.tool == "sleep":
        return {"seconds": call.seconds, "reason": call.token}
    if call.tool == "recall":
        return {"query": "The plan has a parcel."}
    arguments: dict[str, Any] = {"token": call.token, "amount": call.amount, "seconds": call.seconds}
    if call.tool == "gated_numbers":
        arguments["numbers"] = neighbour.NUMBERS
    return arguments
