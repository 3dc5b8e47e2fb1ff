"""What a model costs, and how much it can read."""

from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from genai_prices.data_snapshot import get_snapshot

from stead.core.budget import Price, Tariff

_FIELDS = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cache_read": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
}
_PROVIDERS = {"anthropic": "anthropic", "bedrock": "aws", "vertex": "google"}


def list_price(model: str, provider: str = "anthropic") -> Tariff | None:
    info = _find(model, provider)
    if info is None:
        return None
    prices = info.get_prices(datetime.now(UTC))
    rates = {ours: getattr(prices, theirs, None) for ours, theirs in _FIELDS.items()}
    if rates["input"] is None or rates["output"] is None:
        return None
    starts = sorted({0, *(tier.start for rate in rates.values() for tier in getattr(rate, "tiers", ()))})
    return Tariff(
        tiers=[(start, Price(**{name: _at(rate, start) for name, rate in rates.items()})) for start in starts]
    )


def context_window(model: str, provider: str = "anthropic") -> int:
    return int(getattr(_find(model, provider), "context_window", None) or 200_000)


def _find(model: str, provider: str) -> Any:
    try:
        return get_snapshot().find_provider_model(model, None, _PROVIDERS[provider], None)[1]
    except LookupError:
        return None


def _at(rate: Any, start: int) -> Any:
    if rate is None or isinstance(rate, Decimal):
        return rate
    reached = [tier.price for tier in sorted(rate.tiers, key=lambda tier: tier.start) if tier.start <= start]
    return reached[-1] if reached else rate.base
