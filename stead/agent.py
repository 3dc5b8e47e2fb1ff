"""Declaring an agent."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, InstanceOf, SkipValidation

from stead.core.budget import Budget, Duration, Price, to_seconds
from stead.core.errors import DefinitionError
from stead.core.loops import Loops
from stead.core.options import Flag, Refusal, WholeNumber, exactly, must_be, option_problem, requiring
from stead.core.records import Human
from stead.core.tool_names import RESERVED, SLEEP
from stead.memory.options import Memory
from stead.model.options import Model, is_model
from stead.tools.context import Context
from stead.tools.tool import AnyTool, Tool, check_hook
from stead.tools.toolset import Toolset
from stead.triggers.declarations import Inbound, Schedule, problem_in_agent

MAX_DEPTH = 3
_YEAR_SECONDS = 366 * 86_400


def _is_lifespan(value: Any) -> bool:
    return value is None or callable(value) or hasattr(value, "__aenter__")


def _as_list(value: Any) -> list[Any]:
    if not isinstance(value, list | tuple):
        raise ValueError("Other sequences, such as a string, are mistakes")
    return list(value)


LIST_OR_TUPLE = BeforeValidator(_as_list)
_TEXT_OR_FUNCTION = requiring(lambda value: callable(value) or (isinstance(value, str) and value.strip()))

Name = Annotated[
    str,
    Field(pattern=r"^[a-zA-Z0-9][a-zA-Z0-9_.-]{0,63}$"),
    Refusal("a name takes 1 to 64 letters, digits, dots, hyphens and underscores"),
]
_Instructions = Annotated[
    str | Callable[[Context], str | Awaitable[str]], _TEXT_OR_FUNCTION, must_be("some text, or a function (ctx)")
]
_OptionalText = Annotated[str | None, must_be("some text")]
_A_MODEL = requiring(is_model)
_MODEL_FORMS = "a model's name or a Model(...)"
_OptionalPrice = Annotated[InstanceOf[Price] | None, must_be("a Price(...)")]
_ModelClass = Annotated[type[BaseModel] | None, must_be("a pydantic model class")]
Lifespan = Annotated[Any, requiring(_is_lifespan), must_be("an async context manager, or a function that returns one")]
_Effort = Annotated[
    Literal["low", "medium", "high", "xhigh", "max"] | None, must_be('"low", "medium", "high", "xhigh" or "max"')
]
# Validators that come before the type's own check run from last to first.
ReviewTimeout = Annotated[
    Duration,
    Field(gt=0, le=_YEAR_SECONDS),
    exactly(int, float),
    BeforeValidator(to_seconds),
    must_be("more than 0 seconds and at most a year"),
]
_Triggers = Annotated[
    Sequence[InstanceOf[Schedule] | InstanceOf[Inbound]], LIST_OR_TUPLE, must_be("a list of Schedule and Inbound")
]
Tenants = Annotated[
    Annotated[Sequence[Name], Field(min_length=1), LIST_OR_TUPLE] | None,
    must_be("a list of one or more tenants' names"),
]
Tools = Annotated[Sequence[SkipValidation[AnyTool | Toolset]], LIST_OR_TUPLE, must_be("a list")]
_AnswerHook = Callable[[Context, Any], Any]


@dataclass(frozen=True, kw_only=True)
class Verify:
    """Checks the final answer with code, with a critic model, or with both. A failure goes back `retries` times."""

    check: _AnswerHook | None = None
    """`(ctx, answer)`: raises `ToolError` with what must change."""
    rubric: Annotated[str | None, must_be("one text")] = None
    model: Annotated[Annotated[str | Model, _A_MODEL] | None, must_be(_MODEL_FORMS)] = None
    """The critic, by default the agent's own model."""
    price: _OptionalPrice = None
    retries: Annotated[WholeNumber, Field(ge=0), must_be("a whole number, at least 0")] = 2

    def __post_init__(self) -> None:
        has_only_a_rubric = self.check is None and bool(self.rubric)
        if not (callable(self.check) or has_only_a_rubric):
            raise DefinitionError("Verify needs a `check` function, a `rubric`, or both.")
        if problem := option_problem(Verify, vars(self)):
            raise DefinitionError(f"Verify: {problem}.")


