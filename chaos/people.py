"""The client who submits and cancels a run, and the reviewer who decides for it. Both use only the REST API."""

import asyncio
import time
from collections.abc import Container
from dataclasses import dataclass, field
from typing import Any

import httpx2

from chaos import neighbour
from chaos.callers import Answer, Caller
from chaos.faults import Fault
from chaos.plans import EDITED_AMOUNT, Plan
from chaos.target import Target

Json = dict[str, Any]
LIVE = ("running", "waiting")
REPEAT_WARNING = "The identical call already succeeded"
_CONSOLIDATION_SECONDS = 90
_JANITOR_SECONDS = 90


@dataclass(frozen=True)
class Delivery:
    """A callback that Stead has answered."""

    token: str
    says: str
    """`result` or `error`."""
    accepted: bool
    at: float


@dataclass
class Story:
    """One run: its plan, what its people did, and at the end its record."""

    plan: Plan
    run: Json | None = None
    events: list[Json] = field(default_factory=list)
    """The run's and its sub-agents', each with the `goal` of its own run."""
    approved: dict[str, tuple[int, float]] = field(default_factory=dict)
    """For a token, the amount that was approved and when the approval was first sent."""
    children: list[Json] = field(default_factory=list)
    memories: list[Json] = field(default_factory=list)
    waited_for: set[str] = field(default_factory=set)
    """The kinds that the client saw in `waiting_for`."""
    rejected_repeats: set[str] = field(default_factory=set)
    """The reviews that were rejected for their warning of a repeat."""
    refusals: int = 0
    """How many of its submissions were refused for their size, as they should be."""
    on_hold: bool = False
    """The reviewer leaves its reviews open for now."""
    deliveries: list[Delivery] = field(default_factory=list)
    answers: list[Answer] = field(default_factory=list)
    """What a gateway's caller was told."""
    earlier_runs: list[Json] = field(default_factory=list)
    """Those that the same call of a gateway had started before `run`, oldest first."""

    def accepted_callbacks(self, token: str) -> set[str]:
        return {delivery.says for delivery in self.deliveries if delivery.token == token and delivery.accepted}


