from decimal import Decimal

import pytest

from stead import Budget
from stead.core.budget import Usage
from stead.core.errors import DefinitionError
from stead.engine.deployed_agent import DeployedAgent
from stead.engine.runtime_tool import RuntimeTools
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
