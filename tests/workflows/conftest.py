from decimal import Decimal
from types import SimpleNamespace
from typing import Annotated

import pytest
from pydantic import Field

from stead import Context, tool


@pytest.fixture
def till():
    """`till.refund(**options)` declares a refund tool, and `till.paid` lists what it has paid out."""
    paid, approvals = [], []

    def declare(**options):
        @tool(**{"effect": "irreversible", "trusted": True, "summary": "Refund ${amount}", **options})
        def refund(ctx: Context, amount: Annotated[Decimal, Field(gt=0)]) -> str:
            """Send money back."""
            paid.append(amount)
            approvals.append(ctx.approval)
            return f"Paid {amount}."

        return refund

    return SimpleNamespace(paid=paid, approvals=approvals, refund=declare)
