"""The client who submits and cancels a run, and the reviewer who decides for it. Both use only the REST API."""

import asyncio
import time
from dataclasses import dataclass, field
from typing import Any

import httpx2

from chaos.faults import Fault
from chaos.plans import EDITED_AMOUNT, Plan
from chaos.target import Target

Json = dict[str, Any]
LIVE = ("running", "waiting")


@dataclass
class Story:
    """One run: its plan, what its people did, and at the end its record."""

    plan: Plan
    run: Json | None = None
    events: list[Json] = field(default_factory=list)
    approved: dict[str, tuple[int, float]] = field(default_factory=dict)
    """For a token, the amount that was approved and when the approval was first sent."""


class People:
    def __init__(self, http: httpx2.AsyncClient, target: Target, faults: list[Fault]) -> None:
        self.bad_answers: list[str] = []
        self._http = http
        self._target = target
        self._faults = faults

    async def see_through(self, story: Story) -> None:
        plan = story.plan
        body = {"agent": "chaos", "goal": plan.goal}
        story.run = await self.ask("POST", "runs", json=body, headers={"Idempotency-Key": plan.goal})
        path = f"runs/{story.run['id']}"
        async with asyncio.TaskGroup() as group:
            if plan.cancel_after is not None:
                group.create_task(self._cancel(path, plan.cancel_after))
            while story.run["status"] in LIVE:
                for review in story.run["reviews"]:
                    await self._decide(story, review)
                await asyncio.sleep(0.3 if story.run["reviews"] else 0)
                story.run = await self.ask("GET", path, params={"wait": 20})

    async def read_record(self, story: Story) -> None:
        if story.run:
            story.run = await self.ask("GET", f"runs/{story.run['id']}")
            story.events = (await self.ask("GET", f"runs/{story.run['id']}/events"))["items"]

    async def all_runs(self) -> list[str]:
        found: list[str] = []
        page: Json = {"next": str(2**59)}
        while page["next"]:
            page = await self.ask("GET", "runs", params={"cursor": page["next"], "limit": 200})
            found += [run["id"] for run in page["items"]]
        return found

    async def ask(self, method: str, path: str, **options: Any) -> Json:
        """Repeat a request until it is answered, as the docs tell a client to."""
        while True:
            try:
                response = await self._http.request(method, f"/v1/{path}", **options)
            except httpx2.TransportError:
                await asyncio.sleep(0.5)
                continue
            if response.is_success or (response.status_code == 409 and path != "runs"):
                return response.json()
            if response.status_code != 503 or "Retry-After" not in response.headers:
                self.bad_answers.append(f"{method} {path}: {response.status_code} {response.text}")
            await asyncio.sleep(1)

    async def _cancel(self, path: str, seconds: float) -> None:
        await asyncio.sleep(seconds)
        await self.ask("POST", f"{path}/cancel")

    async def _decide(self, story: Story, review: Json) -> None:
        call = story.plan.calls[review["arguments"]["token"]]
        ruling: Json
        if review["kind"] == "outcome":
            happened = bool(self._target.commits(call.token))
            # As the docs advise: nobody says `not_happened` while a frozen worker may still send the call.
            now = time.time()
            if not happened and any(f.kind.startswith("freeze") and f.overlaps(now - 2, now) for f in self._faults):
                return
            ruling = {"verdict": "happened" if happened else "not_happened"}
        elif call.verdict == "reject":
            ruling = {"verdict": "reject"}
        else:
            ruling = {"verdict": "approve"}
            if call.verdict == "edit":
                ruling["arguments"] = review["arguments"] | {"amount": EDITED_AMOUNT}
            story.approved.setdefault(call.token, (ruling.get("arguments", review["arguments"])["amount"], time.time()))
        await self.ask("POST", f"reviews/{review['id']}/decision", json=ruling)
