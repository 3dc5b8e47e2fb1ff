"""An edit that the tool's types would refuse is a 422, and the review stays open."""

from datetime import date
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from stead import tool
from stead.testing import Call, Reply
from tests.harness import make_agent

Amount = Annotated[Decimal, Field(le=132, decimal_places=2)]


class Line(BaseModel):
    amount: Amount


@tool(effect="irreversible", trusted=True)
def refund(amount: Amount, lines: list[Line], due: date) -> str:
    return f"Paid {amount}."


PROPOSED = {"amount": "100", "lines": [{"amount": 100}], "due": "2027-01-31"}
WRONG = [
    ({"amount": 500}, "amount: "),
    ({"amount": "500.00"}, "amount: Input should be less than or equal to 132"),
    ({"lines": [{"amount": "132.01"}]}, "lines.0.amount: Input should be less than or equal to 132"),
    ({"amount": "1.234"}, "no more than 2 decimal places"),
    ({"due": "2027-02-30"}, "due: Input should be a valid date"),
]


def as_call(arguments):
    return arguments


def as_plan(arguments):
    return {"steps": [{"tool": "refund", "arguments": arguments}]}


@pytest.mark.parametrize(
    ("name", "shape", "options"), [("refund", as_call, {}), ("propose_plan", as_plan, {"strategy": "plan"})]
)
async def test_edit_out_of_bounds_is_refused_at_once_however_it_is_spelled(stead, name, shape, options):
    run = await stead.start(make_agent(refund, **options), [Reply(Call(name, shape(PROPOSED))), "Done."])
    review = await stead.review(run)

    for change, cause in WRONG:
        refused = await stead.decide(review, arguments=shape(PROPOSED | change), expect=422)
        assert cause in refused["detail"]
    await stead.decide(review, arguments=shape(PROPOSED | {"amount": "132.00"}))

    (effect,) = (await stead.ended(run))["effects"]
    assert (effect["arguments"]["amount"], effect["outcome"]) == ("132.00", "done")
