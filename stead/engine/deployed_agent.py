"""An agent as one worker serves it: its tools by version, its prices, and the prompt that a new run freezes."""

import copy
import logging
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from stead.agent import Agent, Verify, as_seen_by, reserved_names
from stead.core.budget import SMALLEST_REPLY, to_seconds
from stead.core.errors import DefinitionError, SteadError
from stead.core.instructions import PLACEHOLDER
from stead.core.records import AgentCard
from stead.core.text import digest, dumps
from stead.engine import agent_models
from stead.engine.runtime_tool import Offer, RuntimeTools
from stead.gateway import cards
from stead.gateway.declaration import GatewayAgent
from stead.model import size
from stead.model.endpoint import Provider
from stead.model.prompt import Choice, Prompt, system_prompt
from stead.model.router import Router
from stead.store.runs import RunRow
from stead.store.tool_listings import Listings
from stead.tools import wire
from stead.tools.bound_tool import BoundTool
from stead.tools.tool import AnyTool
from stead.tools.toolset import PerUser, Toolset, hidden_by, is_ready, per_user, put_in_a_gateway, share_setup

log = logging.getLogger(__name__)

MOST_TOOLS_SHOWN = 40
"""With more tools than this, the model loads them on demand."""
_LISTINGS_KEPT = 100
_IN_USE_SECONDS = 900


