"""What each run will try, and what its people will do, all drawn from the seed."""

import random
import time
from dataclasses import dataclass

from stead.testing import Call, Reply, Request

TOOLS = ("read", "read", "keyed", "unkeyed", "unkeyed", "reconciled", "gated_keyed", "gated_unkeyed")
EDITED_AMOUNT = 1


@dataclass(frozen=True)
class Planned:
    tool: str
    token: str
    """Names this call, and no other, in the target's log."""
    amount: int
    seconds: float
    verdict: str
    """`approve`, `edit` or `reject`, if the call is gated."""


@dataclass(frozen=True)
class Plan:
    goal: str
    steps: list[list[Planned]]
    cancel_after: float | None

    @property
    def calls(self) -> dict[str, Planned]:
        return {call.token: call for step in self.steps for call in step}


def draw(rng: random.Random, number: int) -> Plan:
    def call(step: int, index: int) -> Planned:
        verdict = rng.choice(["approve", "approve", "edit", "reject"])
        return Planned(rng.choice(TOOLS), f"{number}.{step}.{index}", rng.randint(2, 99), rng.random() * 0.6, verdict)

    steps = [[call(step, index) for index in range(rng.choice([1, 1, 2]))] for step in range(rng.randint(1, 3))]
    return Plan(f"plan {number}", steps, rng.random() * 3 if rng.random() < 0.15 else None)


@dataclass(frozen=True)
class Asked:
    """A request that reached the model."""

    goal: str
    step: int
    worker: str
    at: float


class Script:
    """The model: it follows each run's plan whatever the results are, and notes every request."""

    def __init__(self, plans: list[Plan]) -> None:
        self.asked: list[Asked] = []
        self._plans = {plan.goal: plan for plan in plans}

    def __call__(self, request: Request) -> Reply:
        plan = self._plans[request.goal.strip()]
        key = request.headers.get("x-api-key") or request.headers["authorization"].removeprefix("Bearer ")
        self.asked.append(Asked(plan.goal, request.turn + 1, key, time.time() - (time.monotonic() - request.at)))
        if request.turn == len(plan.steps):
            return Reply("Done.")
        calls = [Call(c.tool, token=c.token, amount=c.amount, seconds=c.seconds) for c in plan.steps[request.turn]]
        return Reply(*calls, delay=0.05)
