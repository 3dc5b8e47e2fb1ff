"""A support agent that several shops share. Each is a tenant with rules of its own. backend.py says how to run it."""

from dataclasses import dataclass
from datetime import date
from typing import Any

from stead import Agent, Ask, Context, ToolError, tool


@dataclass(frozen=True)
class Shop:
    name: str
    rules: str
    cancellation_fee: int


@dataclass
class Order:
    customer: str
    item: str
    paid: int
    status: str = "not yet shipped"


# These stand for your database. They start afresh with each worker.
SHOPS = {
    "acme": Shop("Acme Kitchens", "Be brief and warm. Orders ship within two working days.", cancellation_fee=0),
    "globex": Shop("Globex", "Be formal. Mention the fee before you cancel an order.", cancellation_fee=5),
    "default": Shop("the shop", "Be brief.", cancellation_fee=0),
}
ORDERS = {"A-17": Order("ann", "Kettle", paid=120), "B-42": Order("bob", "Two mugs", paid=18)}


def instructions(ctx: Context) -> str:
    shop = SHOPS[ctx.tenant]
    return (
        f"You help the customers of {shop.name} with their orders. {shop.rules}"
        f" Cancelling costs ${shop.cancellation_fee}. Today is {date.today()}."
    )


def own_order(ctx: Context, order_id: str) -> Order:
    """The backend has set `ctx.user`, so nothing that a customer types reaches another's order."""
    order = ORDERS.get(order_id)
    if order is None or order.customer != ctx.user:
        raise ToolError("This customer has no such order.")
    return order


@tool(effect="read", trusted=True)
def get_order(ctx: Context, order_id: str) -> Order:
    """Look up one of the customer's orders by its id, such as A-17."""
    return own_order(ctx, order_id)


@tool(
    effect="irreversible",
    idempotent=True,
    trusted=True,
    approval=Ask(user=True, timeout=900),
    summary="Cancel order {order_id}",
    risk="A cancelled order cannot be restored.",
)
def cancel_order(ctx: Context, order_id: str) -> str:
    """Cancel an order. The customer is asked to confirm it first."""
    own_order(ctx, order_id).status = "cancelled"
    return f"Order {order_id} is cancelled."


@cancel_order.preview
def what_comes_back(ctx: Context, arguments: dict[str, Any]) -> str:
    order = own_order(ctx, arguments["order_id"])
    if order.status != "not yet shipped":
        raise ToolError(f"The order is {order.status}, so it cannot be cancelled.")
    return f"{order.item}. You get ${order.paid - SHOPS[ctx.tenant].cancellation_fee} back."


support_chat = Agent(
    name="support_chat", model="claude-sonnet-5-5", instructions=instructions, tools=[get_order, cancel_order]
)
