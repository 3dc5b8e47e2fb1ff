"""Sub-agents. A child is a run of its own, whose budget is a share of what its parent has left."""

from stead.activities import answers
from stead.activities.controls.control import Control, Use, text
from stead.agent import Agent
from stead.core import blocks
from stead.core.budget import carve
from stead.core.protocol import CallReport, Child
from stead.core.records import Ending
from stead.core.redact import preview
from stead.core.text import clip, digest, dumps, signature
from stead.store import calls, effects, reviews, runs, transcript, upkeep
from stead.store.calls import CALLS, Call
from stead.store.runs import RunRow, RunTx
from stead.tools.results import Rendered

NAME = "delegate"
MAX_FAN_OUT = 10
MAX_RESULT_CHARACTERS = 8000

# After these the parent must not find another way: a person said no, or said nothing, or a write may have happened.
_ENDS_THE_PARENT = ("outcome_unknown", "approval_refused", "review_expired")


def delegate(agent: Agent) -> Control:
    listed = "\n".join(
        f"- {child.name}: {child.description or clip(child.instructions.strip(), 200)}" for child in agent.agents
    )
    return Control(
        NAME,
        "Give a goal to a sub-agent, and get its answer. It sees nothing of this conversation, so make the goal"
        f" complete. Up to {MAX_FAN_OUT} calls in one reply run in parallel. The agents:\n{listed}",
        {"agent": {"type": "string", "enum": [child.name for child in agent.agents]}, "goal": text(20_000)},
        _delegate,
        required=2,
        read=True,
    )


async def _delegate(use: Use) -> CallReport | None:
    if not await _create(use):
        return None
    return await see_through(use.tx, use.call, is_new=True)


async def see_through(tx: RunTx, call: Call, *, is_new: bool = False) -> CallReport | None:
    """Tell the workflow to run the call's child or, once that has ended, give the call its result."""
    assert call.child_id
    child = await runs.get(tx.connection, call.child_id)
    if child.ended_at is None:
        used = 0.0 if is_new else min(await upkeep.seconds_used(tx.connection, child), child.budget.seconds)
        return CallReport(child=Child(child.id, child.agent, preview(child.goal, 150), child.budget.seconds, used))
    await report(tx, call, child)
    if child.reason in _ENDS_THE_PARENT:
        await reviews.stop_run(
            tx, Ending(reason=child.reason, detail=f"In the sub-agent {child.agent}: {child.detail}")
        )
    return None


async def _create(use: Use) -> bool:
    tx, call, parent = use.tx, use.call, use.tx.run
    name = call.arguments["agent"]
    agent = next((child for child in use.services.served(parent).agent.agents if child.name == name), None)
    if agent is None:
        await answers.fail(tx, call, "retired", f"The sub-agent {name} is no longer deployed.")
        return False
    step = [other for other in await calls.of_step(tx.connection, call.run_id, call.step) if other.tool == NAME]
    if [other.index for other in step].index(call.index) >= MAX_FAN_OUT:
        await answers.fail(
            tx, call, "stopped", f"Nothing ran, because one reply may delegate at most {MAX_FAN_OUT} times."
        )
        return False
    unfinished = [other for other in step[:MAX_FAN_OUT] if other.result is None]
    promised = [(await runs.get(tx.connection, other.child_id)).budget for other in unfinished if other.child_id]
    budget = carve(parent.budget, parent.usage, promised, len(unfinished) - len(promised), agent.budget)
    if budget is None:
        await answers.fail(tx, call, "budget", "Too little of the budget is left to share with a sub-agent.")
        return False

    call.began_at = tx.now
    call.child_id = f"run_{digest(call.run_id, call.step, call.index)}"
    child = RunRow(
        id=call.child_id,
        conversation_id=call.child_id,
        ancestors=[parent.id, *parent.ancestors],
        tenant=parent.tenant,
        agent=agent.name,
        queue=parent.queue,
        goal=call.arguments["goal"],
        key_id=parent.key_id,
        budget=budget.model_copy(
            update={
                "seconds": max(
                    min(budget.seconds, budget.seconds if use.seconds_left is None else use.seconds_left), 0.001
                )
            }
        ),
        created_at=tx.now,
        input=parent.input if agent.input else None,
        business_id=parent.business_id,
        user=parent.user,
        taint=call.taint,
        untrusted=call.taint is not None,
        dispatched=True,
        traceparent=parent.traceparent,
        forked_from=parent.forked_from,
    )
    opened = await runs.create(tx.connection, child)
    await transcript.post(opened, blocks.message(child.goal, untrusted=child.untrusted, input=child.input))
    child.progress.dangerous_tools = list(parent.progress.dangerous_tools)
    child.progress.speakers = list(parent.progress.speakers)
    opened.emit("message", role="user", text=child.goal)
    await opened.flush()
    await CALLS.update(tx.connection, call)
    tx.emit("child_started", step=call.step, index=call.index, run_id=child.id, agent=child.agent)
    return True


async def report(tx: RunTx, call: Call, child: RunRow) -> None:
    """Roll an ended child up into its parent. It happens once, since it gives the call its result."""
    tx.run.usage += child.usage
    progress = tx.run.progress
    progress.dangerous_tools = sorted({*progress.dangerous_tools, *child.progress.dangerous_tools})
    source = child.taint and f"the sub-agent {child.agent} at step {call.step}"
    changed = [effect for effect in await effects.listed(tx.connection, child.id) if effect.outcome != "failed"]
    made = "".join(f"\nIt made the write {signature(e.tool, e.arguments)}: {e.outcome}." for e in changed[-20:])
    if child.status == "resolved" and child.reason is None:
        answer = child.output if isinstance(child.output, str) else dumps(child.output)
        await answers.succeed(tx, call, Rendered(answer + made), source=source, inline=MAX_RESULT_CHARACTERS)
    else:
        account = (child.handoff.account if child.handoff else child.output) or ""
        said = f"It ended as {child.reason}. {child.detail or ''} {clip(str(account), 2000)}".strip()
        await answers.fail(tx, call, "child_failed", said + made, source=source)