@dataclass(frozen=True, kw_only=True, eq=False)
class Agent:
    """A model, its instructions, its tools and its limits. A worker serves every one in its agents module."""

    name: Name
    model: Annotated[str | Model, _A_MODEL, must_be(_MODEL_FORMS)]
    """A name, perhaps after `anthropic:`, `bedrock:`, `vertex:` or `openai:`. For any other server, a `Model`."""
    instructions: _Instructions
    """A text, or `(ctx) -> str`, which is called once for each run. The run keeps what it returned."""
    tools: Tools = ()
    """To keep an old version of a tool for calls that still wait, list both. The model is offered the highest."""
    budget: Annotated[InstanceOf[Budget], must_be("a Budget(...)")] = field(default_factory=Budget)
    input: _ModelClass = None
    output: _ModelClass = None
    lifespan: Lifespan = None
    """An async context manager, or a function that returns one. What it yields is `ctx.deps`."""
    max_tokens: Annotated[WholeNumber, Field(ge=1), must_be("a whole number, at least 1")] = 8192
    """The most that one reply may take. A reply that is cut off is asked for again with more."""
    effort: _Effort = None
    review_timeout: ReviewTimeout = 86_400
    context_tokens: Annotated[WholeNumber | None, Field(ge=1000), must_be("a whole number, at least 1000")] = None
    """The prompt size at which older steps are summarized. By default 60% of the model's window, at most 150,000."""
    scope: _OptionalText = None
    """What is out of scope, and what to answer then."""
    price: _OptionalPrice = None
    """Overrides the model's list price."""
    loops: Annotated[InstanceOf[Loops] | None, must_be("a Loops(...)")] = field(default_factory=Loops)
    ask_user: Flag = True
    escalate: Flag = True
    on_budget: Annotated[Literal["end", "ask"], must_be('"end" or "ask"')] = "end"
    """With "ask", a run that is out of budget opens a review, so that a person can raise it."""
    on_goal: Annotated[Callable[[Context, str], Any] | None, must_be("a function")] = None
    """`(ctx, goal)`, before any model call: return an answer, raise `ToolError` to decline, or return None."""
    on_answer: Annotated[_AnswerHook | None, must_be("a function")] = None
    """`(ctx, answer)`, last of all: return what the user gets instead, or None to keep it."""
    verify: Annotated[Annotated[Verify, exactly(Verify)] | _AnswerHook | None, must_be("a function")] = None
    strategy: Annotated[Literal["react", "plan"], must_be('"react" or "plan"')] = "react"
    agents: Annotated[Sequence["Agent"], LIST_OR_TUPLE, must_be("a list of agents")] = ()
    """The sub-agents that it can delegate to."""
    human: Annotated[InstanceOf[Human] | None, must_be("a Human(...)")] = None
    """What the same work costs when a person does it, for statistics to show."""
    description: _OptionalText = None
    """What a parent is told about this agent. By default, the start of its instructions, if they are a text."""
    memory: Annotated[Memory | bool | None, must_be("True or a Memory(...)")] = None
    """Long-term memory. `True` stands for `Memory()`."""
    triggers: _Triggers = ()
    """The schedules and inbound webhooks that start its runs."""
    fallback: Annotated[Sequence[Annotated[str | Model, _A_MODEL]], LIST_OR_TUPLE, must_be("a list of models")] = ()
    """The models that a run moves to, in order, when its provider is failing or the account has reached its cap."""
    cache_ttl: Annotated[Literal["5m", "1h"], must_be('"5m" or "1h"')] = "5m"
    """How long the provider keeps the prompt cached. An hour costs more to write, and outlasts most approvals."""
    sleep: Annotated[ReviewTimeout | None, must_be("more than 0 seconds and at most a year")] = None
    """Offers the model `sleep(seconds, reason)`, for up to this long at a time."""
    tenants: Tenants = None
    """The only tenants that see it and run it, as a sub-agent too. By default, all."""

    def __post_init__(self) -> None:
        if isinstance(self.memory, bool):
            object.__setattr__(self, "memory", Memory() if self.memory else None)
        problem = option_problem(Agent, vars(self)) or self._nesting_problem() or self._tool_problem()
        if problem := problem or problem_in_agent(self.triggers, self.input) or self._tenant_problem():
            raise DefinitionError(f"Agent {self.name}: {problem}.")
        self._check_hooks()

    @property
    def _depth(self) -> int:
        return max((child._depth + 1 for child in self.agents), default=0)

    @property
    def _own_tool_names(self) -> frozenset[str]:
        """The names of the tools that Stead offers here, and not on every agent."""
        if self.sleep is None:
            return frozenset()
        return frozenset({SLEEP})

    def _nesting_problem(self) -> str | None:
        if self._depth > MAX_DEPTH:
            return f"`agents` may nest at most {MAX_DEPTH} deep"
        return None

    def _tenant_problem(self) -> str | None:
        for trigger in self.triggers:
            if not is_for(self, trigger.tenant):
                return f"`triggers` has one for the tenant {trigger.tenant}, which is not in `tenants`"
        return None

    def _tool_problem(self) -> str | None:
        seen = set()
        for item in known_tools(self):
            if not isinstance(item, Tool):
                return f'{getattr(item, "__name__", item)!r} is not a tool. Decorate it with @tool(effect="...")'
            if item.name in reserved_names(self):
                return f"Stead offers a tool called {item.name} itself, so give yours another name"
            if (item.name, item.version) in seen:
                return f"it has two tools called {item.name}. Rename one, or give them different versions"
            seen.add((item.name, item.version))
        return None

    def _check_hooks(self) -> None:
        if callable(self.instructions):
            check_hook(f"Agent {self.name}: `instructions`", self.instructions, "ctx")
        if self.on_goal:
            check_hook(f"Agent {self.name}: `on_goal`", self.on_goal, "ctx", "goal")
        if self.on_answer:
            check_hook(f"Agent {self.name}: `on_answer`", self.on_answer, "ctx", "answer")
        check = self.verify.check if isinstance(self.verify, Verify) else self.verify
        if check:
            check_hook(f"Agent {self.name}: `verify`", check, "ctx", "answer")


