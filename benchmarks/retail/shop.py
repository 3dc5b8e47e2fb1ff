"""The 16 retail tools, written from their descriptions and the policy. A tool that refuses has changed nothing."""

import ast
import copy
import operator
import re
from typing import Any

Json = dict[str, Any]

_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}


class Refusal(Exception):
    """The shop will not do this."""


class Shop:
    """One task's database. `fresh` is shared and never changed: a record is copied before it is touched."""

    def __init__(self, fresh: Json) -> None:
        self._fresh = fresh
        self._touched: Json = {table: {} for table in fresh}

    def changes(self) -> Json:
        """Each record that differs from the fresh database, by table and id."""
        tables = {
            table: {key: record for key, record in records.items() if record != self._fresh[table][key]}
            for table, records in self._touched.items()
        }
        return {table: records for table, records in tables.items() if records}

    def calculate(self, expression: str) -> str:
        if not re.fullmatch(r"[0-9+\-*/(). ]{1,500}", expression):
            raise Refusal("Use only numbers, + - * /, parentheses and spaces.")
        try:
            return str(round(_value(ast.parse(expression.strip(), mode="eval").body), 2))
        except (SyntaxError, ArithmeticError) as error:
            raise Refusal(f"That cannot be calculated: {error}") from error

    def find_user_id_by_email(self, email: str) -> str:
        found = (key for key, user in self._all("users").items() if user["email"].lower() == email.lower())
        return _first(found, "No user has that email.")

    def find_user_id_by_name_zip(self, first_name: str, last_name: str, zip: str) -> str:
        wanted = (first_name.lower(), last_name.lower(), zip)
        found = (
            key
            for key, user in self._all("users").items()
            if (user["name"]["first_name"].lower(), user["name"]["last_name"].lower(), user["address"]["zip"]) == wanted
        )
        return _first(found, "No user has that name and zip code.")

    def get_user_details(self, user_id: str) -> Json:
        return self._record("users", user_id)

    def get_order_details(self, order_id: str) -> Json:
        return self._record("orders", order_id)

    def get_product_details(self, product_id: str) -> Json:
        return self._record("products", product_id)

    def get_item_details(self, item_id: str) -> Json:
        variants = (product["variants"] for product in self._all("products").values())
        return _first((each[item_id] for each in variants if item_id in each), f"There is no item {item_id}.")

    def list_all_product_types(self) -> dict[str, str]:
        return dict(sorted((product["name"], key) for key, product in self._all("products").items()))

    def transfer_to_human_agents(self, summary: str) -> str:
        return "Transfer successful"

    def modify_user_address(self, user_id: str, **address: str) -> Json:
        user = self._record("users", user_id)
        user["address"] = address
        return user

    def modify_pending_order_address(self, order_id: str, **address: str) -> Json:
        order = self._order(order_id, "pending")
        order["address"] = address
        return order

    def cancel_pending_order(self, order_id: str, reason: str) -> Json:
        order = self._order(order_id, "pending")
        if reason not in ("no longer needed", "ordered by mistake"):
            raise Refusal("The reason must be 'no longer needed' or 'ordered by mistake'.")
        for method_id, amount in _paid(order).items():
            _charge(order, self._method(order, method_id), -amount)
        order.update(status="cancelled", cancel_reason=reason)
        return order

    def modify_pending_order_payment(self, order_id: str, payment_method_id: str) -> Json:
        order = self._order(order_id, "pending")
        paid = _paid(order)
        if payment_method_id in paid:
            raise Refusal("The order is already paid with that method.")
        total = sum(paid.values())
        _charge(order, self._method(order, payment_method_id, covering=total), total)
        for method_id, amount in paid.items():
            _charge(order, self._method(order, method_id), -amount)
        return order

    def modify_pending_order_items(
        self, order_id: str, item_ids: list[str], new_item_ids: list[str], payment_method_id: str
    ) -> Json:
        order = self._order(order_id, "pending")
        swaps, difference = self._swaps(order, item_ids, new_item_ids)
        _charge(order, self._method(order, payment_method_id, covering=difference), difference)
        for item, variant in swaps:
            item.update({name: variant[name] for name in ("item_id", "price", "options")})
        order["status"] = "pending (item modified)"
        return order

    def exchange_delivered_order_items(
        self, order_id: str, item_ids: list[str], new_item_ids: list[str], payment_method_id: str
    ) -> Json:
        order = self._order(order_id, "delivered")
        _, difference = self._swaps(order, item_ids, new_item_ids)
        self._method(order, payment_method_id, covering=difference)
        order.update(
            status="exchange requested",
            exchange_items=sorted(item_ids),
            exchange_new_items=sorted(new_item_ids),
            exchange_payment_method_id=payment_method_id,
            exchange_price_difference=difference,
        )
        return order

    def return_delivered_order_items(self, order_id: str, item_ids: list[str], payment_method_id: str) -> Json:
        order = self._order(order_id, "delivered")
        _items(order, item_ids)
        if self._method(order, payment_method_id)["source"] != "gift_card" and payment_method_id not in _paid(order):
            raise Refusal("A refund goes to the original payment method or to a gift card.")
        order.update(
            status="return requested", return_items=sorted(item_ids), return_payment_method_id=payment_method_id
        )
        return order

    def _all(self, table: str) -> Json:
        return self._fresh[table] | self._touched[table]

    def _record(self, table: str, key: str) -> Json:
        if key not in self._fresh[table]:
            raise Refusal(f"There is no {table.removesuffix('s')} {key}.")
        return self._touched[table].setdefault(key, copy.deepcopy(self._fresh[table][key]))

    def _order(self, order_id: str, status: str) -> Json:
        order = self._record("orders", order_id)
        if order["status"] != status:
            raise Refusal(f"The order's status is '{order['status']}', and this needs '{status}'.")
        return order

    def _method(self, order: Json, method_id: str, covering: float = 0) -> Json:
        method = self._record("users", order["user_id"])["payment_methods"].get(method_id)
        if method is None:
            raise Refusal(f"The user has no payment method {method_id}.")
        if method["source"] == "gift_card" and method["balance"] < round(covering, 2):
            raise Refusal(f"The gift card holds {method['balance']:.2f}, and this needs {covering:.2f}.")
        return method

    def _swaps(self, order: Json, item_ids: list[str], new_ids: list[str]) -> tuple[list[tuple[Json, Json]], float]:
        """Each item with the variant that replaces it, and what the customer owes for them all."""
        if len(item_ids) != len(new_ids):
            raise Refusal("Give one new item for each item.")
        swaps = []
        for item, new_id in zip(_items(order, item_ids), new_ids, strict=True):
            variant = self._record("products", item["product_id"])["variants"].get(new_id)
            if variant is None or not variant["available"] or new_id == item["item_id"]:
                raise Refusal(f"{new_id} is not another available variant of {item['name']}.")
            swaps.append((item, variant))
        return swaps, round(sum(variant["price"] - item["price"] for item, variant in swaps), 2)


