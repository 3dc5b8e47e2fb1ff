"""A user's agents file, served by a release and by the current code. It may use only what the oldest release offers.

Each write adds a line to the file that UPGRADE_JOURNAL names. No tool drops a repeat, so a repeat shows there.
"""

import json
import os
import re
import threading
import zlib
from pathlib import Path

from stead import Agent, Budget, Context, Happened, Loops, Memory, NotHappened, ToolError, tool
from stead.builtins import Sandbox

JOURNAL = Path(os.environ["UPGRADE_JOURNAL"])
SIDE = os.environ["UPGRADE_SIDE"]


def commit(ctx, text):
    entry = {"run_id": ctx.run_id, "key": ctx.idempotency_key, "text": text, "side": SIDE}
    with JOURNAL.open("a") as journal:
        journal.write(json.dumps(entry) + "\n")
    return f"Committed {text}."


@tool(effect="read", trusted=True)
def look_up(order: str) -> dict:
    """Look an order up."""
    if order != "A-17":
        raise ToolError("No such order.")
    return {"customer": "ann"}


@tool(effect="write", trusted=True)
def send(ctx: Context, text: str) -> str:
    """Send a note."""
    return commit(ctx, text)


@send.undo
def recall_note(ctx, arguments, result):
    commit(ctx, f"undo {arguments['text']}")


@tool(effect="irreversible", trusted=True, reviewers="finance", secrets=["PAYMENTS_KEY"], summary="Pay ${amount}")
def pay(ctx: Context, amount: int, currency: str = "USD") -> str:
    """Pay with the tenant's secret."""
    commit(ctx, f"{amount} {currency} with {ctx.secrets['PAYMENTS_KEY']}")
    return "Paid."


@pay.preview
def preview_payment(ctx, arguments):
    return f"The balance falls by {arguments['amount']}."


@tool(effect="write", trusted=True)
def send_and_hang_up(ctx: Context, text: str) -> str:
    """Send a note, and lose the answer."""
    commit(ctx, text)
    raise ConnectionResetError


# The next worker waits this timeout out before it asks `find_note`.
@tool(effect="write", trusted=True, timeout=30)
def send_and_stall(ctx: Context, text: str) -> None:
    """Send a note, and wait for the worker to be killed."""
    commit(ctx, text)
    threading.Event().wait()


@send_and_stall.reconcile
def find_note(ctx, arguments):
    if ctx.idempotency_key in JOURNAL.read_text():
        return Happened("Sent.")
    return NotHappened()


@tool(effect="irreversible", trusted=True)
def publish(ctx: Context, path: str) -> str:
    """Publish a file of the workspace."""
    return commit(ctx, (ctx.workspace / path).read_text())


class BagOfWords:
    """An embedder that needs no download."""

    name = "bag-of-words"

    def embed(self, texts):
        vectors = []
        for text in texts:
            vector = [0.0] * 256
            for word in re.findall("[a-z]+", text.lower()):
                vector[zlib.crc32(word.encode()) % 256] = 1.0
            vectors.append(vector)
        return vectors


def make_agent(name, **options):
    return Agent(name=name, model="claude-sonnet-5-5", instructions="Do as asked.", **options)


clerk = make_agent(
    "clerk",
    tools=[look_up, send, pay, send_and_hang_up, send_and_stall],
    budget=Budget(steps=100),
    on_budget="ask",
    loops=Loops(failures=2, on_failures="ask"),
)
planner = make_agent("planner", tools=[look_up, send, pay], strategy="plan")
manager = make_agent("manager", tools=[send], agents=[make_agent("assistant", tools=[send, pay])])
writer = make_agent("writer", tools=[Sandbox(), publish])
concierge = make_agent("concierge", memory=Memory(embedder=BagOfWords()))
