"""What each run of an eval is given in place of the world: its own state, replies and recording."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from stead.core import blocks
from stead.core.budget import Usage
from stead.core.messages import Block
from stead.core.text import clip, dumps
from stead.engine.services import Services
from stead.evals.cases import Case, RecordedCall, Recording, Script, ScriptedReply
from stead.model import messages_api, size
from stead.model.protocol import Model, ModelFailure, ModelRequest, Profile, Reply, Stop
from stead.store import runs
from stead.store.runs import RunRow

HANDLE = re.compile(r"res_[0-9a-f]{12}")


@dataclass
class RunScript:
    """One run's share of a trial: the run that the case starts, or a sub-agent's."""

    scene: "TrialState"
    replies: Sequence[ScriptedReply]
    recording: Recording | None
    replied: int = 0
    cached: int = 0
    handles: list[str] = field(default_factory=list)
    served: dict[str, RecordedCall] = field(default_factory=dict)
    """Which recorded call answers each idempotency key."""
    answers: int = 0
    diverged: bool = False
    """It has asked for a result that the recording lacks, so there is no point in paying for more."""


@dataclass
class TrialState:
    """One trial of a case."""

    case: Case
    deps: Any = None
    parts: dict[str, RunScript] = field(default_factory=dict)
    _taken: set[int] = field(default_factory=set)

    def part(self, run: RunRow) -> RunScript:
        if run.id not in self.parts:
            recording = self.case.recording
            replies = recording.replies if recording and self.case.replies is None else self.case.replies or []
            self.parts[run.id] = self._child(run) if run.ancestors else RunScript(self, replies, recording)
        return self.parts[run.id]

    def _child(self, run: RunRow) -> RunScript:
        parent = self.parts[run.ancestors[0]].recording
        offered: Sequence[Recording | Script] = parent.children if parent else self.case.sub_agents
        free = [each for each in offered if each.agent == run.agent and id(each) not in self._taken]
        if not free:
            return RunScript(self, [], None, diverged=self.case.recording is not None)
        found = min(free, key=lambda each: (each.goal != run.goal, each.goal is not None))
        self._taken.add(id(found))
        return RunScript(self, found.replies, found if isinstance(found, Recording) else None)


class EvalModel:
    """The worker's model in an eval: the live one, or each case's script.

    Each trial submits with a key of its own, which its sub-agents' runs inherit.
    """

    services: Services

    def __init__(self, live: Model | None, provider: str) -> None:
        self.live = live
        self.scenes: dict[str, TrialState] = {}
        self._provider = provider
        self._parts: dict[str, RunScript] = {}

    def profile(self, name: str) -> Profile:
        return messages_api.profile(name, self._provider)

    def part(self, run: RunRow) -> RunScript:
        part = self._parts[run.id] = self.scenes[run.key_id].part(run)
        return part

    async def close(self) -> None:
        """Whoever made the live model closes it."""

    async def call(self, request: ModelRequest) -> Reply:
        assert request.run_id
        if (part := self._parts.get(request.run_id)) is None:
            async with self.services.db.connection() as connection:
                part = self.part(await runs.get(connection, request.run_id))
        if any(each.diverged for each in part.scene.parts.values()):
            raise ModelFailure("The replay has left its recording.", "permanent")
        if self.live:
            return await self.live.call(request)
        return _scripted(part, request)


def _scripted(part: RunScript, request: ModelRequest) -> Reply:
    latest = request.messages[-1]["content"]
    part.handles += [handle for handle in dict.fromkeys(HANDLE.findall(dumps(latest))) if handle not in part.handles]
    if request.purpose in ("summary", "closing"):  # These are Stead's own questions, and take no place in a script.
        reply = ScriptedReply(say="The replies are scripted, so there is no account of them.")
    elif part.replied < len(part.replies):
        reply = part.replies[part.replied]
        part.replied += 1
    else:
        told = clip(dumps([block.get("content", block.get("text")) for block in latest]), 400)
        raise ModelFailure(f"The script ends after {part.replied} replies. The model was last told {told}", "permanent")

    content: list[Block] = []
    if reply.say.strip():
        content.append(blocks.text(reply.say))
    for index, call in enumerate(reply.calls):
        arguments = _with_own_handle(part, call.arguments) if call.tool == "read_result" else call.arguments
        content.append(blocks.tool_use(f"call_{part.replied}_{index}", call.tool, arguments))
    return Reply(
        stop=Stop.FINISHED,
        stop_reason="tool_use" if reply.calls else "end_turn",
        blocks=content,
        usage=_estimate(part, request, content),
        model=request.prompt.model,
    )


def _with_own_handle(part: RunScript, arguments: dict[str, Any]) -> dict[str, Any]:
    """A long result's handle depends on the run's id, so the recording's nth stands for this run's nth."""
    own = dict(zip(part.recording.handles if part.recording else (), part.handles, strict=False))
    return {name: own.get(value, value) if isinstance(value, str) else value for name, value in arguments.items()}


def _estimate(part: RunScript, request: ModelRequest, content: list[Block]) -> Usage:
    """Count four bytes a token, with the previous request in the cache, so that a prompt that grows costs more."""
    body = messages_api.request_body(request)
    tools = [tool for tool in request.prompt.tools if not tool.get("defer_loading")]
    tokens = len(dumps([body["system"], tools])) // 4 + size.of_messages(body["messages"]).likely * 3 // 4
    cached = part.cached if part.cached <= tokens else 0
    part.cached = tokens
    written = min(len(dumps(content)) // 4 + 1, request.max_tokens)
    return Usage(cache_read_tokens=cached, cache_write_tokens=tokens - cached, output_tokens=written)
