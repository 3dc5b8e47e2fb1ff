"""What a worker publishes about a gateway."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from stead.agent import Agent
from stead.core.ledger import MAX_ATTEMPTS
from stead.core.records import AgentCard, GatewayCard, OfferedAgent
from stead.core.text import clip, digest
from stead.gateway.declaration import GatewayAgent, tool_name
from stead.tools.bound_tool import BoundTool

_LONGEST_GOAL = 20_000


def card(gateway: GatewayAgent, tools: Sequence[BoundTool], queue: str) -> AgentCard:
    offered = GatewayCard(trusted=gateway.trusted, agents=[_offered(agent) for agent in gateway.agents])
    tool_cards = [bound.card for bound in tools]
    longest = max((bound.tool.timeout for bound in tools), default=0)
    seconds = gateway.budget.seconds + MAX_ATTEMPTS * longest
    return AgentCard(
        name=gateway.name,
        version=digest([each.model_dump(mode="json") for each in (offered, *tool_cards)])[:12],
        queue=queue,
        model="",
        budget=gateway.budget.model_copy(update={"seconds": seconds}),
        least_usd=Decimal(0),
        tools=tool_cards,
        agents=[agent.name for agent in gateway.agents],
        tenants=_tenants(gateway),
        gateway=offered,
    )


def _offered(agent: Agent) -> OfferedAgent:
    description = f"Give a goal to the agent {agent.name}, and get its answer."
    if agent.description:
        description += f" {clip(agent.description, 4000)}"
    return OfferedAgent(
        name=agent.name,
        tool=tool_name(agent),
        description=description,
        input_schema=_schema(agent),
        budget=agent.budget,
        tenants=_tenants(agent),
    )


def _schema(agent: Agent) -> dict[str, Any]:
    about = "What to do, with all that it needs to know. It sees nothing else of your conversation."
    properties = {"goal": {"type": "string", "pattern": r"\S", "maxLength": _LONGEST_GOAL, "description": about}}
    schema: dict[str, Any] = {"type": "object", "properties": properties, "additionalProperties": False}
    if agent.input:
        properties["input"] = agent.input.model_json_schema()
        if definitions := properties["input"].pop("$defs", None):  # References start at the root.
            schema["$defs"] = definitions
    return {**schema, "required": list(properties)}


def _tenants(agent: Agent) -> list[str] | None:
    return None if agent.tenants is None else list(agent.tenants)
