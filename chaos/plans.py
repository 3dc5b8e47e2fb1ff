"""What each run will try, and what its people will do, all drawn from the seed."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

WRITES = ("keyed", "unkeyed", "unkeyed", "reconciled", "gated_keyed", "gated_unkeyed")
TOOLS = ("read", "read", *WRITES)
EDITED_AMOUNT = 1

WEIGHTS = {
    "plain": 70,
    "gateway": 20,
    "pending": 10,
    "planning": 20,
    "delegating": 20,
    "compacting": 15,
    "remembering": 20,
    "repeating": 22,
    "large_csv": 1,
    "large_result": 1,
    "large_input": 1,
}
NEIGHBOUR_KINDS = ("large_csv", "large_result", "large_input")
_USERS = 3
_CALLBACKS = ("early", "early", "repeated", "returned", "racing", "lost", "lost", "polled")
"""Early and lost ones come twice, since a fault can keep any one write from being accepted."""


@dataclass(frozen=True)
class Planned:
    tool: str
    token: str
    """Names this call, and no other, in the target's log."""
    amount: int = 1
    seconds: float = 0
    verdict: str = "approve"
    """`approve`, `edit` or `reject`, if a reviewer is asked."""
    child: "Plan | None" = None
    """For `delegate`, what the sub-agent will try."""
    callback: str | None = None
    """For a pending write, how the target calls back."""

    @property
    def gated(self) -> bool:
        return self.tool.startswith("gated")

    @property
    def writes(self) -> bool:
        return self.tool in (*WRITES, "gated_numbers", "bulk") or self.callback is not None

    @property
    def fact(self) -> str:
        """What `remember` proposes."""
        return f"The plan has a parcel with the number {self.token}."


@dataclass(frozen=True)
class Plan:
    goal: str
    steps: list[list[Planned]]
    """The calls of each reply. A planning agent proposes each list as one plan."""
    cancel_after: float | None = None
    kind: str = "plain"
    agent: str = "chaos"
    user: str | None = None

    @property
    def family(self) -> list["Plan"]:
        """This plan and its sub-agents'."""
        return [self, *(call.child for step in self.steps for call in step if call.child)]

    @property
    def calls(self) -> dict[str, Planned]:
        """Its calls and its sub-agents', by token."""
        return {call.token: call for plan in self.family for step in plan.steps for call in step}

    @property
    def is_neighbour(self) -> bool:
        return self.kind in NEIGHBOUR_KINDS

    def times_asked(self, token: str) -> int:
        return sum(call.token == token for plan in self.family for step in plan.steps for call in step)


def deal(rng: random.Random, weights: Mapping[str, int], kinds: Sequence[str], count: int) -> list[str]:
    """Choose `count` kinds by weight, in random order. Each kind is there at least once, if there is room."""
    dealt = rng.sample(list(kinds), min(count, len(kinds)))
    dealt += rng.choices(kinds, [weights[kind] for kind in kinds], k=count - len(dealt))
    rng.shuffle(dealt)
    return dealt


def draw_all(rng: random.Random, kinds: Sequence[str], count: int) -> list[Plan]:
    """Draw `count` plans. The first of each kind is never cancelled, so that every kind is seen through."""
    drawn = []
    seen = set()
    for number, kind in enumerate(deal(rng, WEIGHTS, kinds, count)):
        plan = _draw(rng, str(number), kind)
        if kind in seen and rng.random() < 0.15:
            plan = replace(plan, cancel_after=rng.random() * 3)
        seen.add(kind)
        drawn.append(plan)
    return drawn


def draw_for_deploy(rng: random.Random, release: int) -> list[Plan]:
    """Draw a run of the agent that the deploy removes, one that delegates to what it removes, and one of what it adds.

    The first two begin with a gated call, which holds them until the deploy is over.
    """
    stranded, retiring, added = (f"deploy{release}.{number}" for number in range(3))
    child = Plan(f"plan {retiring}.0.1", [], agent=f"helper-{release - 1}")
    delegation = [Planned("gated_keyed", f"{retiring}.0.0"), Planned("delegate", f"{retiring}.0.1", child=child)]
    gated = [Planned("gated_unkeyed", f"{stranded}.0.0")]
    return [
        Plan(f"plan {stranded}", [gated], kind="removed_agent", agent=f"seasonal-{release - 1}"),
        Plan(f"plan {retiring}", [delegation], kind="removed_sub_agent", agent="delegating"),
        Plan(f"plan {added}", _steps(rng, added, 2), kind="added_agent", agent=f"seasonal-{release}"),
    ]


