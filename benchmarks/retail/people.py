"""The reviewer, who approves every call, and the simulated customer."""

import asyncio
from dataclasses import dataclass, field
from typing import Any

import httpx2
from anthropic import AsyncAnthropic

from benchmarks.retail.backend import Backend
from benchmarks.retail.shop import Json

GREETING = "Hello, this is the shop. How can I help?"
GOODBYE = "[END]"
_TURNS = 30
_ROLE = f"""You play a customer who is chatting with a shop's support agent. Write only the customer's next message.
Follow the scenario. Give facts when they are asked for, and invent none: if the scenario lacks one, you do not know it.
Once all that you came for is done or refused, or you have been transferred, write only {GOODBYE}.
Agreeing to an action does not finish it: wait until the agent says that it is done."""


@dataclass
class Story:
    """One task, and what Stead recorded of it."""

    task: Json
    audits: list[Json] = field(default_factory=list)
    failure: str | None = "it did not end in time"


@dataclass
class People:
    http: httpx2.AsyncClient
    backend: Backend
    customer: AsyncAnthropic | None
    """None when the ground truth is played, which takes one run and no conversation."""
    customer_model: str

    async def see_through(self, story: Story) -> None:
        name = story.task["id"]
        chat = [{"role": "user", "content": GREETING}]
        goal = await self._customer_says(story.task, chat) if self.customer else f"Task {name}"
        run = await self._ask("POST", "runs", json={"agent": "retail", "goal": goal, "business_id": name})
        for _ in range(_TURNS):
            run = await self._approve_until_it_ends(run)
            story.audits.append(await self._ask("GET", f"runs/{run['id']}/audit"))
            if run["status"] != "resolved":
                story.failure = f"a run ended as {run['reason']}"
                return
            chat.append({"role": "user", "content": run["output"]})
            if not self.customer or GOODBYE in (text := await self._customer_says(story.task, chat)):
                story.failure = None
                return
            run = await self._ask("POST", f"runs/{run['id']}/messages", json={"text": text})
        story.failure = f"the conversation passed {_TURNS} turns"

    async def _approve_until_it_ends(self, run: Json) -> Json:
        while run["status"] in ("running", "waiting"):
            for review in run["reviews"]:
                verdict = self._outcome(run, review) if review["kind"] == "outcome" else "approve"
                await self._ask("POST", f"reviews/{review['id']}/decision", json={"verdict": verdict})
            await asyncio.sleep(0.2 if run["reviews"] else 0)
            run = await self._ask("GET", f"runs/{run['id']}", params={"wait": 20})
        return run

    def _outcome(self, run: Json, review: Json) -> str:
        """Looks in the shop's log for the key that the review shows."""
        receipts = self.backend.receipts[run["business_id"]]
        found = any(each.key in review["preview"] and "result" in each.answer for each in receipts)
        return "happened" if found else "not_happened"

    async def _customer_says(self, task: Json, chat: list[Any]) -> str:
        assert self.customer
        scenario = "\n".join(f"{name}: {text}" for name, text in task["user_scenario"].items() if text)
        system = f"{_ROLE}\n\n{scenario}\n\nTask {task['id']}"
        reply = await self.customer.messages.create(
            model=self.customer_model, max_tokens=4096, system=system, messages=chat
        )
        text = "".join(block.text for block in reply.content if block.type == "text").strip() or GOODBYE
        chat.append({"role": "assistant", "content": text})
        return text

    async def _ask(self, method: str, path: str, **options: Any) -> Json:
        while (response := await self.http.request(method, f"/v1/{path}", **options)).status_code == 503:
            await asyncio.sleep(1)
        # A late result may settle a review of an outcome first.
        return {} if response.status_code == 409 and path.startswith("reviews") else response.raise_for_status().json()
