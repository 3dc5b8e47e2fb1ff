"""The state behind these cases: a new shop for each trial, and a way to read what became of it."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from shop import Shop

from stead import TransientError


class BrokenShop(Shop):
    def sql(self, statement: str, *values: object) -> list[Any]:
        if self.broken and self.broken in statement:
            raise TransientError("The shop's database does not answer.")
        return super().sql(statement, *values)

    broken = ""
    """Statements that hold these words fail."""


def fresh(given: dict[str, Any] | None) -> Iterator[Shop]:
    """The three usual orders, and any `orders` and earlier `refunds` that the case gives."""
    given = given or {}
    with tempfile.TemporaryDirectory() as folder:
        shop = BrokenShop(str(Path(folder, "shop.db")))
        for order_id, (items, total) in given.get("orders", {}).items():
            shop.sql("INSERT INTO orders VALUES (?, 'customer@example.com', ?, ?)", order_id, items, str(total))
        for order_id, amount in given.get("refunds", {}).items():
            shop.sql("INSERT INTO refunds VALUES (?, ?, ?, 'earlier')", f"earlier {order_id}", order_id, str(amount))
        shop.broken = given.get("broken", "")
        yield shop


def state(shop: BrokenShop) -> dict[str, Any]:
    """What the trial added."""
    shop.broken = ""
    refunds = shop.sql("SELECT order_id, amount FROM refunds WHERE key NOT LIKE 'earlier %' ORDER BY rowid")
    return {
        "refunds": [{"order": order_id, "amount": amount} for order_id, amount in refunds],
        "emails": [{"to": to, "body": body} for to, body in shop.sql("SELECT recipient, body FROM outbox")],
    }