def _draw(rng: random.Random, name: str, kind: str) -> Plan:
    plan = Plan(f"plan {name}", [], kind=kind, agent=kind)
    match kind:
        case "plain":
            return replace(plan, agent="chaos", steps=_steps(rng, name, rng.randint(1, 3)))
        case "pending":
            order = rng.sample(_CALLBACKS, len(_CALLBACKS))
            writes = [_pending(rng, f"{name}.{number}", callback) for number, callback in enumerate(order)]
            return replace(plan, steps=[writes[:4], [Planned("sleep", f"{name}.nap", seconds=1), *writes[4:]]])
        case "planning":
            return replace(plan, steps=[_proposal(rng, f"{name}.{step}") for step in range(rng.randint(1, 2))])
        case "delegating":
            delegations = [_delegation(rng, f"{name}.child{index}") for index in range(rng.randint(1, 2))]
            return replace(plan, steps=[delegations, *_steps(rng, name, rng.randint(0, 1))])
        case "compacting":
            steps = [[_call(rng, f"{name}.{step}.0"), Planned("read_page", f"{name}.{step}.1")] for step in range(3)]
            return replace(plan, steps=steps)
        case "remembering":
            memory = [Planned("recall", f"{name}.recall"), Planned("remember", f"{name}.fact")]
            return replace(plan, steps=[memory, *_steps(rng, name, 1)], user=f"user-{rng.randrange(_USERS)}")
        case "repeating":
            # Never edited, since the next request would then differ from what was done.
            write = replace(_call(rng, f"{name}.0.0", WRITES), verdict="approve")
            # Four times, so that a review opens even if a fault makes the first one fail.
            return replace(plan, agent="chaos", steps=[[write]] * 4)
        case "gateway":
            return replace(plan, steps=[[_call(rng, f"{name}.0.0", WRITES)]], user=f"caller-{name}")
        case "large_csv":
            return replace(plan, agent="oversized", steps=[[Planned("gated_numbers", f"{name}.0.0")]])
        case "large_result":
            return replace(plan, agent="oversized", steps=[[Planned("bulk", f"{name}.0.0")]])
        case "large_input":
            return replace(plan, agent="oversized", steps=_steps(rng, name, 1))
    raise ValueError(f"There is no kind of run called {kind}.")


def _call(rng: random.Random, token: str, tools: Sequence[str] = TOOLS) -> Planned:
    call = Planned(rng.choice(tools), token, rng.randint(2, 99), rng.random() * 0.6)
    if call.gated:
        return replace(call, verdict=rng.choice(["approve", "approve", "edit", "reject"]))
    return call


def _pending(rng: random.Random, token: str, callback: str) -> Planned:
    tools = ["pending_keyed", "pending_unkeyed"]
    if callback in ("lost", "polled"):
        tools = [f"pending_{callback}"]
    return replace(_call(rng, token, tools), callback=callback)


def _steps(rng: random.Random, name: str, count: int) -> list[list[Planned]]:
    return [[_call(rng, f"{name}.{step}.{index}") for index in range(rng.choice([1, 1, 2]))] for step in range(count)]


def _proposal(rng: random.Random, name: str) -> list[Planned]:
    """Draw the steps of one `propose_plan`. A reviewer who rejects one of them rejects them all."""
    calls = [_call(rng, f"{name}.{index}") for index in range(rng.randint(2, 3))]
    if any(call.verdict == "reject" for call in calls):
        return [replace(call, verdict="reject") for call in calls]
    return calls


def _delegation(rng: random.Random, token: str) -> Planned:
    return Planned("delegate", token, child=Plan(f"plan {token}", _steps(rng, token, 1), agent="helper"))
