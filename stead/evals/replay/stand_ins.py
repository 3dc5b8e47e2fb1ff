"""An agent that looks the same to the model, and holds no tool body, hook, lifespan or server of the original's."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from stead.agent import Agent, Verify, known_tools, remade, with_sub_agents
from stead.core.errors import ToolError
from stead.core.tool_names import RESERVED
from stead.evals.cases import Recording
from stead.evals.eval_model import RunScript
from stead.evals.replay.player import NOT_RECORDED, Player
from stead.memory.options import Memory
from stead.tools.bound_tool import BoundTool
from stead.tools.context import Context
from stead.tools.signature import Signature
from stead.tools.tool import AnyTool, Arguments, Options, Tool
from stead.tools.toolset import Toolset, is_ready

Borrowed = dict[str, list[dict[str, Any]]]
"""By agent, the tools that only a server could list, as `Tool.from_schema` takes them."""


def borrowed(agents: Sequence[Agent], recording: Recording) -> Borrowed:
    """An MCP server is not asked for its tools. They are taken to be, and to behave, as they were recorded."""
    found: Borrowed = {}
    for agent in with_sub_agents(agents):
        if not _needs_a_server(agent):
            continue
        known = RESERVED | {tool.name for tool in known_tools(agent)}
        runs = [member for member in recording.family if member.agent == agent.name and member.prompt]
        shown = {tool["name"]: tool for run in runs if run.prompt for tool in run.prompt.tools}
        found[agent.name] = [
            {
                **{key: tool[key] for key in ("name", "description", "input_schema")},
                "effect": "write" if any(c.wrote for run in runs for c in run.calls if c.tool == name) else "read",
                "trusted": not any((run.taint or "").startswith(f"{name} at step") for run in runs),
            }
            for name, tool in shown.items()
            if name not in known
        ]
    return found


def stand_ins(agents: Sequence[Agent], lent: Borrowed) -> list[Agent]:
    """Their `ctx.deps` must be the run's `RunScript`."""

    def changes(agent: Agent) -> dict[str, Any]:
        listed = Toolset()
        listed.tools = [
            *(_tool(tool) for item in agent.tools if isinstance(item, Toolset) for tool in item.tools),
            *(_tool(Tool.from_schema(handler=_never, **each), lent=True) for each in lent.get(agent.name, ())),
        ]
        single = [_tool(item) for item in agent.tools if isinstance(item, Tool)]
        retries = agent.verify.retries if isinstance(agent.verify, Verify) else Verify.retries
        return {
            "tools": single if len(single) == len(agent.tools) else [*single, listed],
            "lifespan": None,
            "memory": isinstance(agent.memory, Memory) and dataclasses.replace(agent.memory, embedder=_NoMeaning()),
            "on_goal": agent.on_goal and _screen,
            "on_answer": None,
            "verify": Verify(check=_verify, retries=retries) if agent.verify or agent.on_answer else None,
        }

    return remade(agents, changes)


def tool_names(agent: Agent) -> set[str] | None:
    """Those of the agent and its sub-agents. None when only a server could say."""
    members = with_sub_agents([agent])
    names = {tool.name for member in members for tool in known_tools(member)}
    return None if any(map(_needs_a_server, members)) else names | RESERVED


def _needs_a_server(agent: Agent) -> bool:
    return any(not is_ready(item) for item in agent.tools if isinstance(item, Toolset))


class _NoMeaning:
    """A replay's memory is empty, so it needs no embedder of the user's, nor a model to download."""

    name = "replay"

    def embed(self, texts: list[str]) -> list[list[float]]:
        return [[1.0] for _ in texts]


class _Parameters(Signature):
    """Validates as the original does, and calls the stand-in."""

    def __init__(self, original: Signature, handler: Callable[[Context, Arguments], Any]) -> None:
        self._model, self._returns, self._function = original._model, None, handler
        self.context_parameter = "ctx"
        self.review_schema = original.review_schema

    def call(self, ctx: Context, arguments: Arguments) -> Any:
        return self._function(ctx, arguments)


def _tool(original: AnyTool, *, lent: bool = False) -> AnyTool:
    player = Player(BoundTool(original))
    options: Options = original._options.copy()
    options.pop("secrets", None)
    options.pop("rate_limit", None)
    options["timeout"] = 60
    if lent:
        options["approval"] = player.as_recorded
    elif callable(original.approval):
        options["approval"] = player.rule
    parameters = original._parameters and _Parameters(original._parameters, player.serve)
    tool = Tool(player.serve, original.name, original.description, original.input_schema, options, parameters)
    for kind in original._hooks.keys() & {"preview", "check"}:
        tool._hooks[kind] = getattr(player, kind)
    return tool


async def _screen(ctx: Context, goal: str) -> Any:
    recording: Recording | None = ctx.deps.recording
    if recording and recording.screened is not None and recording.ending == "declined":
        raise ToolError(recording.screened)
    return recording and recording.screened


async def _verify(ctx: Context, answer: Any) -> None:
    part: RunScript = ctx.deps
    part.answers += 1
    if part.recording and part.answers <= len(part.recording.refusals):
        raise ToolError(part.recording.refusals[part.answers - 1])


def _never(ctx: Context, arguments: Arguments) -> NoReturn:
    raise ToolError(NOT_RECORDED)
