"""Copies of agents for replays. They look the same to the model, but hold no tool body, hook, lifespan or server."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from stead.agent import Agent, Verify, known_tools, remade, reserved_names, with_sub_agents
from stead.core.errors import ToolError
from stead.evals.cases import Recording
from stead.evals.eval_model import RunScript
from stead.evals.replay.player import NOT_RECORDED, Player, replayed_instructions
from stead.memory.options import Memory
from stead.tools import wire
from stead.tools.bound_tool import BoundTool
from stead.tools.context import Context
from stead.tools.signature import Signature
from stead.tools.tool import AnyTool, Arguments, Options, Tool
from stead.tools.toolset import Toolset, is_ready

RecordedTools = dict[str, list[dict[str, Any]]]
"""By agent, the tools that only a server could list, as `Tool.from_schema` takes them."""


def recorded_tools(agents: Sequence[Agent], recordings: Sequence[Recording]) -> RecordedTools:
    """Take from the recordings the tools that only an MCP server could list, so that no server is asked."""
    found: RecordedTools = {}
    members = [member for recording in recordings for member in recording.family]
    for agent in with_sub_agents(agents):
        if not _needs_a_server(agent):
            continue
        known = reserved_names(agent) | {tool.name for tool in known_tools(agent)}
        runs = [member for member in members if member.agent == agent.name and member.prompt]
        shown = {tool["name"]: tool for run in runs if run.prompt for tool in run.prompt.tools}
        found[agent.name] = [_recorded_tool(tool, runs) for name, tool in shown.items() if name not in known]
    return found


def _recorded_tool(definition: dict[str, Any], runs: list[Recording]) -> dict[str, Any]:
    """Describe a tool as it was shown to the model, with the effect and the trust that it had in these runs."""
    name = definition["name"]
    wrote = any(call.wrote for run in runs for call in run.calls if call.tool == name)
    tainted = any((run.taint or "").startswith(f"{name} at step") for run in runs)
    return {
        "name": name,
        "description": definition["description"],
        "input_schema": wire.without_aliases(definition["input_schema"]),
        "effect": "write" if wrote else "read",
        "trusted": not tainted,
    }


def stand_ins(agents: Sequence[Agent], recorded: RecordedTools) -> list[Agent]:
    """Copy the agents, with tools and hooks that answer from a recording. `ctx.deps` must be the run's `RunScript`."""

    def changes(agent: Agent) -> dict[str, Any]:
        changed: dict[str, Any] = {
            "tools": _tools(agent, recorded.get(agent.name, [])),
            "lifespan": None,
            "memory": False,
            "tenants": None,
            "on_goal": None,
            "on_answer": None,
            "verify": None,
        }
        if isinstance(agent.memory, Memory):
            changed["memory"] = dataclasses.replace(agent.memory, embedder=_ConstantEmbedder())
        if callable(agent.instructions):
            changed["instructions"] = replayed_instructions(agent.instructions)
        if agent.on_goal:
            changed["on_goal"] = _screen
        if isinstance(agent.verify, Verify):
            changed["verify"] = Verify(check=_verify, retries=agent.verify.retries)
        elif agent.verify or agent.on_answer:
            changed["verify"] = Verify(check=_verify)
        return changed

    return remade(agents, changes)


def _tools(agent: Agent, recorded: list[dict[str, Any]]) -> list[AnyTool | Toolset]:
    """Stand-ins for the agent's single tools, followed by one toolset in place of all its toolsets."""
    from_toolsets = []
    for item in agent.tools:
        if isinstance(item, Toolset):
            from_toolsets += [_tool(tool) for tool in item.tools]
    for definition in recorded:
        from_toolsets.append(_tool(Tool.from_schema(handler=_never, **definition), from_recording=True))

    tools: list[AnyTool | Toolset] = [_tool(item) for item in agent.tools if isinstance(item, Tool)]
    if len(tools) != len(agent.tools):
        toolset = Toolset()
        toolset.tools = from_toolsets
        tools.append(toolset)
    return tools


def tool_names(agent: Agent) -> set[str] | None:
    """The names of the tools of the agent and its sub-agents, or None when only a server could say."""
    members = with_sub_agents([agent])
    names = {tool.name for member in members for tool in known_tools(member)}
    if any(_needs_a_server(member) for member in members):
        return None
    return names.union(*map(reserved_names, members))


def _needs_a_server(agent: Agent) -> bool:
    return any(not is_ready(item) for item in agent.tools if isinstance(item, Toolset))


class _ConstantEmbedder:
    """Embeds every text alike. A replay's memory is empty, so it needs no real embedder, nor a model to download."""

    name = "replay"

    def embed(self, texts: list[str]) -> list[list[float]]:
        return [[1.0] for _ in texts]


class _Parameters(Signature):
    """Validates as the original does, and calls the stand-in."""

    def __init__(self, original: Signature, handler: Callable[[Context, Arguments], Any]) -> None:
        self._model = original._model
        self._returns = None
        self._function = handler
        self.context_parameter = "ctx"
        self.review_schema = original.review_schema

    def call(self, ctx: Context, arguments: Arguments) -> Any:
        return self._function(ctx, arguments)


def _tool(original: AnyTool, *, from_recording: bool = False) -> AnyTool:
    player = Player(BoundTool(original))
    options: Options = original._options.copy()
    options.pop("secrets", None)
    options.pop("user_secrets", None)
    options.pop("rate_limit", None)
    options["timeout"] = 60
    if from_recording:
        options["approval"] = player.as_recorded
    elif callable(original.approval):
        options["approval"] = player.rule
    parameters = None
    if original._parameters:
        parameters = _Parameters(original._parameters, player.serve)
    tool = Tool(player.serve, original.name, original.description, original.input_schema, options, parameters)
    for kind in original._hooks.keys() & {"preview", "check"}:
        tool._hooks[kind] = getattr(player, kind)
    return tool


async def _screen(ctx: Context, goal: str) -> Any:
    recording: Recording | None = ctx.deps.recording
    if recording is None:
        return None
    if recording.screened is not None and recording.ending == "declined":
        raise ToolError(recording.screened)
    return recording.screened


async def _verify(ctx: Context, answer: Any) -> None:
    script: RunScript = ctx.deps
    script.answers_checked += 1
    if script.recording and script.answers_checked <= len(script.recording.refusals):
        raise ToolError(script.recording.refusals[script.answers_checked - 1])


def _never(ctx: Context, arguments: Arguments) -> NoReturn:
    raise ToolError(NOT_RECORDED)
