"""Declaring tools and agents, and testing them with no server."""

from datetime import timedelta
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import BaseModel

from stead import Agent, Context, SteadError, Tool, ToolError, Verify, tool
from stead.demo import shop
from stead.testing import make_context
from stead.tools.bound_tool import BoundTool


class Address(BaseModel):
    city: str


def ship(ctx: Context, to: Address, schema: Decimal, express: bool = False) -> str:
    """Ship a parcel.

    Args:
        to: Where it goes.
    """
    return f"{ctx.tenant} {to.city} {schema}"


def test_schema_comes_from_annotations_and_docstring_and_is_closed():
    declared = tool(effect="write", timeout=timedelta(minutes=2))(ship)
    schema = declared.input_schema

    assert (declared.name, declared.description, declared.timeout) == ("ship", "Ship a parcel.", 120)
    assert (list(schema["properties"]), schema["required"]) == (["to", "schema", "express"], ["to", "schema"])
    assert schema["properties"]["to"]["description"] == "Where it goes."
    assert schema["additionalProperties"] is schema["$defs"]["Address"]["additionalProperties"] is False


def test_arguments_arrive_as_their_annotated_types():
    bound = BoundTool(tool(effect="write")(ship))

    parsed = bound.parse({"to": {"city": "Oslo"}, "schema": 19.99})

    assert parsed == {"to": Address(city="Oslo"), "schema": Decimal("19.99"), "express": False}
    with pytest.raises(ToolError, match=r"to: .*'town'"):
        bound.parse({"to": {"city": "Oslo", "town": "x"}, "schema": 1})
    with pytest.raises(ToolError, match="schema: 'lots' does not match"):
        bound.parse({"to": {"city": "Oslo"}, "schema": "lots"})


@pytest.mark.parametrize("annotation", [Context | None, Annotated[Context, "the run"]])
def test_model_cannot_supply_a_context_however_it_is_annotated(annotation):
    def whose(run: annotation = None) -> str:
        return run.tenant

    bound = BoundTool(tool(effect="read")(whose))

    assert bound.call(make_context(tenant="ours"), bound.parse({})) == "ours"
    with pytest.raises(ToolError, match="'run' was unexpected"):
        bound.parse({"run": {"run_id": "r", "tenant": "theirs"}})


def test_tool_and_rule_are_unit_tested_with_a_made_context(tmp_path):
    ctx = make_context(
        deps=shop.Shop(str(tmp_path / "shop.db")), effects=[{"tool": "refund", "arguments": {"amount": 30}}]
    )

    for _ in range(2):
        shop.refund(ctx, "A-17", Decimal(12), "late")

    assert shop.get_order(ctx, "A-17").refunded == 12
    assert [shop.small_refunds_unattended(ctx, {"amount": amount}) for amount in (20, 21)] == ["never", "always"]


def unannotated(amount): ...


def variadic(*amounts: int): ...


def opaque(thing: SteadError): ...


def agent(**options):
    return Agent(**{"name": "a", "model": "m", "instructions": "i", **options})


@pytest.mark.parametrize(
    ("mistake", "named"),
    [
        (lambda: tool(ship), "effect="),
        (lambda: tool()(ship), "`effect`"),
        (lambda: tool(effect="read", idempotant=True)(ship), "no option `idempotant`"),
        (lambda: tool(effect="read", approval=False)(ship), "`approval`"),
        (lambda: tool(effect="read", trusted="no")(ship), "`trusted`"),
        (lambda: tool(effect="read", timeout=0)(ship), "`timeout`"),
        (lambda: tool(effect="read", summary="{amount}")(ship), "{amount}"),
        (lambda: tool(effect="read", name="a.b")(ship), "a name takes"),
        (lambda: tool(effect="read", secrets="KEY")(ship), "`secrets`"),
        (lambda: tool(effect="read", rate_limit="often")(ship), "`rate_limit`"),
        (lambda: tool(effect="read")(unannotated), "`amount`"),
        (lambda: tool(effect="read")(variadic), "amounts"),
        (lambda: tool(effect="read")(opaque), "no JSON form"),
        (lambda: tool(effect="read")(ship).undo(lambda ctx, arguments, result: None), "only a write"),
        (lambda: tool(effect="write")(ship).preview(lambda arguments: ""), "(ctx, arguments)"),
        (
            lambda: Tool.from_schema(name="t", description="", input_schema={"type": 5}, handler=print, effect="read"),
            "type",
        ),
        (lambda: agent(tools=[ship]), "Decorate it"),
        (lambda: agent(tools=[shop.refund, shop.refund]), "two tools"),
        (lambda: agent(tools=[tool(effect="read", name="escalate")(ship)]), "another name"),
        (lambda: agent(name="my agent"), "a name takes"),
        (lambda: agent(budget={"steps": 1}), "`budget`"),
        (lambda: tool(effect="read", risk=["high"])(ship), "`risk`"),
        (lambda: agent(max_tokens=True), "`max_tokens`"),
        (lambda: agent(review_timeout=True), "`review_timeout`"),
        (lambda: Verify(rubric="Fine.", price=3), "`price`"),
        (lambda: agent(output=dict), "pydantic model"),
    ],
)
def test_mistake_is_named_when_it_is_declared(mistake, named):
    with pytest.raises(SteadError) as raised:
        mistake()

    assert named in str(raised.value)
