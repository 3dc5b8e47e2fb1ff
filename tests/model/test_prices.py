from decimal import Decimal

import pytest

from stead import Budget
from stead.core.budget import Usage
from stead.core.errors import DefinitionError
from stead.engine.deployed_agent import DeployedAgent
from stead.engine.runtime_tool import RuntimeTools
from stead.model.endpoint import Endpoint
from stead.model.prices import list_price
from tests.harness import make_agent


@pytest.mark.parametrize(
    ("kind", "usd"),
    [("input_tokens", "4"), ("output_tokens", "20"), ("cache_write_tokens", "5"), ("cache_read_tokens", "0.2")],
)
def test_each_kind_of_token_has_its_own_price(kind, usd):
    assert list_price("claude-opus-5-5").cost(Usage(**{kind: 1000})) * 1000 == Decimal(usd)


def test_long_prompt_reprices_the_whole_request():
    tariff = list_price("claude-haiku-5-5")

    assert tariff.cost(Usage(input_tokens=100_000, output_tokens=1000)) == Decimal("0.0105")
    assert tariff.cost(Usage(input_tokens=200_000, output_tokens=1000)) == Decimal("0.1025")


def test_money_cap_on_a_model_with_no_price_says_how_to_give_one():
    with pytest.raises(DefinitionError, match=r"price=Price\(.*Budget\(usd=None\)"):
        DeployedAgent(make_agent(model="in-house"))

    assert (
        DeployedAgent(make_agent(model="in-house", budget=Budget(usd=None))).card(RuntimeTools(), "queue").least_usd
        == 0
    )


@pytest.mark.parametrize(
    ("model", "provider", "usd"),
    [
        ("claude-sonnet-5-6", "anthropic", "2"),
        ("claude-opus-5-6-20261201", "anthropic", "4"),
        ("us.anthropic.claude-sonnet-5-6", "bedrock", "2.2"),
        ("claude-opus-5-6@20261201", "vertex", "4"),
        ("gpt-4o", "anthropic", "2.5"),
        ("gpt-4o", "openai", "2.5"),
    ],
)
def test_newest_models_and_those_behind_a_proxy_have_a_price(model, provider, usd):
    assert list_price(model, Endpoint.of(provider)).cost(Usage(input_tokens=1000)) * 1000 == Decimal(usd)


def test_price_is_that_of_the_host_that_serves_the_model():
    groq = Endpoint(api="chat", provider="openai", base_url="https://api.groq.com/openai/v1")

    assert list_price("llama-3.3-70b-versatile", groq) is not None
    assert list_price("llama-3.3-70b-versatile") is None


def test_hour_cache_is_reserved_and_charged_at_twice_the_input_price():
    (choice,) = DeployedAgent(make_agent(cache_ttl="1h")).models
    written = Usage(cache_write_tokens=1000)

    assert choice.tariff.worst(1000, 0).usd == Decimal("0.004")
    assert choice.tariff.cost(written, hour_cache_tokens=1000) == Decimal("0.004")
    assert choice.tariff.cost(written, hour_cache_tokens=0) == Decimal("0.0025")
