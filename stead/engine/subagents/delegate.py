"""The `delegate` tool. A sub-agent's run is a run of its own, whose budget is a share of what its parent has left."""

from typing import Any

from stead.agent import Agent
from stead.core import blocks, events, tool_names
from stead.core.budget import Budget, carve
from stead.core.calls import Call
from stead.core.errors import Forbidden
from stead.core.messages import ToolDefinition
from stead.core.origins import Source
from stead.core.progress import Hazards, People, Progress
from stead.core.protocol import CallReport, Child
from stead.core.records import Ending, Review
from stead.core.redact import preview
from stead.core.text import clip, digest, dumps, signature
from stead.engine import tool_results
from stead.engine.runtime_tool import Offer, RuntimeTool, Use, text_schema
from stead.engine.services import Services
from stead.runs import admission
from stead.runs.admission import NewRun, Target, Terms
from stead.runs.stopping import stop_run
from stead.store import calls, effects, runs, transcript, upkeep
from stead.store.calls import CALLS
from stead.store.runs import RunRow, RunTx
from stead.tools.results import Rendered

MAX_FAN_OUT = 10
MAX_RESULT_CHARACTERS = 8000

# After these the parent must not find another way: a person said no, or said nothing, or a write may have happened.
_ENDS_THE_PARENT = ("outcome_unknown", "approval_refused", "review_expired")


class _CannotStart(Exception):
    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


class Delegate(RuntimeTool):
    name = tool_names.DELEGATE
    required = 2
    is_read = True

    def __init__(self, services: Services) -> None:
        self._services = services

    def belongs_to(self, agent: Agent) -> bool:
        return bool(agent.agents)

    def schema(self, agent: Agent) -> dict[str, Any]:
        names = [child.name for child in agent.agents]
        return self._closed({"agent": {"type": "string", "enum": names}, "goal": text_schema(20_000)})

    def definition(self, offer: Offer) -> ToolDefinition | None:
        if offer.granted is not None and self.name not in offer.granted:
            return None
        listed = "\n".join(map(_introduction, offer.agent.agents))
        description = (
            "Give a goal to a sub-agent, and get its answer. It sees nothing of this conversation, so make the goal"
            f" complete. Up to {MAX_FAN_OUT} calls in one reply run in parallel. The agents:\n{listed}"
        )
        return self.described_for(offer.agent, description)

    def why_retired(self, call: Call) -> str:
        return f"The sub-agent {call.arguments.get('agent')} is no longer deployed."

    def has_begun(self, call: Call) -> bool:
        return call.child_id is not None

    async def perform(self, use: Use) -> CallReport | None:
        """Tell the workflow to run the call's child or, once that has ended, give the call its result."""
        tx = use.tx
        if use.call.child_id is None:
            try:
                return _run_child(await self._start(use), seconds_used=0.0)
            except _CannotStart as error:
                await tool_results.fail(tx, use.call, error.kind, str(error))
                return None
        child = await runs.get(tx.connection, use.call.child_id)
        if child.ended_at is None:
            return _run_child(child, await upkeep.seconds_used(tx.connection, child))
        await _roll_up(tx, use.call, child)
        if child.reason in _ENDS_THE_PARENT:
            await stop_run(tx, Ending(reason=child.reason, detail=f"In the sub-agent {child.agent}: {child.detail}"))
        return None

    async def close(self, tx: RunTx, call: Call, review: Review | None) -> None:
        if call.child_id:
            await _roll_up(tx, call, await runs.get(tx.connection, call.child_id))

    async def _start(self, use: Use) -> RunRow:
        """Record the call's child. Raises `_CannotStart`."""
        tx = use.tx
        call = use.call
        parent = tx.run
        deployed_children = {child.name: child for child in self._services.deployed(parent).agent.agents}
        agent = deployed_children.get(call.arguments["agent"])
        if agent is None:
            raise _CannotStart("retired", self.why_retired(call))
        terms = Terms(
            tenant=parent.tenant,
            input=parent.input if agent.input else None,
            business_id=parent.business_id,
            user=parent.user,
        )
        progress = Progress(
            people=People(
                speakers=parent.progress.people.speakers, stopped_by_reviewer=parent.progress.people.stopped_by_reviewer
            ),
            hazards=Hazards(dangerous_tools=parent.progress.hazards.dangerous_tools),
            gateway=parent.progress.gateway,
        )
        new = NewRun(
            id=f"run_{digest(call.run_id, call.step, call.index)}",
            ancestors=[parent.id, *parent.ancestors],
            created_at=tx.now,
            target=Target(agent.name, parent.queue, await _share_of_budget(use, agent), tenants=agent.tenants),
            terms=terms,
            goal=call.arguments["goal"],
            untrusted=call.taint is not None,
            taint=call.taint,
            key_id=parent.key_id,
            traceparent=parent.traceparent,
            progress=progress,
            forked_from=parent.forked_from,
        )
        try:
            admitted = await admission.admit(tx.connection, new)
        except Forbidden as error:
            raise _CannotStart("retired", str(error)) from error
        await transcript.post(admitted, blocks.message(new.goal, untrusted=new.untrusted, input=terms.input))
        await admitted.flush()
        call.began_at = tx.now
        call.child_id = new.id
        await CALLS.update(tx.connection, call)
        tx.emit(events.ChildStarted(step=call.step, index=call.index, run_id=new.id, agent=agent.name))
        return admitted.run


