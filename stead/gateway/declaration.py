"""Declaring a gateway."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Annotated

from pydantic import InstanceOf

from stead.agent import LIST_OR_TUPLE, Agent, Lifespan, Name, ReviewTimeout, Tenants, Tools, known_tools
from stead.core.budget import Budget
from stead.core.errors import DefinitionError
from stead.core.gateway import GET_RESULT
from stead.core.options import Flag, must_be, option_problem
from stead.tools import wire


@dataclass(frozen=True, kw_only=True, eq=False)
class Gateway:
    """Offers tools and agents to any MCP client, at `/mcp/NAME`. Each call goes through the gate and the ledger."""

    name: Name
    tools: Tools = ()
    agents: Annotated[Sequence[InstanceOf[Agent]], LIST_OR_TUPLE, must_be("a list of agents")] = ()
    """Each is offered as a tool that takes a `goal`."""
    trusted: Flag = False
    """The caller reads no text from outsiders. Otherwise each call is tainted, so writes ask under `"auto"`."""
    lifespan: Lifespan = None
    """An async context manager, or a function that returns one. What it yields is `ctx.deps`."""
    review_timeout: ReviewTimeout = 86_400
    tenants: Tenants = None
    """The only tenants that see it and call it. By default, all."""

    def __post_init__(self) -> None:
        if problem := option_problem(Gateway, vars(self)):
            raise DefinitionError(f"Gateway {self.name}: {problem}.")
        _as_agent(self)


@dataclass(frozen=True, kw_only=True, eq=False)
class GatewayAgent(Agent):
    """A gateway as a worker serves it: an agent with no model, whose runs come with their one call."""

    trusted: bool = False

    def __post_init__(self) -> None:
        if problem := self._nesting_problem() or self._tool_problem() or self._offer_problem():
            raise DefinitionError(f"Gateway {self.name}: {problem}.")

    @property
    def _own_tool_names(self) -> frozenset[str]:
        return frozenset({GET_RESULT, *map(tool_name, self.agents)})

    def _offer_problem(self) -> str | None:
        if not (self.tools or self.agents):
            return "it offers nothing. Give it `tools` or `agents`"
        names = [tool_name(agent) for agent in self.agents]
        for name in names:
            if name == GET_RESULT or names.count(name) > 1:
                return f"`agents` would give it a second tool called {name}. Rename that agent"
        if any(agent.name == self.name for agent in self.agents):
            return "one of its `agents` has the same name, so their runs could not be told apart. Rename one"
        return None

    def _tool_problem(self) -> str | None:
        for tool in known_tools(self):
            if getattr(tool, "name", None) in {tool_name(agent) for agent in self.agents}:
                return f"one of its `tools` and one of its `agents` are both called {tool.name}. Rename one"
        return super()._tool_problem()


def tool_name(agent: Agent) -> str:
    """The name of the tool by which a gateway offers an agent."""
    return wire.name(agent.name)


def as_agents(declared: Iterable[Agent | Gateway]) -> list[Agent]:
    """What a worker serves for these agents and gateways."""
    return [_as_agent(each) if isinstance(each, Gateway) else each for each in declared]


def without_gateways(agents: Iterable[Agent]) -> list[Agent]:
    """These agents, with each gateway replaced by the agents that it offers."""
    found: list[Agent] = []
    for agent in agents:
        found += agent.agents if isinstance(agent, GatewayAgent) else [agent]
    return list(dict.fromkeys(found))


def _as_agent(gateway: Gateway) -> GatewayAgent:
    options = {field.name: getattr(gateway, field.name) for field in fields(Gateway)}
    return GatewayAgent(**options, model="", instructions="", budget=Budget(steps=1, tool_calls=1, usd=None))
