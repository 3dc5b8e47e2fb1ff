from decimal import Decimal
from typing import Literal

import pytest
from pydantic import BaseModel

from stead import tool
from stead.core import misspellings


class Line(BaseModel):
    sku: str
    count: int = 1


@tool(effect="read")
def order(
    lines: list[Line],
    limit: int = 10,
    rush: bool = False,
    weight: float | None = None,
    note: str | None = "none",
    amount: Decimal = Decimal(0),
    either: str | list[str] = "",
    pair: tuple[str, int] = ("a", 1),
    counts: dict[str, int] | None = None,
    unit: Literal["kg", "mW", "MW"] = "kg",
    ship_to: str = "",
): ...


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ({"lines": '[{"sku": "K-4"}]'}, {"lines": [{"sku": "K-4"}]}),
        ({"lines": "[{'sku': 'K-4'}]"}, {"lines": [{"sku": "K-4"}]}),
        ({"lines": ['{"sku": "4", "count": "2"}']}, {"lines": [{"sku": "4", "count": 2}]}),
        ({"lines": [{"SKU": "K-4", "count": None}]}, {"lines": [{"sku": "K-4"}]}),
        ({"limit": None, "note": None}, {"note": None}),
        ({"limit": " 5", "rush": "True", "weight": "1.50"}, {"limit": 5, "rush": True, "weight": 1.5}),
        ({"weight": "null"}, {"weight": None}),
        ({"pair": ["1", "1"], "counts": '{"a": "1"}'}, {"pair": ["1", 1], "counts": {"a": 1}}),
        ({"unit": "KG", "shipTo": "Ann"}, {"unit": "kg", "ship_to": "Ann"}),
        ({"arguments": {"limit": "5"}}, {"limit": 5}),
        ({"parameters": '{"limit": 5}'}, {"limit": 5}),
    ],
)
def test_what_has_one_meaning_is_read_so(given, meant):
    assert misspellings.arguments(order.input_schema, given) == meant


@pytest.mark.parametrize(
    "given",
    [
        {"lines": None},
        {"lines": "K-4"},
        {"lines": '{"sku": "K-4"}'},
        {"lines": '[{"sku": "K-4"}'},
        {"lines": '[{"sku": "K-4", "sku": "K-5"}]'},
        {"lines": "[{'sku': 'K-4', 'sku': 'K-5'}]"},
        {"lines": "[NaN]"},
        {"lines": "[" * 100_000},
        {"lines": [{"sku": 4}]},
        *({"limit": text} for text in ("", "010", "1,000", "1.000", "2.5", "true", "five")),
        *({"weight": text} for text in ("1.200", "0.12345678901234567891", "inf")),
        *({"rush": value} for value in ("yes", "1", 1)),
        {"note": "null", "amount": "20", "either": '["a"]'},
        {"unit": "mw"},
        {"limt": 5},
        {"shipTo": "Ann", "ship_to": "Bob"},
        {"shipTo": "Ann", "ShipTo": "Bob"},
    ],
    ids=lambda given: str(given)[:60],
)
def test_what_is_in_doubt_is_left_as_it_is(given):
    assert misspellings.arguments(order.input_schema, given) == given


def test_a_union_that_takes_anything_and_a_circular_reference_change_nothing():
    properties = {"a": {"anyOf": [{"type": "integer"}, {}]}, "b": {"$ref": "#/properties/b"}}
    given = {"a": "5", "b": "5"}
    assert misspellings.arguments({"type": "object", "properties": properties}, given) == given


@pytest.mark.parametrize(
    ("asked", "meant"),
    [
        ("functions.get_order", "get_order"),
        ("default_api:getOrder", "get_order"),
        ("get_order<|channel|>commentary", "get_order"),
        (" Get-Order() ", "get_order"),
        ("get_orders", "get_orders"),
        ("billing.get_order", "billing.get_order"),
        ("Send_Mail", "Send_Mail"),
    ],
)
def test_a_name_is_read_through_its_style_but_never_guessed(asked, meant):
    assert misspellings.tool_name(asked, ["get_order", "send_mail", "sendMail"]) == meant