async def _share_of_budget(use: Use, agent: Agent) -> Budget:
    """The child's share, beside the other children of the same reply. Raises `_CannotStart`."""
    tx = use.tx
    if tx.run.is_gateway_call:  # It has no model, so it keeps nothing for itself.
        return agent.budget
    step = await calls.of_step(tx.connection, use.call.run_id, use.call.step)
    delegations = [other for other in step if other.tool == Delegate.name][:MAX_FAN_OUT]
    if all(other.index != use.call.index for other in delegations):
        raise _CannotStart("stopped", f"Nothing ran, because one reply may delegate at most {MAX_FAN_OUT} times.")
    unfinished = [other for other in delegations if other.result is None]
    promised = [(await runs.get(tx.connection, other.child_id)).budget for other in unfinished if other.child_id]
    budget = carve(tx.run.budget, tx.run.usage, promised, len(unfinished) - len(promised), agent.budget)
    if budget is None:
        raise _CannotStart("budget", "Too little of the budget is left to share with a sub-agent.")
    if use.seconds_left is None:
        return budget
    return budget.model_copy(update={"seconds": max(min(budget.seconds, use.seconds_left), 0.001)})


def _run_child(child: RunRow, seconds_used: float) -> CallReport:
    seconds = child.budget.seconds
    return CallReport(child=Child(child.id, child.agent, preview(child.goal, 150), seconds, min(seconds_used, seconds)))


async def _roll_up(tx: RunTx, call: Call, child: RunRow) -> None:
    """Add an ended child's usage to its parent's, and give the call its result, so that it is added only once."""
    tx.run.usage += child.usage
    hazards = tx.run.progress.hazards
    hazards.dangerous_tools = sorted({*hazards.dangerous_tools, *child.progress.hazards.dangerous_tools})
    source = Source(f"the sub-agent {child.agent}", call.step) if child.taint else None
    changed = [effect for effect in await effects.listed(tx.connection, child.id) if effect.outcome != "failed"]
    made = "".join(f"\nIt made the write {signature(e.tool, e.arguments)}: {e.outcome}." for e in changed[-20:])
    if tx.run.is_gateway_call:
        made = ""  # Its caller is told of them from the ledger as it is by then.
    if child.status == "resolved" and child.reason is None:
        answer = child.output if isinstance(child.output, str) else dumps(child.output)
        await tool_results.succeed(tx, call, Rendered(answer + made), source=source, inline=MAX_RESULT_CHARACTERS)
    else:
        account = child.handoff.account if child.handoff else child.output
        said = f"It ended as {child.reason}. {child.detail or ''} {clip(str(account or ''), 2000)}".strip()
        await tool_results.fail(tx, call, "child_failed", said + made, source=source)


def _introduction(child: Agent) -> str:
    """The line that tells a parent about a sub-agent."""
    if child.description:
        return f"- {child.name}: {child.description}"
    if callable(child.instructions):
        return f"- {child.name}"
    return f"- {child.name}: {clip(child.instructions.strip(), 200)}"
