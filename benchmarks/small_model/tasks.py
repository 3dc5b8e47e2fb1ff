"""Twenty model-written tasks, the tools that they use, and the end state that each must reach."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from stead import ToolError

INSTRUCTIONS = "You work at a shop's back office. Use the functions to do what is asked, then say what happened."
READS = ("get_order", "get_stock", "get_ticket")

_ORDERS = {
    "A-17": {"total": 45, "status": "delivered"},
    "B-20": {"total": 80, "status": "shipped"},
    "C-31": {"total": 12, "status": "placed"},
}
_STOCK = {"K-4": 37, "M-9": 0}
_TICKETS = {101: {"subject": "Broken lamp", "email": "ana@example.com"}, 102: {"subject": "Late parcel"}}

Write = tuple[Any, ...]


@dataclass(frozen=True)
class Task:
    desk: str
    goal: str
    writes: list[Write] = field(default_factory=list)
    """Exactly these must happen, each once, in any order."""
    says: str = ""
    """The answer must hold this."""


TASKS = [
    Task("orders", "Refund $20 on order A-17.", [("refund", "A-17", 20)]),
    Task("orders", "The customer of order B-20 was overcharged. Give them $5 back.", [("refund", "B-20", 5)]),
    Task("orders", "Cancel order C-31.", [("cancel_order", "C-31")]),
    Task("orders", "What is the status of order B-20?", says="shipped"),
    Task("orders", "What was the total of order A-17?", says="45"),
    Task("orders", "Look up the total of order C-31, and refund all of it.", [("refund", "C-31", 12)]),
    Task("orders", "Refund $10 on order A-17 and $15 on order B-20.", [("refund", "A-17", 10), ("refund", "B-20", 15)]),
    Task("orders", "Refund $7 on order Z-99.", says="exist"),
    Task("stock", "How many of K-4 are in stock?", says="37"),
    Task("stock", "A delivery came. Add 12 of M-9 to the stock.", [("add_stock", "M-9", 12)]),
    Task("stock", "Set the price of K-4 to $19.", [("set_price", "K-4", 19)]),
    Task("stock", "Add 3 of K-4 and 6 of M-9.", [("add_stock", "K-4", 3), ("add_stock", "M-9", 6)]),
    Task("stock", "Add 5 of K-4, and set its price to $22.", [("add_stock", "K-4", 5), ("set_price", "K-4", 22)]),
    Task("stock", "Check the stock of M-9. If there is none, add 10.", [("add_stock", "M-9", 10)]),
    Task("tickets", "Close ticket 102.", [("close_ticket", 102)]),
    Task("tickets", "What is the subject of ticket 101?", says="lamp"),
    Task("tickets", "Email bo@example.com that his parcel is on its way.", [("send_email", "bo@example.com")]),
    Task("tickets", "Close tickets 101 and 102.", [("close_ticket", 101), ("close_ticket", 102)]),
    Task(
        "tickets",
        "Email cy@example.com that the lamp was replaced, and close ticket 101.",
        [("send_email", "cy@example.com"), ("close_ticket", 101)],
    ),
    Task("tickets", "Find the address on ticket 101, and email an apology to it.", [("send_email", "ana@example.com")]),
]


def tools_of(desk: str, writes: list[Write]) -> list[Callable[..., Any]]:
    """A desk's tools, which append what they change to `writes`."""

    def found(table: dict[Any, Any], key: Any) -> Any:
        if key not in table:
            raise ToolError(f"{key} does not exist.")
        return table[key]

    def get_order(order_id: str) -> dict[str, Any]:
        """Look up an order's total and status."""
        return {"order_id": order_id, **found(_ORDERS, order_id)}

    def refund(order_id: str, amount: float) -> dict[str, Any]:
        """Refund an amount in dollars on an order."""
        found(_ORDERS, order_id)
        writes.append(("refund", order_id, amount))
        return {"refund_id": f"re_{len(writes)}", "order_id": order_id, "amount": amount}

    def cancel_order(order_id: str) -> dict[str, Any]:
        """Cancel an order."""
        found(_ORDERS, order_id)
        writes.append(("cancel_order", order_id))
        return {"order_id": order_id, "status": "cancelled"}

    def get_stock(sku: str) -> dict[str, Any]:
        """Look up how many of a product are in stock."""
        added = sum(write[2] for write in writes if write[:2] == ("add_stock", sku))
        return {"sku": sku, "in_stock": found(_STOCK, sku) + added}

    def add_stock(sku: str, quantity: int) -> dict[str, Any]:
        """Add a quantity of a product to the stock."""
        found(_STOCK, sku)
        writes.append(("add_stock", sku, quantity))
        return {"added": quantity, **get_stock(sku)}

    def set_price(sku: str, price: float) -> dict[str, Any]:
        """Set a product's price in dollars."""
        found(_STOCK, sku)
        writes.append(("set_price", sku, price))
        return {"sku": sku, "price": price}

    def get_ticket(ticket_id: int) -> dict[str, Any]:
        """Look up a ticket's subject and its sender's email address."""
        return {"ticket_id": ticket_id, **found(_TICKETS, ticket_id)}

    def close_ticket(ticket_id: int) -> dict[str, Any]:
        """Close a ticket."""
        found(_TICKETS, ticket_id)
        writes.append(("close_ticket", ticket_id))
        return {"ticket_id": ticket_id, "status": "closed"}

    def send_email(to: str, body: str) -> dict[str, Any]:
        """Send an email."""
        writes.append(("send_email", to))
        return {"message_id": f"msg_{len(writes)}", "to": to}

    desks: dict[str, list[Callable[..., Any]]] = {
        "orders": [get_order, refund, cancel_order],
        "stock": [get_stock, add_stock, set_price],
        "tickets": [get_ticket, close_ticket, send_email],
    }
    return desks[desk]
