"""The agents that a trial's workers serve. Each deploy replaces one agent and one sub-agent, by CHAOS_RELEASE."""

import os
import re
import zlib
from dataclasses import replace

from chaos import agents
from stead import Budget, Context, Gateway, Happened, Memory, Pending, tool

RELEASE = os.environ.get("CHAOS_RELEASE", "0")
ROWS = 1_200_000


class WordEmbedder:
    """A bag of words, so that memory needs no download."""

    name = "words"

    def embed(self, texts: list[str]) -> list[list[float]]:
        vectors = []
        for text in texts:
            vector = [0.0] * 64
            for word in re.findall(r"\w+", text.lower()):
                vector[zlib.crc32(word.encode()) % len(vector)] = 1.0
            vectors.append(vector)
        return vectors


@tool(effect="read", trusted=True, timeout=agents.TIMEOUT)
def read_page(token: str, amount: int = 1, seconds: float = 0) -> str:
    """Read enough to fill a small context."""
    return f"There is nothing new about {token}. " * 120


@tool(effect="irreversible", trusted=True, timeout=agents.TIMEOUT)
def gated_numbers(token: str, numbers: list[int], amount: int = 1, seconds: float = 0) -> str:
    """Write many numbers, once a person approves."""
    return agents.unkeyed(token, amount, seconds)


@tool(effect="write", trusted=True, timeout=120)
def bulk(token: str, amount: int = 1, seconds: float = 0) -> list[dict[str, int]]:
    """Write, and return every row."""
    agents.unkeyed(token, amount, seconds)
    return [{"id": number} for number in range(ROWS)]


def _accepted(ctx: Context, token: str, amount: int, seconds: float, key: str | None) -> Pending:
    agents._write(token, amount, seconds, key, callback_key=ctx.idempotency_key, callback_url=ctx.callback_url)
    return Pending(timeout=3600)


@tool(effect="write", trusted=True, timeout=agents.TIMEOUT, idempotent=True)
def pending_keyed(ctx: Context, token: str, amount: int = 1, seconds: float = 0) -> Pending:
    """Begin a write under a key. The target calls back."""
    return _accepted(ctx, token, amount, seconds, ctx.idempotency_key)


@tool(effect="write", trusted=True, timeout=agents.TIMEOUT)
def pending_unkeyed(ctx: Context, token: str, amount: int = 1, seconds: float = 0) -> Pending:
    """Begin a write with no key. The target calls back."""
    return _accepted(ctx, token, amount, seconds, None)


@tool(effect="write", trusted=True, timeout=agents.TIMEOUT)
def pending_lost(token: str, amount: int = 1, seconds: float = 0) -> Pending:
    """Begin a write whose callback never comes."""
    agents.unkeyed(token, amount, seconds)
    return Pending(timeout=2)


@tool(effect="write", trusted=True, timeout=agents.TIMEOUT, idempotent=True)
def pending_polled(ctx: Context, token: str, amount: int = 1, seconds: float = 0) -> Pending:
    """Begin a write whose callback never comes, to a place that can be checked."""
    agents.keyed(ctx, token, amount, seconds)
    return Pending(timeout=3600, poll=1)


@pending_polled.reconcile
def look(ctx: Context, arguments: dict[str, object]) -> Happened | None:
    return Happened("found") if agents._post("/find", token=arguments["token"]) else None


# A broken model call is charged at its worst case, and no run is meant to end for that.
plain = replace(agents.agent, budget=Budget(steps=100, tool_calls=200, tokens=100_000_000, usd=1000, seconds=3600))
planning = replace(plain, name="planning", strategy="plan")
delegating = replace(
    plain, name="delegating", agents=[replace(plain, name="helper"), replace(plain, name=f"helper-{RELEASE}")]
)
compacting = replace(plain, name="compacting", tools=[*plain.tools, read_page], context_tokens=3000)
remembering = replace(plain, name="remembering", memory=Memory(embedder=WordEmbedder()))
oversized = replace(plain, name="oversized", tools=[*plain.tools, gated_numbers, bulk])
pending = replace(plain, name="pending", tools=[pending_keyed, pending_unkeyed, pending_lost, pending_polled], sleep=10)
gateway = Gateway(name="gateway", tools=plain.tools, trusted=True)
seasonal = replace(plain, name=f"seasonal-{RELEASE}")
