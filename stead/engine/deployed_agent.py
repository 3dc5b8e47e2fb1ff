"""An agent as one worker serves it: its tools by version, its prices, and the prompt that a new run freezes."""

import logging
import re
from collections.abc import Callable, Sequence
from typing import Any

from stead.agent import Agent, Verify, reserved_names
from stead.core.budget import SMALLEST_REPLY, Price, Tariff, to_seconds
from stead.core.errors import DefinitionError
from stead.core.records import AgentCard
from stead.core.text import digest, dumps
from stead.engine.runtime_tool import Offer, RuntimeTools
from stead.model import critic, messages_api, size
from stead.model.prompt import Prompt, system_prompt
from stead.model.protocol import Profile
from stead.store.runs import RunRow
from stead.tools import wire
from stead.tools.bound_tool import BoundTool
from stead.tools.tool import AnyTool
from stead.tools.toolset import Toolset, hidden_by, is_ready, share_setup

log = logging.getLogger(__name__)

MOST_TOOLS_SHOWN = 40
"""With more tools than this, the model loads them on demand."""

Profiles = Callable[[str], Profile]


class DeployedAgent:
    def __init__(self, agent: Agent, profiles: Profiles = messages_api.profile, capped: bool = False) -> None:
        """`capped` says that an ancestor has a money cap, so that this agent's model needs a price too."""
        self.agent = agent
        self.public = True
        """False for an agent that is only another's sub-agent."""
        self.deps: Any = None
        self.deps_for: Callable[[RunRow], Any] = lambda run: self.deps
        """An eval replaces this, to give each of its runs a state of its own."""
        self.skips_sleep = False
        """An eval sets this, so that the model is told at once that it has slept."""
        self.review_seconds: float = to_seconds(agent.review_timeout)
        self._profiles = profiles
        self._needs_price = capped or agent.budget.usd is not None

        self.verify = Verify(check=agent.verify) if callable(agent.verify) else agent.verify
        self.critic = self._critic_prompt()

        self.toolsets = [item for item in agent.tools if isinstance(item, Toolset)]
        share_setup(self.toolsets)
        self.hidden = [value for toolset in self.toolsets for value in hidden_by(toolset)]
        """The credentials in its toolsets' settings, which are masked in every result."""
        self._listed: list[object] | None = None
        self._versions: dict[tuple[str, str], BoundTool] = {}
        self._newest: dict[str, BoundTool] = {}
        self._refresh_tools()
        self.secrets = {name for bound in self._versions.values() for name in bound.secrets}

        self._profile = profiles(agent.model)
        self._tariff = self._tariff_of(agent.model, agent.price)
        self._output_schema = agent.output.model_json_schema() if agent.output else None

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

    def prompt(self, runtime_tools: RuntimeTools, granted: Sequence[str] | None = None) -> tuple[str, Prompt]:
        """The hash of the prompt that a run starting now would freeze, and that prompt."""
        agent = self.agent
        tools = [bound.tool for name, bound in self.tools.items() if granted is None or name in granted]
        offer = Offer(agent, [tool.name for tool in tools], granted, deferred=len(tools) > MOST_TOOLS_SHOWN)
        definitions = [wire.definition(tool.name, tool.description, tool.input_schema) for tool in tools]
        if offer.deferred:
            for definition in definitions:
                definition["defer_loading"] = True
        offered = runtime_tools.offered(offer)
        guidance = [tool.guidance for tool, _ in offered if tool.guidance]
        prompt = Prompt(
            model=agent.model,
            system=system_prompt(agent.instructions, guidance=guidance, scope=agent.scope, output=self._output_schema),
            tools=[*definitions, *(definition for _, definition in offered)],
            versions={tool.name: tool.version for tool in tools},
            effort=agent.effort,
            output_format=self._output_schema and self._profile.enforceable(self._output_schema),
            tariff=self._tariff,
            context_tokens=agent.context_tokens or min(150_000, self._profile.context_window * 6 // 10),
        )
        return digest(dumps(prompt.model_dump(mode="json"))), prompt

    def card(self, runtime_tools: RuntimeTools, queue: str) -> AgentCard:
        agent = self.agent
        prompt_hash, prompt = self.prompt(runtime_tools)
        least = self._tariff.worst(size.of_prompt(prompt).most, min(SMALLEST_REPLY, agent.max_tokens))
        return AgentCard(
            name=agent.name,
            version=prompt_hash[:12],
            least_usd=least.usd,
            queue=queue,
            model=agent.model,
            budget=agent.budget,
            on_budget=agent.on_budget,
            human=agent.human,
            agents=[child.name for child in agent.agents],
            tools=[bound.card for bound in self.tools.values()],
            input_schema=agent.input.model_json_schema() if agent.input else None,
            output_schema=self._output_schema,
        )

    def _refresh_tools(self) -> None:
        listed: list[object] = [toolset.tools for toolset in self.toolsets]
        if listed == self._listed:
            return
        declared = self._declared_tools()
        self._listed = listed
        self._versions = {(tool.name, tool.version): BoundTool(tool) for tool in declared}
        oldest_first = sorted(self._versions.values(), key=lambda bound: _natural_order(bound.tool.version))
        newest = {bound.tool.name: bound for bound in oldest_first}
        self._newest = {tool.name: newest[tool.name] for tool in declared}

    def _declared_tools(self) -> list[AnyTool]:
        """The agent's single tools, then its toolsets', without any whose name is taken."""
        declared = [item for item in self.agent.tools if not isinstance(item, Toolset)]
        taken = {*reserved_names(self.agent), *(tool.name for tool in declared)}
        for toolset in self.toolsets:
            for tool in toolset.tools:
                if tool.name in taken:
                    log.warning("Agent %s: a second tool called %s is withheld.", self.agent.name, tool.name)
                else:
                    declared.append(tool)
                    taken.add(tool.name)
        return declared

    def _critic_prompt(self) -> Prompt | None:
        if self.verify is None or not self.verify.rubric:
            return None
        model = self.verify.model or self.agent.model
        price = self.verify.price
        if price is None and model == self.agent.model:
            price = self.agent.price
        return critic.prompt(model, self.verify.rubric, self._tariff_of(model, price))

    def _tariff_of(self, model: str, price: Price | None) -> Tariff:
        if price:
            return Tariff.flat(price)
        if listed := self._profiles(model).list_price:
            return listed
        if not self._needs_price:
            return Tariff.flat(None)
        where = "Agent" if model == self.agent.model else "Verify"
        raise DefinitionError(
            f"Agent {self.agent.name} has a money cap, but the price of {model!r} is not known. Give it in USD per"
            f" million tokens, as in {where}(price=Price(input=2, output=10)), or lift the cap with Budget(usd=None)."
        )


def deploy_all(agents: Sequence[Agent], profiles: Profiles) -> dict[str, DeployedAgent]:
    """The agents, and their sub-agents at any depth, by name."""
    found: dict[str, DeployedAgent] = {}
    pending = [(agent, False) for agent in agents]
    while pending:
        agent, capped = pending.pop(0)
        deployed = DeployedAgent(agent, profiles, capped)
        if found.setdefault(agent.name, deployed).agent is not agent:
            raise DefinitionError(f"Two agents are called {agent.name}.")
        deployed.public = agent in agents
        pending += [(child, capped or agent.budget.usd is not None) for child in agent.agents]
    return found


def _natural_order(version: str) -> list[Any]:
    """A key by which version 10 comes after version 9."""
    return [int(part) if part.isdigit() else part for part in re.split(r"(\d+)", version)]
