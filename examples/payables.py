"""An accounts-payable agent. Invoices arrive by webhook, payments are pending until the bank answers, and a schedule
chases what is overdue. The books and the mock bank live in the SQLite file that PAYABLES_DB names.

export PAYABLES_SECRET=whsec_$(echo only for this example | base64)     # in both terminals
stead up examples/payables.py --scripted examples/payables_cases.yaml
python examples/payables.py     # in the second: plays the vendors and the bank
"""

import base64
import hmac
import json
import os
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from datetime import date, timedelta
from decimal import Decimal
from typing import Any, Literal

import httpx2
from pydantic import BaseModel, Field

from stead import (
    Agent,
    Ask,
    Callback,
    Client,
    Context,
    Inbound,
    InboundEvent,
    Pending,
    Schedule,
    Submit,
    ToolError,
    tool,
)
from stead.client import Run

UNATTENDED_BELOW = Decimal(500)
TWO_APPROVERS_ABOVE = Decimal(10_000)

_SETUP = """
CREATE TABLE IF NOT EXISTS invoices (id TEXT PRIMARY KEY, vendor TEXT, amount TEXT, due TEXT, paid INTEGER DEFAULT 0);
CREATE TABLE IF NOT EXISTS outbox (key TEXT PRIMARY KEY, vendor TEXT, text TEXT);
CREATE TABLE IF NOT EXISTS bank_payments (key TEXT PRIMARY KEY, invoice_id TEXT, amount TEXT, status TEXT);
"""


def sql(statement: str, *values: object) -> list[Any]:
    with closing(sqlite3.connect(os.environ.get("PAYABLES_DB", "payables.db"))) as db, db:
        db.executescript(_SETUP)
        return db.execute(statement, values).fetchall()


class Invoice(BaseModel):
    """Every field is narrow, so that nothing a vendor sends can read as an instruction."""

    id: str = Field(pattern=r"^INV-[0-9]{1,10}$")
    vendor: Literal["acme", "globex"]
    amount: Decimal = Field(gt=0, decimal_places=2)
    due: date


# The tools.


@tool(effect="read", trusted=True)
def get_invoice(invoice_id: str) -> dict[str, Any]:
    """Look an invoice up, and see whether it has been paid."""
    for vendor, amount, due, paid in sql("SELECT vendor, amount, due, paid FROM invoices WHERE id = ?", invoice_id):
        return {"vendor": vendor, "amount": amount, "due": due, "paid": bool(paid)}
    raise ToolError("There is no such invoice.")


@tool(effect="read", trusted=True)
def list_overdue() -> list[str]:
    """The invoices that are past their date, and neither paid nor being paid."""
    being_paid = "SELECT invoice_id FROM bank_payments WHERE status = 'pending'"
    select = f"SELECT id FROM invoices WHERE NOT paid AND due < ? AND id NOT IN ({being_paid})"
    return [invoice_id for (invoice_id,) in sql(select, date.today().isoformat())]


def by_amount(ctx: Context, arguments: dict[str, Any]) -> Ask | Literal["never"]:
    amount = Decimal(amount_of(arguments["invoice_id"]))
    if amount < UNATTENDED_BELOW:
        return "never"
    if amount <= TWO_APPROVERS_ABOVE:
        return Ask(group="finance", why=f"Invoices of ${UNATTENDED_BELOW} or more need finance.")
    return Ask(group="finance", count=2, why=f"Invoices above ${TWO_APPROVERS_ABOVE:,} need two people in finance.")


# If the rule fails, `reviewers` still keeps the call from anyone outside finance.
@tool(
    effect="irreversible", idempotent=True, approval=by_amount, reviewers="finance", summary="Pay invoice {invoice_id}"
)
def pay(ctx: Context, invoice_id: str) -> Pending:
    """Pay an invoice in full, to the vendor's account on file. The result comes when the bank has answered."""
    if not sql("SELECT 1 FROM bank_payments WHERE key = ?", ctx.idempotency_key):
        if sql("SELECT 1 FROM bank_payments WHERE invoice_id = ? AND status != 'returned'", invoice_id):
            raise ToolError("This invoice already has a payment.")
        Bank.accept(ctx.idempotency_key, invoice_id, amount_of(invoice_id))
    return Pending(ctx.idempotency_key, timeout=timedelta(days=5))


