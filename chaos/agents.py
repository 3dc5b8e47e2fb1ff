"""The agent that the harness's workers serve: one tool for each row of the ledger's table."""

import asyncio
import json
import os
import urllib.request
from typing import Any

from stead import Agent, Budget, Context, Happened, NotHappened, tool

TIMEOUT = float(os.environ.get("CHAOS_TIMEOUT", 20))


def _post(path: str, **body: Any) -> Any:
    with urllib.request.urlopen(os.environ["CHAOS_TARGET"] + path, json.dumps(body).encode()) as response:
        return json.load(response)


def _write(token: str, amount: int, seconds: float, key: str | None = None, **callback: str) -> str:
    return _post("/write", token=token, amount=amount, key=key, pid=os.getpid(), seconds=seconds, **callback)


@tool(effect="read", trusted=True, timeout=TIMEOUT)
async def read(token: str, amount: int = 1, seconds: float = 0) -> str:
    """Change nothing."""
    await asyncio.sleep(seconds)
    return f"nothing new about {token}"


@tool(effect="write", trusted=True, timeout=TIMEOUT, idempotent=True)
def keyed(ctx: Context, token: str, amount: int = 1, seconds: float = 0) -> str:
    """Write under a key."""
    return _write(token, amount, seconds, ctx.idempotency_key)


@tool(effect="write", trusted=True, timeout=TIMEOUT)
def unkeyed(token: str, amount: int = 1, seconds: float = 0) -> str:
    """Write with no key."""
    return _write(token, amount, seconds)


@unkeyed.undo
def take_back(ctx: Context, arguments: dict[str, Any], result: str | None) -> None:
    _write(f"undo {arguments['token']}", -arguments["amount"], 0)


@tool(effect="write", trusted=True, timeout=TIMEOUT)
def reconciled(token: str, amount: int = 1, seconds: float = 0) -> str:
    """Write with no key, to a place that can be checked."""
    return _write(token, amount, seconds)


@reconciled.reconcile
def look(ctx: Context, arguments: dict[str, Any]) -> Happened | NotHappened:
    return Happened("found") if _post("/find", token=arguments["token"]) else NotHappened()


@tool(effect="irreversible", trusted=True, timeout=TIMEOUT, idempotent=True)
def gated_keyed(ctx: Context, token: str, amount: int = 1, seconds: float = 0) -> str:
    """Write under a key, once a person approves."""
    return _write(token, amount, seconds, ctx.idempotency_key)


@tool(effect="irreversible", trusted=True, timeout=TIMEOUT)
def gated_unkeyed(token: str, amount: int = 1, seconds: float = 0) -> str:
    """Write with no key, once a person approves."""
    return _write(token, amount, seconds)


agent = Agent(
    name=os.environ.get("CHAOS_AGENT", "chaos"),
    model="claude-sonnet-5-5",
    instructions="Follow the plan.",
    tools=[read, keyed, unkeyed, reconciled, gated_keyed, gated_unkeyed],
    budget=Budget(seconds=3600),
)
