"""The API's verdict on an edit, from the schema alone, against the verdict of the tool's own types."""

import json
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from ipaddress import IPv4Address, IPv6Network
from typing import Annotated, Literal, NamedTuple
from uuid import UUID

import pytest
from pydantic import (
    UUID4,
    AfterValidator,
    AnyUrl,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    Field,
    FutureDate,
    HttpUrl,
    IPvAnyAddress,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from stead import Tool, ToolError, tool
from stead.core.schema import edit_complaints
from stead.tools.bound_tool import BoundTool

Amount = Annotated[Decimal, Field(gt=0, le=132)]
SCALARS = [
    *(None, True, 0, 5, 132, 500, 0.1, 0.15, 1.234, 132.01, 1e20),
    *("0", "0.1", "0.10", "0.15", "0.17", "1.234", "1.230", "-1", "5", "132.00", "132.001", "500.00", "123456"),
    *("", "all", "tomorrow", "2027-01-31", "2027-02-30", "2001-01-01", "2999-01-01", "2027-01-31T00:00:00"),
    *("2027-01-31T09:00:00Z", "2027-01-31 09:00", "09:00", "11:00", "25:00", "PT1H", "P3D"),
    *("8c1f3c52-6f0e-4a57-9d0b-0c5d1f0b7a11", "8c1f3c526f0e1a579d0b0c5d1f0b7a11", "8c1f3c52"),
    *("https://shop.test/a", "ftp://shop.test", "10.0.0.1", "10.0.0.256", "2001:db8::/32"),
]
SHAPES = [
    lambda value: value,
    lambda value: [value],
    lambda value: ["1", value],
    lambda value: {"amount": value},
    lambda value: {str(value): "1"},
    lambda value: {"kind": "small", "amount": value},
    lambda value: {"kind": "large", "amount": value},
    lambda value: {"amount": "1", "parts": [{"amount": value}]},
]
VALUES = [shape(value) for shape in SHAPES for value in SCALARS]


class Line(BaseModel):
    amount: Amount
    parts: list["Line"] = []


class Small(BaseModel):
    kind: Literal["small"]
    amount: Amount


class Large(BaseModel):
    kind: Literal["large"]
    amount: Annotated[Decimal, Field(gt=132)]


@dataclass
class Fee:
    amount: Amount


class Pair(NamedTuple):
    first: Amount
    second: Amount = Decimal(1)


class Whole(Enum):
    ALL = "all"


class Capped(BaseModel):
    amount: Amount

    @field_validator("amount", mode="before")
    @classmethod
    def cap(cls, value):
        return "1"


class Replaced(BaseModel):
    amount: Amount

    @model_validator(mode="before")
    @classmethod
    def replace(cls, value):
        return {"amount": "1"}


# What the schema that the model is shown, and that the first release's reviews hold, says in full.
STATED = [
    *(Amount, Amount | None, Amount | Literal["all"], Amount | Whole, Amount | str, Amount | int, Amount | float),
    Annotated[Decimal, Field(ge=Decimal("0.1"), lt=132)],
    Annotated[Decimal, Field(ge=0.1)],
    Annotated[Decimal, Field(multiple_of=Decimal("0.05"))],
    Annotated[Amount, AfterValidator(abs)],
    *(
        list[Amount],
        set[Amount],
        tuple[Amount, Amount],
        dict[str, Amount],
        dict[date, str],
    ),
    *(Line, Fee, Small | Large, Annotated[Small | Large, Field(discriminator="kind")]),
    *(date, datetime, time, timedelta, date | None, date | int, date | Literal["tomorrow"]),
    *(UUID, UUID4, AnyUrl, IPv4Address, IPv6Network, IPvAnyAddress),
    *(
        Annotated[int, Field(le=132)],
        Annotated[float, Field(multiple_of=0.05)],
        Annotated[str, Field(pattern="^[0-9]+$")],
    ),
]
# What only a review's own schema says.
UNSTATED = [
    Annotated[Decimal, Field(decimal_places=2)],
    Annotated[Decimal, Field(max_digits=5, decimal_places=2)] | None,
    Annotated[Decimal, Field(decimal_places=2)] | float,
    Annotated[date, Field(ge=date(2020, 1, 1))],
    Annotated[datetime, Field(lt=datetime(2027, 1, 31, 5, tzinfo=UTC))],
    Annotated[time, Field(gt=time(10))],
    Annotated[timedelta, Field(le=timedelta(days=1))],
    *(AwareDatetime, FutureDate, HttpUrl),
]
# What the tool's own code decides, or no schema says, so that the API must not guess.
UNKNOWABLE = [
    Annotated[Amount, BeforeValidator(lambda value: "1")],
    Annotated[date, BeforeValidator(lambda value: "2027-01-31")] | None,
    Annotated[Line, BeforeValidator(lambda value: {"amount": "1"})],
    Annotated[Decimal, AfterValidator(round), Field(le=132)],
    Annotated[str, Field(json_schema_extra={"format": "date"})],
    list[Annotated[str, Field(json_schema_extra={"format": "uuid"})]],
    Annotated[str, WithJsonSchema({"type": "string", "format": "date"})],
    *(Capped, Replaced, Pair, dict[int, str]),
]


def declare(annotation):
    def pay(value): ...

    pay.__annotations__ = {"value": annotation}
    return tool(effect="write", description="Pay.")(pay)


def accepted_by_tool(declared):
    accepted = []
    for value in VALUES:
        try:
            BoundTool(declared).parse({"value": value})
        except ToolError:
            continue
        accepted.append(json.dumps(value))
    assert accepted
    return set(accepted)


def accepted_by_api(schema):
    stored = json.loads(json.dumps(schema))
    return {json.dumps(value) for value in VALUES if edit_complaints(stored, {"value": value}) is None}


@pytest.mark.parametrize("annotation", STATED, ids=str)
def test_the_tools_plain_schema_gives_the_tools_own_verdict(annotation):
    declared = declare(annotation)

    assert accepted_by_api(declared.input_schema) == accepted_by_tool(declared)
    assert declared._parameters.review_schema == declared.input_schema


@pytest.mark.parametrize("annotation", UNSTATED, ids=str)
def test_the_schema_for_a_review_gives_the_tools_own_verdict(annotation):
    declared = declare(annotation)
    accepted = accepted_by_tool(declared)

    assert accepted_by_api(declared._parameters.review_schema) == accepted
    assert accepted_by_api(declared.input_schema) >= accepted


@pytest.mark.parametrize("annotation", UNKNOWABLE, ids=lambda annotation: str(annotation).partition(" at 0x")[0])
def test_nothing_that_the_tools_own_code_accepts_is_refused(annotation):
    declared = declare(annotation)

    assert accepted_by_api(declared._parameters.review_schema) >= accepted_by_tool(declared)


def test_tool_from_a_schema_takes_any_string_for_a_format_even_with_a_copied_schema():
    schema = declare(date).input_schema
    declared = Tool.from_schema(name="pay", description="Pay.", input_schema=schema, handler=print, effect="write")

    assert accepted_by_api(declared.input_schema) == accepted_by_tool(declared)
    assert edit_complaints(declared.input_schema, {"value": "tomorrow"}) is None


def test_refusal_names_the_field_and_the_bound():
    edit = {"value": {"amount": "1", "parts": [{"amount": "500.00"}]}}

    problem = edit_complaints(declare(Line).input_schema, edit)

    assert problem.startswith("value.parts.0.amount: Input should be less than or equal to 132")
