"""A shop's support agent. Orders, refunds and an outbox live in the SQLite file that SHOP_DB names.

stead up examples/shop.py
stead run support "The kettle in order A-17 arrived broken. Please refund it."
"""

import os
import sqlite3
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from stead import Agent, Budget, Context, Happened, NotHappened, ToolError, tool

UNATTENDED_LIMIT = Decimal(50)

_SETUP = """
CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY, email TEXT, items TEXT, total TEXT);
CREATE TABLE IF NOT EXISTS refunds (key TEXT PRIMARY KEY, order_id TEXT, amount TEXT, reason TEXT);
CREATE TABLE IF NOT EXISTS outbox (reference TEXT, recipient TEXT, subject TEXT, body TEXT);
INSERT OR IGNORE INTO orders VALUES
    ('A-17', 'a17@example.com', 'Kettle $120.00, express shipping $12.00', '132.00'),
    ('B-42', 'b42@example.com', 'Two mugs $18.00', '18.00'),
    ('C-03', 'c03@example.com', 'Espresso machine $640.00', '640.00');
"""


class Order(BaseModel):
    id: str
    items: str
    total: Decimal
    refunded: Decimal


class Shop:
    def __init__(self, path: str) -> None:
        self._path = path
        with closing(sqlite3.connect(path)) as db:
            db.executescript(_SETUP)

    def sql(self, statement: str, *values: object) -> list[Any]:
        with closing(sqlite3.connect(self._path)) as db, db:
            return db.execute(statement, values).fetchall()

    def order(self, order_id: str) -> Order:
        for items, total in self.sql("SELECT items, total FROM orders WHERE id = ?", order_id):
            refunds = self.sql("SELECT amount FROM refunds WHERE order_id = ?", order_id)
            refunded = sum((Decimal(amount) for (amount,) in refunds), Decimal(0))
            return Order(id=order_id, items=items, total=total, refunded=refunded)
        raise ToolError("No such order. Ask the customer for the id on their receipt.")


@asynccontextmanager
async def open_shop() -> AsyncIterator[Shop]:
    yield Shop(os.environ.get("SHOP_DB", "shop.db"))


@tool(effect="read", trusted=True)
def get_order(ctx: Context, order_id: str) -> Order:
    """Look up one order by its id, such as A-17."""
    shop: Shop = ctx.deps
    return shop.order(order_id)


def small_refunds_unattended(ctx: Context, arguments: dict[str, Any]) -> Literal["never", "always"]:
    total = Decimal(str(arguments["amount"]))
    for effect in ctx.effects:
        if effect.tool == "refund" and effect.outcome != "failed":
            total += Decimal(str(effect.arguments["amount"]))
    return "never" if total <= UNATTENDED_LIMIT else "always"


@tool(
    effect="irreversible",
    idempotent=True,
    trusted=True,
    approval=small_refunds_unattended,
    summary="Refund ${amount} on order {order_id}",
    risk="Money that has been sent cannot be taken back.",
)
def refund(ctx: Context, order_id: str, amount: Annotated[Decimal, Field(gt=0, decimal_places=2)], reason: str) -> str:
    """Send money back to the card that paid for an order. Make one refund for each item."""
    if not ctx.deps.sql("SELECT 1 FROM refunds WHERE key = ?", ctx.idempotency_key):
        what_is_left(ctx, {"order_id": order_id, "amount": amount})
        ctx.deps.sql(
            "INSERT OR IGNORE INTO refunds VALUES (?, ?, ?, ?)", ctx.idempotency_key, order_id, str(amount), reason
        )
        time.sleep(float(os.environ.get("SHOP_LATENCY", 0)))  # A payment provider takes its time to answer.
    return f"Refunded ${amount} on order {order_id}."


@refund.preview
def what_is_left(ctx: Context, arguments: dict[str, Any]) -> str:
    order = ctx.deps.order(arguments["order_id"])
    if order.refunded + arguments["amount"] > order.total:
        raise ToolError(f"Only ${order.total - order.refunded} of this order is left to refund.")
    return f"{order.items}. Paid ${order.total}, and refunded so far ${order.refunded}."


@tool(effect="write", trusted=True, summary="Email the customer of order {order_id}: {subject}")
def email_customer(ctx: Context, order_id: str, subject: str, body: str) -> str:
    """Send an email to the address on an order."""
    ctx.deps.order(order_id)
    insert = "INSERT INTO outbox SELECT ?, email, ?, ? FROM orders WHERE id = ?"
    ctx.deps.sql(insert, ctx.idempotency_key, subject, body, order_id)
    return "Sent."


@email_customer.reconcile
def look_in_outbox(ctx: Context, arguments: dict[str, Any]) -> Happened | NotHappened:
    """The outbox would send a second copy, so an interrupted email is looked up rather than sent again."""
    sent = ctx.deps.sql("SELECT 1 FROM outbox WHERE reference = ?", ctx.idempotency_key)
    if sent:
        return Happened("Sent.")
    return NotHappened()


support = Agent(
    name="support",
    model="claude-sonnet-5-5",
    instructions=(
        "You handle refunds for a shop. Look the order up first. Refund items that were broken or late, one call at"
        " a time and the cheapest first, and then tell the customer by email."
    ),
    scope="Only orders and refunds. For anything else, say that support@example.com can help.",
    tools=[get_order, refund, email_customer],
    budget=Budget(steps=20, usd=Decimal("0.50"), seconds=300),
    lifespan=open_shop,
)