class People:
    def __init__(self, http: httpx2.AsyncClient, target: Target, faults: list[Fault]) -> None:
        self.bad_answers: list[str] = []
        self._http = http
        self._target = target
        self._faults = faults
        self._as_neighbour: dict[str, str] = {}

    async def admit_neighbour(self) -> None:
        """Give the neighbour a key. All other runs are the operator's, in the tenant `default`."""
        made = await self.ask("POST", "keys", json={"tenant": neighbour.TENANT, "name": "chaos", "roles": ["submit"]})
        self._as_neighbour = {"Authorization": f"Bearer {made['key']}"}

    async def see_through(self, story: Story) -> None:
        plan = story.plan
        if plan.kind == "gateway":
            await self._see_call_through(story)
            return
        story.run = await self._submit(story)
        path = f"runs/{story.run['id']}"
        async with asyncio.TaskGroup() as group:
            if plan.cancel_after is not None:
                group.create_task(self._cancel(path, plan.cancel_after))
            while story.run["status"] in LIVE:
                story.waited_for |= {wait["kind"] for wait in story.run.get("waiting_for", [])}
                if not story.on_hold:
                    for review in story.run["reviews"]:
                        await self._decide(story, review)
                if story.run["status"] == "waiting":
                    await asyncio.sleep(0.3)
                story.run = await self.ask("GET", path, params={"wait": 5})

    async def _see_call_through(self, story: Story) -> None:
        """The caller may never learn of a run that it has started, so the reviewer finds them by their user."""
        plan = story.plan
        caller = Caller(str(self._http.base_url), self._http.headers["Authorization"], plan, story.answers)
        may_cancel = plan.cancel_after is not None
        async with asyncio.TaskGroup() as group:
            calling = group.create_task(caller.see_through())
            while True:
                has_finished = calling.done()
                newest_first = (await self.ask("GET", "runs", params={"user": plan.user}))["items"]
                if newest_first:
                    *story.earlier_runs, story.run = reversed(newest_first)
                live = [run for run in newest_first if run["status"] in LIVE]
                if has_finished and not live:
                    return
                for run in live:
                    if may_cancel:
                        may_cancel = False
                        # No caller has been promised this run yet, so the API may take it back.
                        group.create_task(self._cancel(f"runs/{run['id']}", plan.cancel_after or 0, (404, 409)))
                    for review in run["reviews"]:
                        await self._decide(story, review)
                await asyncio.sleep(0.5)

    async def read_record(self, story: Story) -> None:
        if story.run is None:
            return
        story.run = await self._once_settled(story.run)
        story.children = [await self.ask("GET", f"runs/{child}") for child in story.run["children"]]
        for run in (story.run, *story.children):
            events = await self.ask("GET", f"runs/{run['id']}/events")
            story.events += [event | {"goal": run["goal"]} for event in events["items"]]
        if story.plan.kind == "remembering":
            story.memories = await self._memories_of(story.run)

    async def all_runs(self) -> list[str]:
        found: list[str] = []
        page: Json = {"next": str(2**59)}
        while page["next"]:
            page = await self.ask("GET", "runs", params={"cursor": page["next"], "limit": 200})
            found += [run["id"] for run in page["items"]]
        return found

    async def ask(self, method: str, path: str, expected: Container[int] = (), **options: Any) -> Json:
        """Repeat a request until it succeeds or gets an `expected` status, as the docs tell a client to."""
        while True:
            try:
                response = await self._http.request(method, f"/v1/{path}", **options)
            except httpx2.TransportError:
                await asyncio.sleep(0.5)
                continue
            if response.is_success or response.status_code in expected:
                return response.json()
            if response.status_code != 503 or "Retry-After" not in response.headers:
                self.bad_answers.append(f"{method} {path}: {response.status_code} {response.text[:500]}")
            await asyncio.sleep(1)

    async def _submit(self, story: Story) -> Json:
        plan = story.plan
        body = {"agent": plan.agent, "goal": plan.goal, "user": plan.user, **neighbour.extras(plan.kind)}
        headers = {"Idempotency-Key": plan.goal}
        if plan.is_neighbour:
            headers |= self._as_neighbour
        if plan.kind == "large_input":
            await self._submit_past_the_limit(story)
        return await self.ask("POST", "runs", json=body, headers=headers)

    async def _submit_past_the_limit(self, story: Story) -> None:
        headers = self._as_neighbour | {"Content-Type": "application/json"}
        body = neighbour.submission_past_the_limit()
        answer = await self.ask("POST", "runs", expected=(413, 422), content=body, headers=headers)
        if "id" in answer:
            self.bad_answers.append(f"An input past the limit was accepted as {answer['id']}")
        else:
            story.refusals += 1

    async def _once_settled(self, run: Json) -> Json:
        """Read a run. The janitor is given time to poll, or time out, the accepted writes that a cancel has left."""
        deadline = time.monotonic() + _JANITOR_SECONDS
        while True:
            run = await self.ask("GET", f"runs/{run['id']}")
            is_settled = all(effect["outcome"] != "accepted" for effect in run["effects"])
            if is_settled or run["status"] in LIVE or time.monotonic() > deadline:
                return run
            await asyncio.sleep(0.5)

    async def _memories_of(self, run: Json) -> list[Json]:
        """Read what the run left in memory. A resolved run's entries are given time to be written."""
        deadline = time.monotonic() + _CONSOLIDATION_SECONDS
        while True:
            page = await self.ask("GET", "memories", params={"run_id": run["id"], "superseded": True})
            if page["items"] or run["status"] != "resolved" or time.monotonic() > deadline:
                return page["items"]
            await asyncio.sleep(0.5)

    async def _cancel(self, path: str, seconds: float, expected: Container[int] = (409,)) -> None:
        await asyncio.sleep(seconds)
        await self.ask("POST", f"{path}/cancel", expected=expected)

    async def _decide(self, story: Story, review: Json) -> None:
        if review["kind"] == "outcome":
            ruling = self._rule_on_outcome(review)
        elif any(REPEAT_WARNING in warning for warning in review["warnings"]):
            story.rejected_repeats.add(review["id"])
            ruling = {"verdict": "reject"}
        else:
            ruling = _rule_as_planned(story, review)
        if ruling:
            await self.ask("POST", f"reviews/{review['id']}/decision", expected=(409,), json=ruling)

    def _rule_on_outcome(self, review: Json) -> Json | None:
        if self._target.commits(review["arguments"]["token"]):
            return {"verdict": "happened"}
        # As the docs advise: nobody says `not_happened` while a frozen worker may still send the call.
        now = time.time()
        if any(fault.kind.startswith("freeze") and fault.overlaps(now - 2, now) for fault in self._faults):
            return None
        return {"verdict": "not_happened"}


def _rule_as_planned(story: Story, review: Json) -> Json:
    """Rule on a call, or on a plan as a whole, and note what that approves."""
    steps = [{"arguments": review["arguments"]}]
    if review["kind"] == "plan":
        steps = review["arguments"]["steps"]
    calls = [story.plan.calls[step["arguments"]["token"]] for step in steps]
    if any(call.verdict == "reject" for call in calls):
        return {"verdict": "reject"}

    approved = []
    for call, step in zip(calls, steps, strict=True):
        arguments = dict(step["arguments"])
        if call.verdict == "edit":
            arguments["amount"] = EDITED_AMOUNT
        story.approved.setdefault(call.token, (arguments["amount"], time.time()))
        approved.append(step | {"arguments": arguments})
    if approved == steps:
        return {"verdict": "approve"}
    if review["kind"] == "plan":
        return {"verdict": "approve", "arguments": {"steps": approved}}
    return {"verdict": "approve", "arguments": approved[0]["arguments"]}
