"""An agent as one worker serves it."""

import logging
import re
from collections.abc import Callable, Sequence
from typing import Any

from stead.activities import controls
from stead.activities.controls import Control, children, finding
from stead.agent import RESERVED, Agent, Verify
from stead.core.budget import SMALLEST_REPLY, Price, Tariff, to_seconds
from stead.core.errors import DefinitionError
from stead.core.records import AgentCard
from stead.core.text import digest, dumps
from stead.model import critic, prices, size
from stead.model.prompt import Prompt, output_format, system_prompt
from stead.store.runs import RunRow
from stead.tools import wire
from stead.tools.callee import Callee
from stead.tools.toolset import Toolset, hidden_by, is_ready, share_setup

log = logging.getLogger(__name__)


class Served:
    def __init__(self, agent: Agent, provider: str = "anthropic", capped: bool = False) -> None:
        """`capped` says that an ancestor has a money cap."""
        self.agent = agent
        self.deps: Any = None
        self.deps_for: Callable[[RunRow], Any] = lambda run: self.deps
        """An eval replaces this, to give each of its runs a state of its own."""
        self.review_seconds: float = to_seconds(agent.review_timeout)
        self._controls = controls.offered(agent)
        self.verify = Verify(check=agent.verify) if callable(agent.verify) else agent.verify
        self.critic = _critic(agent, self.verify, provider, capped)
        self.public = True
        """False for an agent that is only another's sub-agent."""
        self.toolsets = [item for item in agent.tools if isinstance(item, Toolset)]
        share_setup(self.toolsets)
        self.hidden = [value for toolset in self.toolsets for value in hidden_by(toolset)]
        self._listed: list[object] | None = None
        self._versions: dict[tuple[str, str], Callee] = {}
        self._newest: dict[str, Callee] = {}
        self.secrets = {name for callee in self._registered().values() for name in callee.secrets}
        self._tariff = _tariff(agent, agent.model, agent.price, provider, capped)
        window = prices.context_window(agent.model, provider)
        self._context_tokens = agent.context_tokens or min(150_000, window * 6 // 10)
        self._output_schema = agent.output.model_json_schema() if agent.output else None

    @property
    def ready(self) -> bool:
        return all(map(is_ready, self.toolsets))

    @property
    def tools(self) -> dict[str, Callee]:
        """The newest version of each tool. The same object until a toolset's tools change."""
        self._registered()
        return self._newest

    def control(self, name: str) -> Control | None:
        return finding.find_tools(()) if name == "find_tools" else self._controls.get(name)

    def find(self, name: str, version: str) -> Callee | None:
        return self._registered().get((name, version))

    def _registered(self) -> dict[tuple[str, str], Callee]:
        listed: list[object] = [toolset.tools for toolset in self.toolsets]
        if listed != self._listed:
            self._listed, self._versions = listed, {}
            declared = [item for item in self.agent.tools if not isinstance(item, Toolset)]
            taken = RESERVED | {tool.name for tool in declared}
            for toolset in self.toolsets:
                for tool in toolset.tools:
                    if tool.name in taken:
                        log.warning("Agent %s: a second tool called %s is withheld.", self.agent.name, tool.name)
                    else:
                        declared.append(tool)
                        taken |= {tool.name}
            self._versions = {(tool.name, tool.version): Callee(tool) for tool in declared}
            by_version = sorted(self._versions.values(), key=lambda callee: _natural(callee.tool.version))
            newest = {callee.tool.name: callee for callee in by_version}
            self._newest = {tool.name: newest[tool.name] for tool in declared}
        return self._versions

    def version_for(self, name: str, prompt: Prompt) -> str:
        """The version whose schema the model was shown, while it is registered. After that, the current one."""
        shown = prompt.versions.get(name, "")
        return self.tools[name].tool.version if shown and name in self.tools and not self.find(name, shown) else shown

    def prompt(self, granted: Sequence[str] | None = None) -> tuple[str, Prompt]:
        """The prompt that a run starting now would freeze, and its hash."""
        agent = self.agent
        tools = [callee.tool for name, callee in self.tools.items() if granted is None or name in granted]
        definitions = [wire.definition(tool.name, tool.description, tool.input_schema) for tool in tools]
        own = [c for c in self._controls.values() if c.name != children.NAME or granted is None or c.name in granted]
        if len(tools) > finding.MOST_SHOWN:
            definitions = [{**definition, "defer_loading": True} for definition in definitions]
            own.append(finding.find_tools([tool.name for tool in tools]))
        offered = {control.name for control in own}
        prompt = Prompt(
            model=agent.model,
            system=system_prompt(agent.instructions, scope=agent.scope, offered=offered, output=self._output_schema),
            tools=[*definitions, *(control.definition for control in own)],
            versions={tool.name: tool.version for tool in tools},
            effort=agent.effort,
            output_format=self._output_schema and output_format(self._output_schema),
            tariff=self._tariff,
            context_tokens=self._context_tokens,
        )
        return digest(dumps(prompt.model_dump(mode="json"))), prompt

    def card(self, queue: str) -> AgentCard:
        agent = self.agent
        prompt_hash, prompt = self.prompt()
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
            tools=[callee.card for callee in self.tools.values()],
            input_schema=agent.input.model_json_schema() if agent.input else None,
            output_schema=self._output_schema,
        )


def serve_all(agents: Sequence[Agent], provider: str) -> dict[str, Served]:
    """The agents, and their sub-agents at any depth."""
    found: dict[str, Served] = {}
    pending = [(agent, False) for agent in agents]
    while pending:
        agent, capped = pending.pop(0)
        served = Served(agent, provider, capped)
        if found.setdefault(agent.name, served).agent is not agent:
            raise DefinitionError(f"Two agents are called {agent.name}.")
        served.public = agent in agents
        pending += [(child, capped or agent.budget.usd is not None) for child in agent.agents]
    return found


def _natural(version: str) -> list[Any]:
    return [int(part) if part.isdigit() else part for part in re.split(r"(\d+)", version)]


def _critic(agent: Agent, verify: Verify | None, provider: str, capped: bool) -> Prompt | None:
    if verify is None or not verify.rubric:
        return None
    model = verify.model or agent.model
    price = verify.price or (agent.price if model == agent.model else None)
    return critic.prompt(model, verify.rubric, _tariff(agent, model, price, provider, capped))


def _tariff(agent: Agent, model: str, price: Price | None, provider: str, capped: bool) -> Tariff:
    tariff = Tariff.flat(price) if price else prices.list_price(model, provider)
    if tariff is None and (capped or agent.budget.usd is not None):
        where = "Agent" if model == agent.model else "Verify"
        raise DefinitionError(
            f"Agent {agent.name} has a money cap, but the price of {model!r} is not known. Give it in USD per"
            f" million tokens, as in {where}(price=Price(input=2, output=10)), or lift the cap with Budget(usd=None)."
        )
    return tariff or Tariff.flat(None)
