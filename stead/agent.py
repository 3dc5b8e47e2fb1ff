"""Declaring an agent."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pydantic import BaseModel

from stead.core.budget import Budget, Duration, Price, to_seconds
from stead.core.errors import DefinitionError
from stead.core.loops import Loops
from stead.core.records import Human
from stead.core.tool_names import RESERVED
from stead.memory.options import Memory
from stead.tools.context import Context
from stead.tools.tool import AnyTool, Tool, check_hook
from stead.tools.toolset import Toolset

MAX_DEPTH = 3


@dataclass(frozen=True, kw_only=True)
class Verify:
    """Checks the final answer with code, with a critic model, or with both. A failure goes back `retries` times."""

    check: Callable[[Context, Any], Any] | None = None
    """`(ctx, answer)`: raises `ToolError` with what must change."""
    rubric: str | None = None
    model: str | None = None
    """The critic, by default the agent's own model."""
    price: Price | None = None
    retries: int = 2

    def __post_init__(self) -> None:
        if not (callable(self.check) or (self.check is None and self.rubric)):
            raise DefinitionError("Verify needs a `check` function, a `rubric`, or both.")
        for name in ("rubric", "model"):
            if not isinstance(getattr(self, name), str | None):
                raise DefinitionError(f"Verify: `{name}` must be one text.")
        if not isinstance(self.price, Price | None):
            raise DefinitionError("Verify: `price` must be a Price(...).")
        if type(self.retries) is not int or self.retries < 0:
            raise DefinitionError("Verify: `retries` must be a whole number, at least 0.")


