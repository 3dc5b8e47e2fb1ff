"""Records the calls that a reply asks for, and answers at once those that cannot run."""

import copy
import dataclasses
from dataclasses import dataclass, field

from stead.activities import answers, gate, user_code
from stead.activities.controls import people, plans
from stead.activities.services import Services
from stead.activities.step.allowance import Inquiry
from stead.core import blocks
from stead.core.errors import ToolError
from stead.core.schema import complaints
from stead.core.text import clean, clip
from stead.model.client import Reply
from stead.store.calls import CALLS, Call
from stead.store.runs import RunRow, RunTx
from stead.threads import off_loop

MAX_CALLS = 100


@dataclass
class Checked:
    """A call as the model asked for it, and why it cannot run, if it cannot."""

    call: Call
    error: str | None = None
    message: str = ""
    plan_steps: list[Call] = field(default_factory=list)

    def refuse(self, error: str, message: str) -> None:
        self.error = error
        self.message = message
        self.plan_steps = []


async def check(services: Services, run: RunRow, inquiry: Inquiry, reply: Reply) -> list[Checked]:
    """Validate a reply's calls. That runs users' validators, so it is done before the run's lock is taken."""
    served, prompt = services.served(run), inquiry.prompt
    uses = [block for block in reply.blocks if block["type"] == "tool_use"]
    thought = "\n".join(block.get("thinking", "") for block in reply.blocks).strip()
    reasoning = clip(blocks.said(reply.blocks) or thought, 4000) or None
    offered = dict.fromkeys(definition["name"] for definition in prompt.tools)
    found: list[Checked] = []
    for index, use in enumerate(uses):
        name = clean(use["name"])
        call = Call(run.id, inquiry.step, index, use["id"], name, served.version_for(name, prompt), use["input"])
        call.reasoning = reasoning
        checked = Checked(call)
        is_plan = name == plans.PROPOSE_PLAN.name
        if name not in offered or not (served.control(name) or served.find(name, call.version)):
            checked.refuse("unknown_tool", f"There is no tool {name!r}. There are: {clip(', '.join(offered), 2000)}.")
        elif index >= MAX_CALLS:
            checked.refuse("stopped", f"Nothing ran, because a step may hold at most {MAX_CALLS} calls.")
        elif problem := reply.flawed.get(use["id"]) or await _problem_with(services, run, call):
            checked.refuse("invalid_plan" if is_plan else "invalid_arguments", problem)
        elif is_plan and any(earlier.plan_steps for earlier in found):
            checked.refuse("invalid_plan", "One reply can hold only one plan.")
        elif is_plan:
            try:
                checked.plan_steps = await plans.expand(services, run, prompt, call, len(uses))
            except ToolError as error:
                checked.refuse("invalid_plan", str(error))
        found.append(checked)
    return found


async def record(services: Services, tx: RunTx, asked: list[Checked]) -> list[Call]:
    """Store the calls, count them against the budget, and answer those that cannot run."""
    run, served = tx.run, services.served(tx.run)
    asked = [dataclasses.replace(each, call=copy.copy(each.call)) for each in asked]  # The transaction may be repeated.
    for checked in asked:
        call = checked.call
        tx.emit(
            "tool_call",
            step=call.step,
            index=call.index,
            tool=call.tool,
            version=call.version,
            arguments=call.arguments,
        )
        for each in (call, *checked.plan_steps):
            each.taint = run.taint
        control, callee = served.control(call.tool), served.find(call.tool, call.version)
        if control:
            call.read, call.gated = control.read, control not in (people.ASK_USER, plans.PROPOSE_PLAN)
        elif callee:
            call.read, call.gated = callee.tool.effect == "read", gate.runs_unasked(callee, call.taint)
        count = len(checked.plan_steps) if control and control.free else 1
        if count and run.usage.tool_calls + count > run.budget.tool_calls:
            run.progress.exhausted = "tool_calls"
            checked.refuse("budget", "The run's budget for tool calls has run out.")
        else:
            run.usage.tool_calls += count

    recorded = [checked.call for checked in asked] + [step for checked in asked for step in checked.plan_steps]
    await CALLS.insert(tx.connection, recorded)
    for checked in asked:
        if checked.error:
            await answers.fail(tx, checked.call, checked.error, checked.message)
        if checked.error == "invalid_plan":
            await plans.count_failure(tx)
    return recorded


async def _problem_with(services: Services, run: RunRow, call: Call) -> str | None:
    served = services.served(run)
    if control := served.control(call.tool):
        return await off_loop(complaints, control.schema, call.arguments)
    callee = served.find(call.tool, call.version)
    try:
        if callee:
            await user_code.parse(services, run, callee, call.arguments)
    except ToolError as error:
        return str(error)
    return None
