"""The model that an eval's worker calls, and the state that it keeps for each trial and each run."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from stead.core import blocks, tool_names
from stead.core.budget import Usage
from stead.core.messages import Block
from stead.core.text import clip, dumps
from stead.engine.services import Services
from stead.evals.cases import Case, RecordedCall, Recording, Script, ScriptedReply
from stead.model import messages_api, size
from stead.model.protocol import ModelClient, ModelFailure, ModelRequest, Reply, Stop
from stead.store import runs
from stead.store.runs import RunRow

HANDLE = re.compile(r"res_[0-9a-f]{12}")


@dataclass
class RunScript:
    """One run's script and its progress through it. A trial has one for its own run, and one for each sub-agent's."""

    trial_state: "TrialState"
    replies: Sequence[ScriptedReply]
    recording: Recording | None
    replies_used: int = 0
    cached_tokens: int = 0
    handles: list[str] = field(default_factory=list)
    served: dict[str, RecordedCall] = field(default_factory=dict)
    """Which recorded call answers each idempotency key."""
    answers_checked: int = 0
    diverged: bool = False
    """The run has asked for a result that the recording lacks, so there is no point in paying for more."""


@dataclass
class TrialState:
    """One trial of a case while it runs: what its `setup` made, and the script of each run by the run's id."""

    case: Case
    """As it applies to the turn that is being played."""
    deps: Any = None
    scripts: dict[str, RunScript] = field(default_factory=dict)
    _taken: set[int] = field(default_factory=set)
    """The `id` of each sub-agent's script or recording that a run already follows."""

    def script_for(self, run: RunRow) -> RunScript:
        if run.id not in self.scripts:
            if run.ancestors:
                self.scripts[run.id] = self._child_script(run)
            else:
                self.scripts[run.id] = self._root_script()
        return self.scripts[run.id]

    def _root_script(self) -> RunScript:
        recording = self.case.recording
        if recording and self.case.replies is None:
            return RunScript(self, recording.replies, recording)
        return RunScript(self, self.case.replies or [], recording)

    def _child_script(self, run: RunRow) -> RunScript:
        """Take an unused script of this sub-agent: one with the same goal, or else one with no goal, or else any."""
        candidates: Sequence[Recording | Script] = self.case.sub_agents
        if parent := self.scripts[run.ancestors[0]].recording:
            candidates = parent.children
        unused = [each for each in candidates if each.agent == run.agent and id(each) not in self._taken]
        if not unused:
            return RunScript(self, [], None, diverged=self.case.recording is not None)
        best = min(unused, key=lambda each: (each.goal != run.goal, each.goal is not None))
        self._taken.add(id(best))
        recording = best if isinstance(best, Recording) else None
        return RunScript(self, best.replies, recording)


class EvalModel:
    """The worker's model in an eval: the live one, or each case's script.

    It finds a run's trial by API key. Each trial submits with a key of its own, which its sub-agents' runs inherit.
    """

    services: Services

    def __init__(self, live: ModelClient | None) -> None:
        self.live = live
        self.trial_states: dict[str, TrialState] = {}
        self._scripts: dict[str, RunScript] = {}

    def script_for(self, run: RunRow) -> RunScript:
        script = self.trial_states[run.key_id].script_for(run)
        self._scripts[run.id] = script
        return script

    async def close(self) -> None:
        """Do nothing: whoever made the live model closes it."""

    async def call(self, request: ModelRequest) -> Reply:
        assert request.run_id
        script = self._scripts.get(request.run_id)
        if script is None:
            async with self.services.db.connection() as connection:
                script = self.script_for(await runs.get(connection, request.run_id))
        if any(each.diverged for each in script.trial_state.scripts.values()):
            raise ModelFailure("The replay has left its recording.", "permanent")
        if self.live:
            return await self.live.call(request)
        return _scripted_reply(script, request)


def _scripted_reply(script: RunScript, request: ModelRequest) -> Reply:
    latest = request.messages[-1]["content"]
    for handle in HANDLE.findall(dumps(latest)):
        if handle not in script.handles:
            script.handles.append(handle)
    if request.purpose in ("summary", "closing"):  # These are Stead's own questions, and take no place in a script.
        reply = ScriptedReply(say="The replies are scripted, so there is no account of them.")
    elif script.replies_used < len(script.replies):
        reply = script.replies[script.replies_used]
        script.replies_used += 1
    else:
        last_input = clip(dumps([block.get("content", block.get("text")) for block in latest]), 400)
        message = f"The script ends after {script.replies_used} replies. The model was last told {last_input}"
        raise ModelFailure(message, "permanent")

    content: list[Block] = []
    if reply.say.strip():
        content.append(blocks.text(reply.say))
    for index, call in enumerate(reply.calls):
        arguments = call.arguments
        if call.tool == tool_names.READ_RESULT:
            arguments = _with_own_handle(script, arguments)
        content.append(blocks.tool_use(f"call_{script.replies_used}_{index}", call.tool, arguments))
    return Reply(
        stop=Stop.FINISHED,
        stop_reason="tool_use" if reply.calls else "end_turn",
        blocks=content,
        usage=_estimate_usage(script, request, content),
        model=request.prompt.model,
    )


def _with_own_handle(script: RunScript, arguments: dict[str, Any]) -> dict[str, Any]:
    """Replace the recording's nth result handle with this run's nth, since a handle depends on the run's id."""
    if script.recording is None:
        return dict(arguments)
    own_handles = dict(zip(script.recording.handles, script.handles, strict=False))
    replaced = dict(arguments)
    for name, value in arguments.items():
        if isinstance(value, str) and value in own_handles:
            replaced[name] = own_handles[value]
    return replaced


def _estimate_usage(script: RunScript, request: ModelRequest, content: list[Block]) -> Usage:
    """Count four bytes a token, with the previous request in the cache, so that a prompt that grows costs more."""
    body = messages_api.request_body(request)
    tools = [tool for tool in request.prompt.tools if not tool.get("defer_loading")]
    tokens = len(dumps([body["system"], tools])) // 4 + size.of_messages(body["messages"]).likely * 3 // 4
    cached = script.cached_tokens if script.cached_tokens <= tokens else 0
    script.cached_tokens = tokens
    written = min(len(dumps(content)) // 4 + 1, request.max_tokens)
    return Usage(cache_read_tokens=cached, cache_write_tokens=tokens - cached, output_tokens=written)