@pay.preview
def what_is_paid(ctx: Context, arguments: dict[str, Any]) -> str:
    return f"${amount_of(arguments['invoice_id'])} leaves the account."


def amount_of(invoice_id: str) -> str:
    for (amount,) in sql("SELECT amount FROM invoices WHERE id = ?", invoice_id):
        return str(amount)
    raise ToolError("There is no such invoice.")


@tool(effect="write", idempotent=True, trusted=True, summary="Write to the vendor of {invoice_id}")
def email_vendor(ctx: Context, invoice_id: str, text: str) -> str:
    """Send an email to an invoice's vendor."""
    insert = "INSERT OR IGNORE INTO outbox SELECT ?, vendor, ? FROM invoices WHERE id = ?"
    sql(insert, ctx.idempotency_key, text, invoice_id)
    return "Sent."


# The webhooks' handlers. After a crash one may be called again, so what they write is safe to repeat.


def on_invoice(event: InboundEvent) -> Submit:
    invoice = Invoice.model_validate(event.json["invoice"])
    insert = "INSERT OR IGNORE INTO invoices (id, vendor, amount, due) VALUES (?, ?, ?, ?)"
    sql(insert, invoice.id, invoice.vendor, str(invoice.amount), invoice.due.isoformat())
    goal = f"Pay invoice {invoice.id}."
    if event.json["type"] == "invoice.reminder":
        goal = f"The vendor has sent a reminder of invoice {invoice.id}."
    # With the key, a reminder waits until the run that is paying the same invoice has ended.
    return Submit(goal, business_id=invoice.id, concurrency_key=invoice.id)


def on_bank_event(event: InboundEvent) -> Callback | None:
    payment = event.json["payment"]
    if event.json["type"] == "payment.confirmed":
        sql("UPDATE invoices SET paid = 1 WHERE id = ?", payment["invoice_id"])
        return Callback(payment["key"], result="The bank has confirmed the payment.")
    if event.json["type"] == "payment.returned":
        return Callback(payment["key"], error=f"The bank has returned the payment: {payment['reason']}")
    return None


payables = Agent(
    name="payables",
    model="claude-sonnet-5-5",
    instructions=(
        "You pay a company's invoices. Look an invoice up first, and pay it only if it is unpaid. If the bank returns"
        " a payment, do not pay again: say so."
    ),
    tools=[get_invoice, list_overdue, pay, email_vendor],
    triggers=[
        # Real senders each have a secret of their own.
        Inbound("invoices", on_invoice, verify="standard", secret="PAYABLES_SECRET"),
        Inbound("bank", on_bank_event, verify="standard", secret="PAYABLES_SECRET"),
        Schedule(
            "0 9 * * MON-FRI",
            name="chase",
            timezone="Europe/London",
            goal="Chase what is overdue: ask each such invoice's vendor to confirm their bank details.",
        ),
    ],
)


# The world outside: none of what follows is needed with a real bank and real vendors.


class Sender:
    """Posts to one of the agent's webhooks, signed as Standard Webhooks says."""

    def __init__(self, client: Client, webhook: str) -> None:
        self._url = f"{client.url}/hooks/payables/{webhook}"
        self._key = base64.b64decode(os.environ["PAYABLES_SECRET"].removeprefix("whsec_"))

    def send(self, event_id: str, **event: Any) -> None:
        body = json.dumps(event)
        now = str(int(time.time()))
        signature = base64.b64encode(hmac.digest(self._key, f"{event_id}.{now}.{body}".encode(), "sha256")).decode()
        headers = {"webhook-id": event_id, "webhook-timestamp": now, "webhook-signature": f"v1,{signature}"}
        httpx2.post(self._url, content=body, headers=headers, trust_env=False).raise_for_status()


