"""What a model costs, and how much it can read."""

from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from genai_prices.data_snapshot import get_snapshot

from stead.core.budget import Price, Tariff
from stead.model.endpoint import Endpoint

_FIELDS = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cache_read": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
}
_PROVIDERS = {"anthropic": "anthropic", "bedrock": "aws", "vertex": "google", "openai": "openai"}
_PRICED_LIKE = {"claude-opus-5-6": "claude-opus-5-5", "claude-sonnet-5-6": "claude-sonnet-5-5"}
"""Models that genai-prices does not list yet. Each was launched at its predecessor's prices."""
_ANTHROPIC = Endpoint.of("anthropic")


def list_price(model: str, endpoint: Endpoint = _ANTHROPIC) -> Tariff | None:
    info = _find(model, endpoint)
    if info is None:
        return None
    prices = info.get_prices(datetime.now(UTC))
    rates = {ours: getattr(prices, theirs, None) for ours, theirs in _FIELDS.items()}
    if rates["input"] is None or rates["output"] is None:
        return None
    if rates["cache_read"] is None:  # No discount is listed.
        rates["cache_read"] = rates["input"]
    starts = sorted({0, *(tier.start for rate in rates.values() for tier in getattr(rate, "tiers", ()))})
    return Tariff(
        tiers=[(start, Price(**{name: _at(rate, start) for name, rate in rates.items()})) for start in starts]
    )


def context_window(model: str, endpoint: Endpoint = _ANTHROPIC) -> int | None:
    return getattr(_find(model, endpoint), "context_window", None)


def _find(model: str, endpoint: Endpoint) -> Any:
    """The model in its endpoint's list. Failing that, in its maker's, since a proxy may serve any model."""
    own_list: tuple[str | None, str | None] = (_PROVIDERS[endpoint.provider], None)
    if endpoint.base_url:
        own_list = (None, endpoint.base_url)
    predecessor = model
    for newer, older in _PRICED_LIKE.items():
        predecessor = predecessor.replace(newer, older)
    for provider_id, url in (own_list, (None, None)):
        for name in (model, predecessor):
            with suppress(LookupError):
                return get_snapshot().find_provider_model(name, None, provider_id, url)[1]
    return None


def _at(rate: Any, start: int) -> Any:
    if rate is None or isinstance(rate, Decimal):
        return rate
    reached = [tier.price for tier in sorted(rate.tiers, key=lambda tier: tier.start) if tier.start <= start]
    return reached[-1] if reached else rate.base
