"""The `sleep` tool: the run waits under a workflow timer, or until a message comes."""

from datetime import timedelta
from typing import Any, ClassVar

from stead.agent import Agent
from stead.core import tool_names
from stead.core.budget import to_seconds
from stead.core.calls import Call
from stead.core.protocol import CallReport
from stead.core.records import Review
from stead.core.text import digest
from stead.engine import tool_results
from stead.engine.calls import reports
from stead.engine.runtime_tool import RuntimeTool, Use, text_schema
from stead.engine.services import Services
from stead.runs import waiting
from stead.store import transcript, waits
from stead.store.calls import CALLS
from stead.store.runs import RunTx
from stead.tools.results import Rendered


class Sleep(RuntimeTool):
    name = tool_names.SLEEP
    description = (
        "Wait before you look again or go on, at no cost. A new message ends the wait early. Calls after this one in"
        " the same reply run once it is over."
    )
    properties: ClassVar = {"seconds": {"type": "number", "exclusiveMinimum": 0}, "reason": text_schema(500)}
    required = 2
    is_free = True
    is_reserved = False

    def __init__(self, services: Services) -> None:
        self._services = services

    def belongs_to(self, agent: Agent) -> bool:
        return agent.sleep is not None

    def schema(self, agent: Agent) -> dict[str, Any]:
        seconds = {**self.properties["seconds"], "maximum": to_seconds(agent.sleep)}
        return self._closed({**self.properties, "seconds": seconds})

    def why_retired(self, call: Call) -> str:
        return "The agent can no longer sleep."

    def has_begun(self, call: Call) -> bool:
        return call.began_at is not None

    async def perform(self, use: Use) -> CallReport | None:
        tx = use.tx
        call = use.call
        asked = call.arguments["seconds"]
        wait = await waits.get(tx.connection, _wait_id(call))
        if wait is None and self._services.deployed(tx.run).skips_sleep:
            await _wake(tx, call, f"You slept for {_in_words(asked)}.")
        elif wait is None and await transcript.has_mail(tx):
            await _wake(tx, call, "You did not sleep, because a message has come.")
        elif wait is None:
            call.began_at = tx.now
            await CALLS.update(tx.connection, call)
            await waiting.open_wait(tx, _wait_id(call), "sleep", call.arguments["reason"], asked)
            return await reports.waiting_for(self._services, tx, _wait_id(call))
        elif wait.status == "open":
            return await reports.waiting_for(self._services, tx, wait.id)
        elif wait.status == "timed_out":
            # With no worker up, it may have been much longer than was asked.
            slept = max((tx.now - wait.since).total_seconds(), asked)
            await _wake(tx, call, f"You slept for {_in_words(slept)}.")
        else:
            slept = (tx.now - wait.since).total_seconds()
            why = "A message woke you early."
            if tx.run.ancestors and not await transcript.has_mail(tx):
                why = "You were woken early: the agent that you work for has a message, and reads it once you answer."
            await _wake(tx, call, f"You slept for {_in_words(slept)}. {why}")
        return None

    async def close(self, tx: RunTx, call: Call, review: Review | None) -> None:
        if call.began_at:
            slept = _in_words((tx.now - call.began_at).total_seconds())
            await tool_results.fail(tx, call, "stopped", f"The run stopped after you had slept for {slept}.")


def _wait_id(call: Call) -> str:
    return f"sleep_{digest(call.run_id, call.step, call.index)}"


async def _wake(tx: RunTx, call: Call, text: str) -> None:
    """Give the call its result. The world may have changed, so nothing that the model does next is a repeat."""
    repetition = tx.run.progress.repetition
    repetition.moved_on_at = tx.now
    repetition.inspected_from = call.step
    await tool_results.succeed(tx, call, Rendered(text))


def _in_words(seconds: float) -> str:
    if seconds < 60:
        return f"{round(seconds, 1):g} seconds"
    return f"{round(seconds)} seconds ({timedelta(seconds=round(seconds))})"
