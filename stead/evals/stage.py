"""What each run of an eval is given in place of the world: its own state, replies and recording."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from temporalio import activity

from stead.activities.services import Services
from stead.core import blocks
from stead.core.budget import Usage
from stead.core.text import clip, dumps
from stead.evals.cases import Case, RecordedCall, Recording, Script, ScriptedReply
from stead.model import compaction, size
from stead.model.client import Model, ModelFailure, Reply
from stead.store import runs
from stead.store.runs import RunRow

HANDLE = re.compile(r"res_[0-9a-f]{12}")


@dataclass
class Part:
    """One run's share of a trial: the run that the case starts, or a sub-agent's."""

    scene: "Scene"
    replies: Sequence[ScriptedReply]
    recording: Recording | None
    replied: int = 0
    cached: int = 0
    handles: list[str] = field(default_factory=list)
    served: dict[str, RecordedCall] = field(default_factory=dict)
    """Which recorded call answers each idempotency key."""
    answers: int = 0
    strayed: bool = False
    """It has asked for a result that the recording lacks, so there is no point in paying for more."""


@dataclass
class Scene:
    """One trial of a case."""

    case: Case
    deps: Any = None
    parts: dict[str, Part] = field(default_factory=dict)
    _taken: set[int] = field(default_factory=set)

    def part(self, run: RunRow) -> Part:
        if run.id not in self.parts:
            recording = self.case.recording
            replies = recording.replies if recording and self.case.replies is None else self.case.replies or []
            self.parts[run.id] = self._child(run) if run.ancestors else Part(self, replies, recording)
        return self.parts[run.id]

    def _child(self, run: RunRow) -> Part:
        parent = self.parts[run.ancestors[0]].recording
        offered: Sequence[Recording | Script] = parent.children if parent else self.case.sub_agents
        free = [each for each in offered if each.agent == run.agent and id(each) not in self._taken]
        if not free:
            return Part(self, [], None, strayed=self.case.recording is not None)
        found = min(free, key=lambda each: (each.goal != run.goal, each.goal is not None))
        self._taken.add(id(found))
        return Part(self, found.replies, found if isinstance(found, Recording) else None)


class Stage(Model):
    """The worker's model. Each trial submits with a key of its own, which its sub-agents' runs inherit."""

    services: Services

    def __init__(self, live: Model | None) -> None:
        self.live = live
        self.scenes: dict[str, Scene] = {}
        self._parts: dict[str, Part] = {}

    def part(self, run: RunRow) -> Part:
        part = self._parts[run.id] = self.scenes[run.key_id].part(run)
        return part

    async def close(self) -> None:
        """Whoever made the live model closes it."""

    async def call(
        self, request: dict[str, Any], hear: Callable[[str, str], None] | None = None, seconds: float | None = None
    ) -> Reply:
        """Nobody follows an eval's streams, so `hear` is told nothing."""
        run_id = str(activity.info().workflow_id)
        if (part := self._parts.get(run_id)) is None:
            async with self.services.db.connection() as connection:
                part = self.part(await runs.get(connection, run_id))
        if any(each.strayed for each in part.scene.parts.values()):
            raise ModelFailure("The replay has left its recording.", "permanent")
        return await self.live.call(request, seconds=seconds) if self.live else _scripted(part, request)


def _scripted(part: Part, request: dict[str, Any]) -> Reply:
    latest = request["messages"][-1]["content"]
    part.handles += [handle for handle in dict.fromkeys(HANDLE.findall(dumps(latest))) if handle not in part.handles]
    # A summary or a closing account is Stead's own question, and takes no place in a script.
    if request.get("tool_choice") or compaction.ASK in latest[-1].get("text", ""):
        reply = ScriptedReply(say="The replies are scripted, so there is no account of them.")
    elif part.replied < len(part.replies):
        reply, part.replied = part.replies[part.replied], part.replied + 1
    else:
        told = clip(dumps([block.get("content", block.get("text")) for block in latest]), 400)
        raise ModelFailure(f"The script ends after {part.replied} replies. The model was last told {told}", "permanent")

    content = [blocks.text(reply.say)] if reply.say.strip() else []
    for index, call in enumerate(reply.calls):
        arguments = _with_own_handle(part, call.arguments) if call.tool == "read_result" else call.arguments
        content.append(
            {"type": "tool_use", "id": f"call_{part.replied}_{index}", "name": call.tool, "input": arguments}
        )
    stop_reason = "tool_use" if reply.calls else "end_turn"
    return Reply(content, stop_reason, usage=_estimate(part, request, content), model=request["model"])


def _with_own_handle(part: Part, arguments: dict[str, Any]) -> dict[str, Any]:
    """A long result's handle depends on the run's id, so the recording's nth stands for this run's nth."""
    own = dict(zip(part.recording.handles if part.recording else (), part.handles, strict=False))
    return {name: own.get(value, value) if isinstance(value, str) else value for name, value in arguments.items()}


def _estimate(part: Part, request: dict[str, Any], content: list[blocks.Block]) -> Usage:
    """Four bytes a token, with the previous request in the cache, so that a prompt that grows shows in the cost."""
    tools = [tool for tool in request.get("tools", ()) if not tool.get("defer_loading")]
    tokens = len(dumps([request["system"], tools])) // 4 + size.of_messages(request["messages"]).likely * 3 // 4
    cached, part.cached = part.cached if part.cached <= tokens else 0, tokens
    written = min(len(dumps(content)) // 4 + 1, request["max_tokens"])
    return Usage(cache_read_tokens=cached, cache_write_tokens=tokens - cached, output_tokens=written)