@dataclass(frozen=True, kw_only=True, eq=False)
class Agent:
    """A model, its instructions, its tools and its limits. A worker serves every one in its agents module."""

    name: str
    model: str
    instructions: str
    tools: Sequence[AnyTool | Toolset] = ()
    """To keep an old version of a tool for calls that still wait, list both. The model is offered the highest."""
    budget: Budget = field(default_factory=Budget)
    input: type[BaseModel] | None = None
    output: type[BaseModel] | None = None
    lifespan: Any = None
    """An async context manager, or a function that returns one. What it yields is `ctx.deps`."""
    max_tokens: int = 8192
    """The most that one reply may take. A reply that is cut off is asked for again with more."""
    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = None
    review_timeout: Duration = 86_400
    context_tokens: int | None = None
    """The prompt size at which older steps are summarized. By default 60% of the model's window, at most 150,000."""
    scope: str | None = None
    """What is out of scope, and what to answer then."""
    price: Price | None = None
    """Overrides the model's list price."""
    loops: Loops | None = field(default_factory=Loops)
    ask_user: bool = True
    escalate: bool = True
    on_budget: Literal["end", "ask"] = "end"
    """With "ask", a run that is out of budget opens a review, so that a person can raise it."""
    on_goal: Callable[[Context, str], Any] | None = None
    """`(ctx, goal)`, before any model call: return an answer, raise `ToolError` to decline, or return None."""
    on_answer: Callable[[Context, Any], Any] | None = None
    """`(ctx, answer)`, last of all: return what the user gets instead, or None to keep it."""
    verify: Verify | Callable[[Context, Any], Any] | None = None
    strategy: Literal["react", "plan"] = "react"
    agents: Sequence["Agent"] = ()
    """The sub-agents that it can delegate to."""
    human: Human | None = None
    """What the same work costs when a person does it, for statistics to show."""
    description: str | None = None
    """What a parent is told about this agent. By default, the start of its instructions."""
    memory: Memory | bool | None = None
    """Long-term memory. `True` stands for `Memory()`."""

    def __post_init__(self) -> None:
        if isinstance(self.memory, bool):
            object.__setattr__(self, "memory", Memory() if self.memory else None)
        if problem := next(self._problems(), None):
            raise DefinitionError(f"Agent {self.name}: {problem}.")
        check = self.verify.check if isinstance(self.verify, Verify) else self.verify
        for name, hook in (("on_goal", self.on_goal), ("on_answer", self.on_answer), ("verify", check)):
            if hook:
                check_hook(f"Agent {self.name}: `{name}`", hook, "ctx", "goal" if name == "on_goal" else "answer")

    def _problems(self) -> Iterator[str]:
        if not isinstance(self.name, str) or not re.fullmatch(r"[a-zA-Z0-9][a-zA-Z0-9_.-]{0,63}", self.name):
            yield "a name takes 1 to 64 letters, digits, dots, hyphens and underscores"
        for name in ("model", "instructions"):
            if not isinstance(getattr(self, name), str) or not getattr(self, name).strip():
                yield f"`{name}` must be some text"
        for name, kind in (
            ("budget", Budget),
            ("price", Price | None),
            ("loops", Loops | None),
            ("human", Human | None),
        ):
            if not isinstance(getattr(self, name), kind):
                yield f"`{name}` must be a {name.title()}(...)"
        for name in ("input", "output"):
            model = getattr(self, name)
            if model is not None and not (isinstance(model, type) and issubclass(model, BaseModel)):
                yield f"`{name}` must be a pydantic model class"
        for name, least in (("max_tokens", 1), ("context_tokens", 1000)):
            value = getattr(self, name)
            if not (type(value) is int and value >= least) and (name, value) != ("context_tokens", None):
                yield f"`{name}` must be a whole number, at least {least}"
        wait = to_seconds(self.review_timeout)
        if type(wait) not in (int, float) or not 0 < wait <= 366 * 86_400:
            yield "`review_timeout` must be more than 0 seconds and at most a year"
        if self.effort not in (None, "low", "medium", "high", "xhigh", "max"):
            yield '`effort` must be "low", "medium", "high", "xhigh" or "max"'
        for name in ("ask_user", "escalate"):
            if not isinstance(getattr(self, name), bool):
                yield f"`{name}` must be True or False"
        for name in ("scope", "description"):
            if not isinstance(getattr(self, name), str | None):
                yield f"`{name}` must be some text"
        if self.on_budget not in ("end", "ask"):
            yield '`on_budget` must be "end" or "ask"'
        if self.lifespan is not None and not (callable(self.lifespan) or hasattr(self.lifespan, "__aenter__")):
            yield "`lifespan` must be an async context manager, or a function that returns one"
        for name in ("on_goal", "on_answer", "verify"):
            if (
                (hook := getattr(self, name)) is not None
                and not callable(hook)
                and (name, type(hook)) != ("verify", Verify)
            ):
                yield f"`{name}` must be a function"
        if not isinstance(self.memory, Memory | None):
            yield "`memory` must be True or a Memory(...)"
        if self.strategy not in ("react", "plan"):
            yield '`strategy` must be "react" or "plan"'
        if not isinstance(self.agents, list | tuple) or not all(isinstance(child, Agent) for child in self.agents):
            yield "`agents` must be a list of agents"
        if self._depth > MAX_DEPTH:
            yield f"`agents` may nest at most {MAX_DEPTH} deep"
        yield from self._tool_problems()

    @property
    def _depth(self) -> int:
        return max((child._depth + 1 for child in self.agents), default=0)

    def _tool_problems(self) -> Iterator[str]:
        if not isinstance(self.tools, list | tuple):
            yield "`tools` must be a list"
        seen = set()
        for item in known_tools(self):
            if not isinstance(item, Tool):
                yield f'{getattr(item, "__name__", item)!r} is not a tool. Decorate it with @tool(effect="...")'
            if item.name in RESERVED:
                yield f"Stead offers a tool called {item.name} itself, so give yours another name"
            if (item.name, item.version) in seen:
                yield f"it has two tools called {item.name}. Rename one, or give them different versions"
            seen.add((item.name, item.version))


def known_tools(agent: Agent) -> list[AnyTool]:
    """Its single tools and its toolsets'. An MCP server's are not known until a worker has asked it."""
    return [tool for item in agent.tools for tool in (item.tools if isinstance(item, Toolset) else [item])]


def with_sub_agents(agents: Iterable[Agent]) -> list[Agent]:
    return list(dict.fromkeys(member for agent in agents for member in (agent, *with_sub_agents(agent.agents))))


def remade(agents: Iterable[Agent], changes: Callable[[Agent], dict[str, Any]]) -> list[Agent]:
    """Copies with these fields changed, in their sub-agents too. One that two agents share stays one."""
    made: dict[Agent, Agent] = {}

    def remake(agent: Agent) -> Agent:
        if agent not in made:
            made[agent] = replace(agent, agents=[remake(child) for child in agent.agents], **changes(agent))
        return made[agent]

    return [remake(agent) for agent in agents]
