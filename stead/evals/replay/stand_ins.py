"""An agent that looks the same to the model, and holds no tool body, hook, lifespan or server of the original's."""

import dataclasses
import inspect
import json
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from stead.agent import RESERVED, Agent, Verify
from stead.core.errors import ToolError, TransientError
from stead.evals.cases import RecordedCall, Recording
from stead.evals.stage import Part
from stead.memory.options import Memory
from stead.tools.callee import Callee
from stead.tools.context import Context
from stead.tools.results import Rendered
from stead.tools.signature import Signature
from stead.tools.tool import AnyTool, Arguments, Options, Tool
from stead.tools.toolset import Toolset

_NOT_RECORDED = "The recording has no result for this call."
_RAN = (None, "check_failed", "done_but_wrong")
_FAILED = ("tool_error", "unavailable", "timeout", "exception", "outcome_unknown", "not_happened")

Borrowed = dict[str, list[dict[str, Any]]]
"""By agent, the tools that only a server could list, as `Tool.from_schema` takes them."""


def borrowed(agents: Sequence[Agent], recording: Recording) -> Borrowed:
    """An MCP server is not asked for its tools. They are taken to be, and to behave, as they were recorded."""
    found: Borrowed = {}
    for agent in family(agents):
        if not _needs_a_server(agent):
            continue
        known = RESERVED | {tool.name for tool in _declared(agent)}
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


def family(agents: Sequence[Agent]) -> list[Agent]:
    return list(dict.fromkeys(member for agent in agents for member in (agent, *family(agent.agents))))


def stand_ins(agents: Sequence[Agent], lent: Borrowed) -> list[Agent]:
    """Their `ctx.deps` must be the run's `Part`."""
    made: dict[Agent, Agent] = {}

    def stand_in(agent: Agent) -> Agent:
        if agent not in made:
            listed = Toolset()
            listed.tools = [
                *(_tool(tool) for item in agent.tools if isinstance(item, Toolset) for tool in item.tools),
                *(_tool(Tool.from_schema(handler=_never, **each), lent=True) for each in lent.get(agent.name, ())),
            ]
            single = [_tool(item) for item in agent.tools if isinstance(item, Tool)]
            retries = agent.verify.retries if isinstance(agent.verify, Verify) else 2
            made[agent] = dataclasses.replace(
                agent,
                tools=single if len(single) == len(agent.tools) else [*single, listed],
                agents=[stand_in(child) for child in agent.agents],
                lifespan=None,
                memory=isinstance(agent.memory, Memory) and dataclasses.replace(agent.memory, embedder=_NoMeaning()),
                on_goal=agent.on_goal and _screen,
                on_answer=None,
                verify=Verify(check=_verify, retries=retries) if agent.verify or agent.on_answer else None,
            )
        return made[agent]

    return [stand_in(agent) for agent in agents]


def tool_names(agent: Agent) -> set[str] | None:
    """Those of the agent and its sub-agents. None when only a server could say."""
    members = family([agent])
    names = {tool.name for member in members for tool in _declared(member)}
    return None if any(map(_needs_a_server, members)) else names | RESERVED


def _needs_a_server(agent: Agent) -> bool:
    return any(not item.ready for item in agent.tools if isinstance(item, Toolset))


def _declared(agent: Agent) -> list[AnyTool]:
    return [tool for item in agent.tools for tool in (item.tools if isinstance(item, Toolset) else [item])]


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

    def call(self, ctx: Context, arguments: Arguments) -> Any:
        return self._function(ctx, arguments)


def _tool(original: AnyTool, *, lent: bool = False) -> AnyTool:
    player = _Player(Callee(original))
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


class _NeedsDeps(BaseException):
    """Not an Exception, so that a rule's own `except` does not swallow it."""


def _refuse(*_: Any) -> NoReturn:
    raise _NeedsDeps


class _NoDeps:
    __getattr__ = __getitem__ = __call__ = __iter__ = __len__ = __enter__ = __aenter__ = _refuse


class _Player:
    """Answers one tool's calls from the recording of the run that makes them."""

    def __init__(self, callee: Callee) -> None:
        self._name, self._parse, self._rule = callee.tool.name, callee.parse, callee.tool.approval

    async def serve(self, ctx: Context, arguments: Arguments) -> Rendered:
        part: Part = ctx.deps
        call = part.served.get(ctx.idempotency_key) or self._next(part, arguments, ran=True)
        if call is None:
            part.strayed = True
            raise ToolError(_NOT_RECORDED)
        part.served[ctx.idempotency_key] = call
        if call.error in _RAN:
            return Rendered(call.text, _is_json(call.text), call.media, call.missing)
        if call.error == "tool_error":
            raise ToolError(call.text)
        if call.error in ("unavailable", "timeout"):
            raise TransientError(call.text)
        kind, _, message = call.text.partition(": ")
        raise type(kind, (Exception,), {})(message) if kind.isidentifier() else RuntimeError(call.text)

    async def preview(self, ctx: Context, arguments: Arguments) -> str:
        part: Part = ctx.deps
        call = self._next(part, arguments)
        if call and call.error == "tool_error" and not (call.asked or call.wrote):
            part.served[f"preview {len(part.served)}"] = call
            raise ToolError(call.text)
        return "A replay shows no preview."

    async def check(self, ctx: Context, arguments: Arguments, result: Any) -> None:
        if (call := ctx.deps.served.get(ctx.idempotency_key)) and call.error:
            raise ToolError(call.text)

    async def as_recorded(self, ctx: Context, arguments: Arguments) -> Any:
        call = self._next(ctx.deps, arguments)
        return "always" if call and call.asked else "never"

    async def rule(self, ctx: Context, arguments: Arguments) -> Any:
        """The user's own rule. One that reaches for `ctx.deps` or a secret rules as it did in the recording."""
        assert callable(self._rule)
        absent: Any = _NoDeps()
        try:
            ruled = self._rule(dataclasses.replace(ctx, deps=absent, secrets=absent), arguments)
            return await ruled if inspect.isawaitable(ruled) else ruled
        except _NeedsDeps:
            return await self.as_recorded(ctx, arguments)

    def _next(self, part: Part, arguments: Arguments, *, ran: bool = False) -> RecordedCall | None:
        """The first recorded call with these arguments that has not been used yet."""
        used, ignored = set(map(id, part.served.values())), part.scene.case.ignore_arguments
        for call in part.recording.calls if part.recording else ():
            if call.tool != self._name or id(call) in used or (ran and call.error not in _RAN + _FAILED):
                continue
            try:
                recorded = self._parse(call.edited if ran and call.edited is not None else call.arguments)
            except ToolError:
                continue
            if without(recorded, ignored) == without(arguments, ignored):
                return call
        return None


def without(arguments: Arguments, ignored: Sequence[str]) -> Arguments:
    return {name: value for name, value in arguments.items() if name not in ignored}


async def _screen(ctx: Context, goal: str) -> Any:
    recording: Recording | None = ctx.deps.recording
    if recording and recording.screened is not None and recording.ending == "declined":
        raise ToolError(recording.screened)
    return recording and recording.screened


async def _verify(ctx: Context, answer: Any) -> None:
    part: Part = ctx.deps
    part.answers += 1
    if part.recording and part.answers <= len(part.recording.refusals):
        raise ToolError(part.recording.refusals[part.answers - 1])


def _never(ctx: Context, arguments: Arguments) -> NoReturn:
    raise ToolError(_NOT_RECORDED)


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