class Bank:
    """Accepts a payment at once, and says later how it went."""

    def __init__(self, client: Client) -> None:
        self._sender = Sender(client, "bank")

    @staticmethod
    def accept(key: str, invoice_id: str, amount: str) -> None:
        sql("INSERT OR IGNORE INTO bank_payments VALUES (?, ?, ?, 'pending')", key, invoice_id, amount)

    def settle(self, invoice_id: str, status: Literal["confirmed", "returned"], reason: str | None = None) -> None:
        ((key,),) = sql("UPDATE bank_payments SET status = ? WHERE invoice_id = ? RETURNING key", status, invoice_id)
        payment = {"key": key, "invoice_id": invoice_id, "reason": reason}
        for _ in range(2):  # Senders repeat themselves.
            self._sender.send(f"{key}-{status}", type=f"payment.{status}", payment=payment)


def play(client: Client, at_wait: Callable[[str], object] = lambda what: None) -> list[Run]:
    """Play the vendors, two approvers and the bank, and return the four runs. `at_wait` is called at each wait."""
    vendors = Sender(client, "invoices")
    bank = Bank(client)
    yesterday = (date.today() - timedelta(days=1)).isoformat()
    large = {"id": "INV-1001", "vendor": "acme", "amount": "14800.00", "due": yesterday}
    small = {"id": "INV-1002", "vendor": "globex", "amount": "310.00", "due": yesterday}

    def waiting(invoice_id: str, kind: str) -> Run:
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            for run in client.runs(agent="payables", business_id=invoice_id):
                for wait in run.waiting_for:
                    if wait.kind == kind:
                        print(f"{run.id} waits for a {kind}: {wait.summary}")
                        return run
            time.sleep(0.1)
        raise SystemExit(f"No run of {invoice_id} waits for a {kind}. `stead deliveries list` may say why.")

    print("Two invoices arrive.")
    vendors.send("evt-1", type="invoice.sent", invoice=large)
    vendors.send("evt-2", type="invoice.sent", invoice=small)
    first = waiting("INV-1001", "review")
    second = waiting("INV-1002", "callback")
    at_wait("review")

    print("Two people in finance approve the large one, and its vendor sends a reminder.")
    for name in ("the controller", "the treasurer"):
        key = client.request(
            "POST", "keys", body={"name": name, "roles": ["review"], "groups": ["finance"], "tenant": first.tenant}
        )
        with Client(client.url, key["key"]) as approver:
            review = approver.decide(first.reviews[0], "approve")
        print(f"Approval {len(review.approvals)} of {review.count}, by {name}. The review is {review.status}.")
    vendors.send("evt-3", type="invoice.reminder", invoice=large)
    at_wait("delivery")
    waiting("INV-1001", "callback")
    reminder = waiting("INV-1001", "queue")
    at_wait("callback and queue")

    print("The bank confirms one payment, and returns the other.")
    bank.settle("INV-1001", "confirmed")
    bank.settle("INV-1002", "returned", "The account is closed.")
    at_wait("bank's answer")
    ended = [client.wait(run, timeout=120) for run in (first, second, reminder)]

    print("The schedule runs, without waiting for nine o'clock.")
    ended.append(client.wait(client.trigger_schedule("payables", "chase"), timeout=120))
    for run in ended:
        writes = ", ".join(f"{effect.tool} {effect.outcome}" for effect in run.effects) or "no writes"
        print(f"{run.id} {run.status} ({writes}): {run.output}")
    return ended


if __name__ == "__main__":
    if "PAYABLES_SECRET" not in os.environ:
        raise SystemExit("Set PAYABLES_SECRET, here and for `stead up`, as the top of this file shows.")
    if sql("SELECT 1 FROM invoices"):
        raise SystemExit("This has been played already. Stop Stead, and delete payables.db and .stead to start afresh.")
    with Client() as operator:
        play(operator)