def _items(order: Json, item_ids: list[str]) -> list[Json]:
    """An id that is given twice names two of the order's items."""
    if not item_ids:
        raise Refusal("Name at least one item.")
    left, found = list(order["items"]), []
    for item_id in item_ids:
        places = (place for place, item in enumerate(left) if item["item_id"] == item_id)
        found.append(left.pop(_first(places, f"The order does not hold that many of item {item_id}.")))
    return found


def _paid(order: Json) -> dict[str, float]:
    """What each payment method has paid and not had back."""
    net: dict[str, float] = {}
    for entry in order["payment_history"]:
        amount = entry["amount"] if entry["transaction_type"] == "payment" else -entry["amount"]
        net[entry["payment_method_id"]] = round(net.get(entry["payment_method_id"], 0) + amount, 2)
    return {method_id: amount for method_id, amount in net.items() if amount > 0}


def _charge(order: Json, method: Json, amount: float) -> None:
    """A negative amount is a refund."""
    kind = "payment" if amount > 0 else "refund"
    order["payment_history"].append(
        {"transaction_type": kind, "amount": abs(amount), "payment_method_id": method["id"]}
    )
    if method["source"] == "gift_card":
        method["balance"] = round(method["balance"] - amount, 2)


def _first(found: Any, otherwise: str) -> Any:
    for each in found:
        return each
    raise Refusal(otherwise)


def _value(node: ast.expr) -> float:
    match node:
        case ast.Constant(value=int() | float() as number):
            return float(number)
        case ast.UnaryOp(op=sign, operand=operand):
            return -_value(operand) if isinstance(sign, ast.USub) else _value(operand)
        case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_value(left), _value(right))
    raise Refusal("Use only numbers, + - * / and parentheses.")
