"""Records the calls that a reply asks for, and answers at once those that cannot run."""

from stead.activities import answers, gate
from stead.activities.controls import people, plans
from stead.activities.served import Served
from stead.activities.services import Services
from stead.activities.step.allowance import Inquiry
from stead.core import blocks
from stead.core.errors import ToolError
from stead.core.schema import complaints
from stead.core.text import clean, clip
from stead.model.client import Reply
from stead.model.prompt import Prompt
from stead.store.calls import CALLS, Call
from stead.store.runs import RunRow, RunTx

MAX_CALLS = 100


class _Refused(Exception):
    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


async def record(services: Services, tx: RunTx, inquiry: Inquiry, reply: Reply) -> list[Call]:
    run, served, prompt = tx.run, services.served(tx.run), inquiry.prompt
    uses = [block for block in reply.blocks if block["type"] == "tool_use"]
    thought = "\n".join(block.get("thinking", "") for block in reply.blocks).strip()
    reasoning = clip(blocks.said(reply.blocks) or thought, 4000) or None
    asked: list[Call] = []
    planned: list[Call] = []
    refused: list[tuple[Call, _Refused]] = []
    for index, use in enumerate(uses):
        name = clean(use["name"])
        call = Call(run.id, inquiry.step, index, use["id"], name, served.version_for(name, prompt), use["input"])
        call.reasoning, call.taint = reasoning, run.taint
        asked.append(call)
        tx.emit("tool_call", step=call.step, index=index, tool=name, version=call.version, arguments=call.arguments)
        try:
            _admit(run, served, prompt, call, reply.flawed.get(use["id"]))
            if name == plans.PROPOSE_PLAN.name:
                planned = _admit_plan(run, served, prompt, call, len(uses), second=bool(planned))
        except _Refused as refusal:
            refused.append((call, refusal))

    await CALLS.insert(tx.connection, asked + planned)
    for call, why in refused:
        await answers.fail(tx, call, why.kind, str(why))
        if why.kind == "invalid_plan":
            await plans.count_failure(tx)
    return asked + planned


def _admit(run: RunRow, served: Served, prompt: Prompt, call: Call, problem: str | None) -> None:
    control, callee = served.control(call.tool), served.find(call.tool, call.version)
    if not (control and control.free):
        _count(run, 1)
    offered = [definition["name"] for definition in prompt.tools]
    if call.tool not in offered or not (control or callee):
        raise _Refused("unknown_tool", f"There is no tool {call.tool!r}. There are: {clip(', '.join(offered), 2000)}.")
    if call.index >= MAX_CALLS:
        raise _Refused("stopped", f"Nothing ran, because a step may hold at most {MAX_CALLS} calls.")
    if control:
        problem = problem or complaints(control.schema, call.arguments)
        call.read, call.gated = control.read, control not in (people.ASK_USER, plans.PROPOSE_PLAN)
    elif callee:
        try:
            callee.parse(call.arguments)
        except ToolError as error:
            problem = problem or str(error)
        call.read, call.gated = callee.tool.effect == "read", gate.runs_unasked(callee, call.taint)
    if problem:
        raise _Refused("invalid_plan" if control is plans.PROPOSE_PLAN else "invalid_arguments", problem)


def _admit_plan(
    run: RunRow, served: Served, prompt: Prompt, call: Call, first_index: int, *, second: bool
) -> list[Call]:
    if second:
        raise _Refused("invalid_plan", "One reply can hold only one plan.")
    try:
        steps = plans.expand(served, prompt, call, first_index)
    except ToolError as error:
        raise _Refused("invalid_plan", str(error)) from error
    _count(run, len(steps))
    return steps


def _count(run: RunRow, calls: int) -> None:
    if run.usage.tool_calls + calls > run.budget.tool_calls:
        run.progress.exhausted = "tool_calls"
        raise _Refused("budget", "The run's budget for tool calls has run out.")
    run.usage.tool_calls += calls