class DeployedAgent:
    def __init__(self, agent: Agent, provider: Provider = "anthropic", capped: bool = False) -> None:
        """`provider` serves a model that names none. `capped` says that an ancestor has a money cap."""
        self.agent = agent
        self.public = True
        """False for an agent that is only another's sub-agent."""
        self.deps: Any = None
        self.deps_for: Callable[[RunRow], Any] = lambda run: self.deps
        """An eval replaces this, to give each of its runs a state of its own."""
        self.skips_sleep = False
        """An eval sets this, so that the model is told at once that it has slept."""
        self.review_seconds: float = to_seconds(agent.review_timeout)

        self.verify = Verify(check=agent.verify) if callable(agent.verify) else agent.verify
        self._output_schema = agent.output.model_json_schema() if agent.output else None
        needs_price = capped or agent.budget.usd is not None
        self.is_gateway = isinstance(agent, GatewayAgent)
        self.models: list[Choice] = []
        if not self.is_gateway:
            self.models = agent_models.of_agent(agent, provider, self._output_schema, needs_price=needs_price)
        self.critic_model = agent_models.of_critic(agent, provider, needs_price=needs_price)
        """None when the critic, if there is one, is the model that the run is on."""

        self.toolsets = [item for item in agent.tools if isinstance(item, Toolset)]
        share_setup(self.toolsets)
        if self.is_gateway:
            for toolset in self.toolsets:
                put_in_a_gateway(toolset)
        self.hidden = [value for toolset in self.toolsets for value in hidden_by(toolset)]
        """The credentials in its toolsets' settings, which are masked in every result."""
        self._servers = per_user(self.toolsets)
        self.per_user = list(self._servers.values())
        self._own_tools: dict[Toolset, Sequence[AnyTool]] = {}
        """In a copy for some users: the tools that were listed for them, in place of each toolset's."""
        self._withheld: list[str] = []
        self._copies: dict[str, tuple[float, DeployedAgent]] = {}
        self._listed: list[object] | None = None
        self._versions: dict[tuple[str, str], BoundTool] = {}
        self._newest: dict[str, BoundTool] = {}
        self._refresh_tools()
        self.secrets = {name for bound in self._versions.values() for name in bound.secrets}
        self.secrets |= {name for server in self.per_user for name in server.secrets}

    def as_listed(self, listings_hash: str | None) -> "DeployedAgent | None":
        """The agent with the tools of these listings, or None until `keep` has been given it."""
        if listings_hash is None or not self.per_user:
            return self
        if listings_hash not in self._copies:
            return None
        _, deployed = self._copies[listings_hash]
        self._copies[listings_hash] = (time.monotonic(), deployed)
        return deployed

    def with_listings(self, listings: Listings) -> "DeployedAgent":
        """Make a copy that has these listings' tools. Its time grows with them, so call it off the event loop."""
        deployed = copy.copy(self)
        deployed._own_tools = {}
        deployed._withheld = []
        for toolset, server in self._servers.items():
            listing = listings.get(server.key)
            deployed._own_tools[toolset] = server.declare(listing) if listing else ()
            if listing is None:
                deployed._withheld.append(server.label)
        deployed._listed = None
        deployed._refresh_tools()
        return deployed

    def keep(self, listings_hash: str, deployed: "DeployedAgent") -> None:
        """Users who were listed the same tools share the copy, which holds no credential."""
        now = time.monotonic()
        if len(self._copies) >= _LISTINGS_KEPT:
            self._copies = {key: kept for key, kept in self._copies.items() if now - kept[0] < _IN_USE_SECONDS}
        self._copies[listings_hash] = (now, deployed)

    def server_of(self, name: str) -> PerUser | None:
        """The server that listed this tool for the run's own user, if one did."""
        for toolset, tools in self._own_tools.items():
            if any(tool.name == name for tool in tools):
                return self._servers[toolset]
        return None

    @property
    def every_model(self) -> list[Choice]:
        return [*self.models, *filter(None, [self.critic_model])]

    @property
    def ready(self) -> bool:
        """False until every toolset knows its tools."""
        return all(map(is_ready, self.toolsets))

    @property
    def tools(self) -> dict[str, BoundTool]:
        """The newest version of each tool. It is the same object until a toolset's tools change."""
        self._refresh_tools()
        return self._newest

    def find(self, name: str, version: str) -> BoundTool | None:
        self._refresh_tools()
        return self._versions.get((name, version))

    def version_for(self, name: str, prompt: Prompt) -> str:
        """The version whose schema the model was shown, while it is deployed. After that, the current one."""
        shown = prompt.versions.get(name, "")
        if shown and name in self.tools and not self.find(name, shown):
            return self.tools[name].tool.version
        return shown

    def prompt(
        self, runtime_tools: RuntimeTools, granted: Sequence[str] | None = None, tenant: str | None = None
    ) -> tuple[str, Prompt]:
        """The hash of the prompt that a run starting now would freeze, and that prompt."""
        agent = as_seen_by(self.agent, tenant)
        tools = [bound.tool for name, bound in self.tools.items() if granted is None or name in granted]
        offer = Offer(agent, [tool.name for tool in tools], granted, deferred=len(tools) > MOST_TOOLS_SHOWN)
        definitions = [wire.definition(tool.name, tool.description, tool.input_schema) for tool in tools]
        if offer.deferred:
            for definition in definitions:
                definition["defer_loading"] = True
        offered = runtime_tools.offered(offer)
        guidance = [tool.guidance for tool, _ in offered if tool.guidance]
        guidance += [f"The tools of {label} are not available to this user." for label in self._withheld]
        own_model, *fallback = self.models
        instructions = PLACEHOLDER if callable(agent.instructions) else agent.instructions
        prompt = Prompt(
            **dict(own_model),
            system=system_prompt(instructions, guidance=guidance, scope=agent.scope, output=self._output_schema),
            tools=[*definitions, *(definition for _, definition in offered)],
            versions={tool.name: tool.version for tool in tools},
            effort=agent.effort,
            cache_ttl=agent.cache_ttl,
            fallback=fallback,
        )
        return digest(dumps(prompt.model_dump(mode="json"))), prompt

    def card(self, runtime_tools: RuntimeTools, queue: str) -> AgentCard:
        agent = self.agent
        if isinstance(agent, GatewayAgent):
            return cards.card(agent, list(self.tools.values()), queue)
        prompt_hash, prompt = self.prompt(runtime_tools)
        least = prompt.tariff.worst(size.of_prompt(prompt).most, min(SMALLEST_REPLY, agent.max_tokens))
        return AgentCard(
            name=agent.name,
            version=prompt_hash[:12],
            least_usd=least.usd,
            max_pdf_pages=prompt.max_pdf_pages,
            queue=queue,
            model=prompt.model,
            budget=agent.budget,
            on_budget=agent.on_budget,
            human=agent.human,
            agents=[child.name for child in agent.agents],
            tools=[bound.card for bound in self.tools.values()],
            per_user_servers=[server.label for server in self.per_user],
            input_schema=agent.input.model_json_schema() if agent.input else None,
            output_schema=self._output_schema,
            tenants=None if agent.tenants is None else list(agent.tenants),
        )

    def undo_hooks(self, deployed: Mapping[str, "DeployedAgent"]) -> dict[str, list[str]]:
        """The names of the tools that can be undone, for this agent and each sub-agent at any depth."""
        self._refresh_tools()
        found = {
            self.agent.name: sorted({name for (name, _), bound in self._versions.items() if "undo" in bound.hooks})
        }
        for child in self.agent.agents:
            found |= deployed[child.name].undo_hooks(deployed)
        return found

    def _refresh_tools(self) -> None:
        listed: list[object] = [self._tools_of(toolset) for toolset in self.toolsets]
        if listed == self._listed:
            return
        declared = self._declared_tools()
        self._listed = listed
        self._versions = {(tool.name, tool.version): BoundTool(tool) for tool in declared}
        oldest_first = sorted(self._versions.values(), key=lambda bound: _natural_order(bound.tool.version))
        newest = {bound.tool.name: bound for bound in oldest_first}
        self._newest = {tool.name: newest[tool.name] for tool in declared}

    def _tools_of(self, toolset: Toolset) -> Sequence[AnyTool]:
        return self._own_tools.get(toolset, toolset.tools)

    def _declared_tools(self) -> list[AnyTool]:
        """The agent's single tools, then its toolsets', without any whose name is taken."""
        declared = [item for item in self.agent.tools if not isinstance(item, Toolset)]
        taken = {*reserved_names(self.agent), *(tool.name for tool in declared)}
        for toolset in self.toolsets:
            for tool in self._tools_of(toolset):
                if tool.name in taken:
                    log.warning("Agent %s: a second tool called %s is withheld.", self.agent.name, tool.name)
                else:
                    declared.append(tool)
                    taken.add(tool.name)
        return declared


def deploy_all(agents: Sequence[Agent], provider: Provider) -> dict[str, DeployedAgent]:
    """The agents, and their sub-agents at any depth, by name."""
    found: dict[str, DeployedAgent] = {}
    pending = [(agent, False) for agent in agents]
    while pending:
        agent, capped = pending.pop(0)
        deployed = DeployedAgent(agent, provider, capped)
        if found.setdefault(agent.name, deployed).agent is not agent:
            raise DefinitionError(f"Two agents are called {agent.name}.")
        deployed.public = agent in agents
        pending += [(child, capped or agent.budget.usd is not None) for child in agent.agents]
    return found


def connect_all(router: Router, agents: Iterable[DeployedAgent]) -> None:
    """Set up every model's client now, so that a missing key or extra is named before a run needs it."""
    for deployed in agents:
        for choice in deployed.every_model:
            try:
                router.client(choice.endpoint)
            except SteadError as error:
                raise SteadError(f"Agent {deployed.agent.name} uses {choice.model}. {error}") from error


def _natural_order(version: str) -> list[Any]:
    """A key by which version 10 comes after version 9."""
    return [int(part) if part.isdigit() else part for part in re.split(r"(\d+)", version)]
