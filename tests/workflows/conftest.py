from decimal import Decimal
from types import SimpleNamespace
from typing import Annotated

import pytest
from pydantic import AfterValidator, Field

from stead import Context, tool


def not_thirteen(amount):
    """A rule that no schema shows, so that only a worker can apply it."""
    if amount == 13:
        raise ValueError("13 is not paid out")
    return amount


@pytest.fixture
def till():
    """`till.refund(**options)` declares a refund tool, and `till.paid` lists what it has paid out."""
    paid, approvals = [], []

    def declare(**options):
        @tool(**{"effect": "irreversible", "trusted": True, "summary": "Refund ${amount}", **options})
        def refund(ctx: Context, amount: Annotated[Decimal, Field(gt=0), AfterValidator(not_thirteen)]) -> str:
            """Send money back."""
            paid.append(amount)
            approvals.append(ctx.approval)
            return f"Paid {amount}."

        return refund

    return SimpleNamespace(paid=paid, approvals=approvals, refund=declare)
