"""Records the calls that a reply asks for, and answers at once those that cannot run."""

import copy
import dataclasses
from dataclasses import dataclass, field

from stead.core import events
from stead.core.calls import Call
from stead.core.errors import ToolError
from stead.core.text import clean, clip
from stead.engine import arguments, tool_results
from stead.engine.calls import gate
from stead.engine.runtime_tool import RuntimeTool
from stead.engine.services import Services
from stead.engine.step.request_planning import PlannedRequest
from stead.model.protocol import Reply
from stead.store.calls import CALLS
from stead.store.runs import RunRow, RunTx
from stead.tools.bound_tool import BoundTool

MAX_CALLS = 100


@dataclass
class Checked:
    """A call as the model asked for it, and why it cannot run, if it cannot."""

    call: Call
    tool: RuntimeTool | BoundTool | None
    parts: list[Call] = field(default_factory=list)
    """The calls that a runtime tool makes on the model's behalf."""
    error: str | None = None
    message: str = ""

    def refuse(self, error: str, message: str) -> None:
        self.error = error
        self.message = message
        self.parts = []


async def check(services: Services, run: RunRow, planned: PlannedRequest, reply: Reply) -> list[Checked]:
    """Validate a reply's calls. That runs users' validators, so it is done before the run's lock is taken."""
    deployed = services.deployed(run)
    prompt = planned.prompt
    offered = dict.fromkeys(definition["name"] for definition in prompt.tools)
    reasoning = clip(reply.text or reply.thinking, 4000) or None
    uses = reply.calls
    found: list[Checked] = []
    for index, use in enumerate(uses):
        name = arguments.tool_name(deployed, clean(use["name"]), offered)
        version = deployed.version_for(name, prompt)
        call = Call(run.id, planned.step, index, use["id"], name, version, use["input"], reasoning=reasoning)
        tool = services.runtime_tools.find(deployed.agent, call) or deployed.find(name, version)
        checked = Checked(call, tool)
        if name not in offered or tool is None:
            checked.refuse("unknown_tool", f"There is no tool {name!r}. There are: {clip(', '.join(offered), 2000)}.")
        elif index >= MAX_CALLS:
            checked.refuse("stopped", f"Nothing ran, because a step may hold at most {MAX_CALLS} calls.")
        elif unreadable := reply.unreadable.get(use["id"]):
            checked.refuse(_invalid_error(tool), unreadable)
        else:
            try:
                if isinstance(tool, BoundTool):
                    call.arguments = await arguments.for_tool(services, run, tool, call.arguments)
                else:
                    call.arguments = await arguments.for_schema(tool.schema(deployed.agent), call.arguments)
                    parts_so_far = sum(len(earlier.parts) for earlier in found)
                    checked.parts = await tool.admit(run, prompt, call, len(uses) + parts_so_far, parts_so_far)
            except ToolError as error:
                checked.refuse(_invalid_error(tool), str(error))
        found.append(checked)
    return found


async def record(services: Services, tx: RunTx, asked: list[Checked]) -> list[Call]:
    """Store the calls, count them against the budget, and answer those that cannot run."""
    asked = [dataclasses.replace(each, call=copy.copy(each.call)) for each in asked]  # The transaction may be repeated.
    for checked in asked:
        call = checked.call
        tx.emit(
            events.ToolCalled(
                step=call.step, index=call.index, tool=call.tool, version=call.version, arguments=call.arguments
            )
        )
        _classify(checked, tx.run.taint)
        _count(tx.run, checked)

    recorded = [checked.call for checked in asked] + [part for checked in asked for part in checked.parts]
    await CALLS.insert(tx.connection, recorded)
    for checked in asked:
        if checked.error:
            await tool_results.fail(tx, checked.call, checked.error, checked.message)
        if isinstance(checked.tool, RuntimeTool) and checked.error == checked.tool.invalid_error:
            await checked.tool.after_refusal(tx, checked.call)
    return recorded


def _invalid_error(tool: RuntimeTool | BoundTool) -> str:
    return tool.invalid_error if isinstance(tool, RuntimeTool) else "invalid_arguments"


def _classify(checked: Checked, taint: str | None) -> None:
    """Note what the model had read, whether the call is a read, and whether it can do without the gate."""
    call = checked.call
    for each in (call, *checked.parts):
        each.taint = taint
    # `gated` means that the gate is done with the call, so one that needs no judging starts out that way.
    if isinstance(checked.tool, RuntimeTool):
        call.read = checked.tool.is_read
        call.gated = not checked.tool.needs_gate
    elif checked.tool:
        call.read = checked.tool.tool.effect == "read"
        call.gated = gate.runs_unasked(checked.tool, taint)


def _count(run: RunRow, checked: Checked) -> None:
    """Count a call and its parts against the budget, or refuse it if they do not fit."""
    is_free = isinstance(checked.tool, RuntimeTool) and checked.tool.is_free
    count = len(checked.parts) + (not is_free)
    if count and run.usage.tool_calls + count > run.budget.tool_calls:
        run.progress.spending.exhausted = "tool_calls"
        checked.refuse("budget", "The run's budget for tool calls has run out.")
    else:
        run.usage.tool_calls += count
