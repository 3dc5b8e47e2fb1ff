from typing import Any, Literal

import pytest
from openai.lib._pydantic import to_strict_json_schema
from pydantic import BaseModel, RootModel, create_model

from stead.model.openai_schemas import enforceable, for_tool


class Part(BaseModel):
    kind: Literal["bolt", "nut"]
    parts: list["Part"]
    note: str | None = None


class Order(BaseModel):
    """An order."""

    first: Part
    paid: bool


def test_strict_schema_is_the_one_that_the_sdk_would_make_and_is_stable():
    strict = enforceable(Order.model_json_schema())

    assert strict == to_strict_json_schema(Order)
    assert enforceable(strict) == strict


@pytest.mark.parametrize("kind", [dict[str, int], Any, list, tuple[int, str]], ids=str)
def test_schema_that_strict_mode_would_change_is_not_enforced(kind):
    assert enforceable(create_model("Answer", value=kind).model_json_schema()) is None


def test_answer_that_is_no_object_is_not_enforced():
    assert enforceable(RootModel[list[int]].model_json_schema()) is None


def test_every_array_of_a_tool_is_given_items():
    schema = create_model("Arguments", items=tuple[int, int] | None).model_json_schema()

    pair = for_tool(schema)["properties"]["items"]["anyOf"][0]

    assert pair == {**schema["properties"]["items"]["anyOf"][0], "items": {}}
