"""Stead's agents. All is as by default, but for a budget that allows the longest run."""

from benchmarks.speed import work
from stead import Agent, Budget, Context, Pending, tool

read_page = tool(effect="read")(work.read_page)


@tool(effect="irreversible", idempotent=True)
async def refund(number: int, seconds: float) -> str:
    """Refund an order."""
    return await work.read_page(number, seconds)


@tool(effect="write", trusted=True, name="refund")
async def unattended_refund(ctx: Context, number: int, seconds: float) -> str:
    """Refund an order."""
    return await work.read_page(number, seconds)


@tool(effect="write", trusted=True, name="refund")
async def pending_refund(number: int, seconds: float) -> Pending:
    """Refund an order."""
    return Pending()


_ALIKE = {
    "model": work.MODEL,
    "instructions": work.INSTRUCTIONS,
    "budget": Budget(steps=10**4, tool_calls=10**4, tokens=10**9, usd=1000, seconds=86_400),
}

reader = Agent(name="reader", tools=[read_page], **_ALIKE)
long_reader = Agent(name="long_reader", tools=[read_page], context_tokens=20_000, **_ALIKE)
refunder = Agent(name="refunder", tools=[refund], **_ALIKE)
writer = Agent(name="writer", tools=[unattended_refund], **_ALIKE)
payer = Agent(name="payer", tools=[pending_refund], **_ALIKE)
sleeper = Agent(name="sleeper", sleep=86_400, **_ALIKE)