def is_for(agent: Agent, tenant: str) -> bool:
    return agent.tenants is None or tenant in agent.tenants


def as_seen_by(agent: Agent, tenant: str | None) -> Agent:
    """The agent without the sub-agents that are closed to this tenant. With None, it keeps them all."""
    children = [child for child in agent.agents if tenant is None or is_for(child, tenant)]
    if len(children) == len(agent.agents):
        return agent
    return replace(agent, agents=children)


def reserved_names(agent: Agent) -> frozenset[str]:
    """The names that Stead's own tools have on this agent, and that none of the agent's may have."""
    return RESERVED | agent._own_tool_names


def known_tools(agent: Agent) -> list[AnyTool]:
    """List an agent's single tools and its toolsets'. An MCP server's are not known until a worker has asked it."""
    tools: list[AnyTool] = []
    for item in agent.tools:
        if isinstance(item, Toolset):
            tools.extend(item.tools)
        else:
            tools.append(item)
    return tools


def with_sub_agents(agents: Iterable[Agent]) -> list[Agent]:
    """List these agents and their sub-agents at any depth, each once."""
    found: list[Agent] = []
    for agent in agents:
        found.append(agent)
        found.extend(with_sub_agents(agent.agents))
    return list(dict.fromkeys(found))


def remade(agents: Iterable[Agent], changes: Callable[[Agent], dict[str, Any]]) -> list[Agent]:
    """Copy agents and their sub-agents with some fields changed. A sub-agent that two agents share is copied once."""
    made: dict[Agent, Agent] = {}

    def remake(agent: Agent) -> Agent:
        if agent not in made:
            made[agent] = replace(agent, agents=[remake(child) for child in agent.agents], **changes(agent))
        return made[agent]

    return [remake(agent) for agent in agents]
