"""`stead demo`: a refund that survives a killed worker, on a stack that is thrown away afterwards."""

import os
import sqlite3
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from stead.cli import follow
from stead.cli.common import sign_in_link
from stead.cli.output import print_event, print_review, print_run, print_table, say
from stead.client import Client, Event, Review, Run
from stead.core.errors import SteadError
from stead.local.stack import Stack
from stead.testing import Call, FakeModel, Reply, Request

GOAL = "Order A-17: the express shipping came late, and the kettle arrived broken. Refund both and email me."

_EMAIL = "We have refunded $12.00 for the shipping and $120.00 for the kettle. Sorry for the trouble."
_SCRIPT = [
    Reply("I'll look at the order first.", Call("get_order", order_id="A-17")),
    Reply("The shipping was late, so I'll refund it.", Call("refund", order_id="A-17", amount="12.00", reason="late")),
    Reply(
        "The kettle arrived broken, and cost $120.", Call("refund", order_id="A-17", amount="120.00", reason="broken")
    ),
    Reply(Call("email_customer", order_id="A-17", subject="Your refund", body=_EMAIL)),
]


def run_demo() -> None:
    with suppress(KeyboardInterrupt), ExitStack() as held:
        home = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="stead-demo-")))
        # The demo never touches servers that the environment names.
        for name in set(os.environ) - {"STEAD_CACHE", "STEAD_CONDA_MIRROR"}:
            if name.startswith(("STEAD_", "TEMPORAL_")):
                del os.environ[name]
        env = {"SHOP_DB": str(home / "shop.db"), "SHOP_LATENCY": "3"}
        if os.environ.get("ANTHROPIC_API_KEY"):
            say("ANTHROPIC_API_KEY is set, so Claude plays the agent.", "bold")
        else:
            say("ANTHROPIC_API_KEY is not set, so a scripted model stands in for Claude. The rest is real.", "bold")
            model = held.enter_context(FakeModel())
            model.script(_scripted)
            env |= {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "scripted"}
        say("Starting Temporal, Postgres, the API and a worker…")
        stack = held.enter_context(Stack(home, "stead.demo.shop", port=None, temporal_port=None, env=env, quiet=True))
        client = held.enter_context(Client(stack.url, stack.api_key))
        run = _show_refund(stack, client, home / "shop.db")
        if follow.at_terminal():
            say(f"\nThe console: {sign_in_link(client)}")
            with suppress(EOFError):
                input("The run is there, and in Temporal's web UI at the link above, until you press Enter. ")
        elif run.status != "resolved":
            raise SteadError(f"The demo's run ended as {run.reason}: {run.detail}")


def _scripted(request: Request) -> Reply:
    if request.turn == 3 and (request.results[0].is_error or "edited" in request.results[0].text):
        return Reply("The shipping is refunded. A reviewer decided otherwise about the kettle, and will be in touch.")
    if request.turn < len(_SCRIPT):
        return _SCRIPT[request.turn]
    return Reply("Both are refunded, and the email is sent.")


def _show_refund(stack: Stack, client: Client, shop: Path) -> Run:
    """Submit the demo's run and follow it, killing the worker during the first refund."""
    say(f'\nPOST /v1/runs {{"agent": "support", "goal": "{GOAL}"}}\n', "bold")
    run = client.submit("support", GOAL, business_id="A-17")
    killed_at: list[float] = []

    def on_event(event: Event) -> None:
        fields = dict(event)
        if event.type == "attempt" and fields["number"] == 2 and killed_at:
            say(f"     The run goes on, {time.monotonic() - killed_at[0]:.0f} s after the kill.", "bold green")
        print_event(event)
        if event.type == "attempt" and fields["tool"] == "refund" and not killed_at:
            deadline = time.monotonic() + 2
            while not _query(shop, "SELECT 1 FROM refunds") and time.monotonic() < deadline:
                time.sleep(0.05)
            killed_at.append(time.monotonic())
            say(f"     The money has left, and Stead has not heard back yet: kill -9 {stack.kill_worker()}", "bold red")
            say("     Starting a new worker…")
            stack.start_worker()

    on_review = follow.offer if follow.at_terminal() else _approve
    run = follow.follow(client, run.id, on_event, on_review)
    print_run(run)
    say("\nThe shop's own books:", "bold")
    books = _query(shop, "SELECT 'refund', order_id, '$' || amount FROM refunds")
    books += _query(shop, "SELECT 'email', recipient, subject FROM outbox")
    print_table(("what", "to", "detail"), books, "Nothing.")
    return run


def _approve(client: Client, review: Review) -> None:
    print_review(review)
    say("There is no terminal to ask, so the demo decides by itself.")
    if review.kind == "question":
        client.decide(review, "answer", text="Yes, go ahead.", by="demo")
    elif review.kind == "outcome":
        client.decide(review, "happened", by="demo")
    else:
        client.decide(review, "approve", by="demo")


def _query(shop: Path, query: str) -> list[tuple[str, ...]]:
    with closing(sqlite3.connect(shop)) as db:
        return db.execute(query).fetchall()
