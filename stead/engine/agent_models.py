"""The models of an agent and of its critic, with their prices and limits."""

from typing import Any

from stead.agent import Agent, Verify
from stead.core.budget import Price
from stead.core.errors import DefinitionError
from stead.model import choices
from stead.model.endpoint import Provider
from stead.model.options import Model, located
from stead.model.prompt import Choice


def of_agent(agent: Agent, default: Provider, output: dict[str, Any] | None, *, needs_price: bool) -> list[Choice]:
    """The agent's own model, and then those of its `fallback`."""
    if needs_price:
        _require_price(agent, agent.model, default, agent.price, "Agent(price=")
        for model in agent.fallback:
            _require_price(agent, model, default, None, "Model(..., price=")
    own = choices.choose(agent.model, default, price=agent.price, output=output)
    fallback = [choices.choose(model, default, output=output) for model in agent.fallback]
    if agent.context_tokens:
        own.context_tokens = agent.context_tokens
        if own.context_window and own.context_window < agent.context_tokens:
            own.context_window = None  # The author knows of a larger window than the listed one.
        for choice in fallback:
            choice.context_tokens = min(choice.context_tokens, agent.context_tokens)
    for choice in (own, *fallback):
        choice.tariff.hour_cache = agent.cache_ttl == "1h" and choice.endpoint.api == "messages"
    return [own, *fallback]


def of_critic(agent: Agent, default: Provider, *, needs_price: bool) -> Choice | None:
    """The critic's model, if the agent gives it a model or a price of its own."""
    verify = agent.verify
    if not (isinstance(verify, Verify) and verify.rubric and (verify.model or verify.price)):
        return None
    model = verify.model or agent.model
    price = verify.price
    if price is None and model == agent.model:
        price = agent.price
    if needs_price:
        _require_price(agent, model, default, price, "Verify(price=")
    return choices.choose(model, default, price=price)


def _require_price(agent: Agent, model: str | Model, default: Provider, price: Price | None, where: str) -> None:
    if not (price or choices.has_price(model, default)):
        name, _ = located(model)
        raise DefinitionError(
            f"Agent {agent.name} has a money cap, but the price of {name!r} is not known. Give it in USD per"
            f" million tokens, as in {where}Price(input=2, output=10)), or lift the cap with Budget(usd=None)."
        )
