"""Asking the user, and ending a run without an answer."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from stead.agent import Agent
from stead.core import events, tool_names
from stead.core.calls import Call
from stead.core.records import Ending, Review
from stead.engine import tool_results
from stead.engine.judgements import Judgement
from stead.engine.runtime_tool import RuntimeTool, Use, text_schema
from stead.engine.services import Services
from stead.runs import reviewing
from stead.runs.stopping import stop_run
from stead.store import origins
from stead.store.runs import RunTx
from stead.tools.results import Rendered


class AskUser(RuntimeTool):
    name = tool_names.ASK_USER
    description = "Pause until the user answers one question. Name the one thing that is missing."
    properties: ClassVar = {"question": text_schema(4000)}
    guidance = "When one fact is missing that only the user has, call ask_user."
    needs_gate = True
    hears_a_person = True

    def __init__(self, services: Services) -> None:
        self._services = services

    def belongs_to(self, agent: Agent) -> bool:
        return agent.ask_user

    async def gate(
        self, tx: RunTx, call: Call, parts: Sequence[Call], judged: Mapping[int, Judgement], prepared: Any
    ) -> None:
        seconds = self._services.deployed(tx.run).review_seconds
        opened = await reviewing.open_review(
            tx, "question", seconds, summary=call.arguments["question"], why="The agent needs an answer to go on."
        )
        call.review_id = opened.review.id

    async def perform(self, use: Use) -> None:
        assert use.review
        await _take_answer(use.tx, use.call, use.review)

    async def close(self, tx: RunTx, call: Call, review: Review | None) -> None:
        if review and review.decision:
            await _take_answer(tx, call, review)


async def _take_answer(tx: RunTx, call: Call, review: Review) -> None:
    assert review.decision
    source = origins.MESSAGE if review.id in tx.run.progress.people.untrusted_answers else None
    await tool_results.succeed(tx, call, Rendered(review.decision.text or ""), source=source, inline=None)


class Escalate(RuntimeTool):
    name = tool_names.ESCALATE
    description = "End the run and hand it to a person. Say what you tried, what failed, and which decision is needed."
    properties: ClassVar = {"summary": text_schema(8000)}
    guidance = "When you are unsure or cannot finish, do not guess: call escalate."
    is_free = True

    def belongs_to(self, agent: Agent) -> bool:
        return agent.escalate

    async def perform(self, use: Use) -> None:
        use.tx.run.progress.account = use.call.arguments["summary"]
        await tool_results.succeed(use.tx, use.call, Rendered("Handed over to a person."))
        await stop_run(use.tx, Ending(reason="blocked", detail="The agent asked for a person to take over."))


class Decline(RuntimeTool):
    name = tool_names.DECLINE
    description = "End the run because the goal is outside your scope. The user is shown the reason."
    properties: ClassVar = {"reason": text_schema(4000)}
    is_free = True

    def belongs_to(self, agent: Agent) -> bool:
        return bool(agent.scope)

    async def perform(self, use: Use) -> None:
        reason = use.call.arguments["reason"]
        use.tx.run.output = reason
        await tool_results.succeed(use.tx, use.call, Rendered("Declined."))
        use.tx.emit(events.MessageSent(role="assistant", text=reason))
        await stop_run(use.tx, Ending(reason="declined", detail="The goal is outside the agent's scope."))
