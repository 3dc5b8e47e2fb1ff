"""Turns a declared model into what a run freezes: its name, endpoint, price and limits."""

from typing import Any

from stead.core.budget import Price, Tariff
from stead.model import prices, profiles
from stead.model.endpoint import Endpoint, Provider
from stead.model.options import Model, located
from stead.model.prompt import Choice

_ASSUMED_WINDOW = 200_000
_LONGEST_PROMPT = 150_000


def has_price(model: str | Model, default: Provider) -> bool:
    name, endpoint = located(model)
    if isinstance(model, Model) and model.price:
        return True
    return prices.list_price(name, endpoint or Endpoint.of(default)) is not None


def choose(
    model: str | Model, default: Provider, *, price: Price | None = None, output: dict[str, Any] | None = None
) -> Choice:
    """`price` overrides the model's own and the list's. `output` is the schema of the answer, if it has one."""
    name, endpoint = located(model)
    endpoint = endpoint or Endpoint.of(default)
    window = prices.context_window(name, endpoint)
    if isinstance(model, Model):
        price = price or model.price
        window = model.context_window or window
    return Choice(
        model=name,
        endpoint=endpoint,
        tariff=Tariff.flat(price) if price else prices.list_price(name, endpoint) or Tariff.flat(None),
        context_window=window,
        context_tokens=min(_LONGEST_PROMPT, (window or _ASSUMED_WINDOW) * 6 // 10),
        output_format=output and profiles.of(name, endpoint).enforceable(output),
    )
