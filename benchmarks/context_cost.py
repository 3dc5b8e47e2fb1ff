"""What a long run's input costs, against a loop that sends its whole transcript uncached.

Usage: python -m benchmarks.context_cost [STEPS[:CONTEXT_TOKENS] ...]

The first prompt has 3,000 tokens and each step adds 500, by the fake model's count. A summary has 500.
"""

import asyncio
import itertools
import sys

from benchmarks.rig import service
from stead import Budget, tool
from stead.core.budget import Tariff, Usage
from stead.model.prices import list_price
from stead.testing import Call, Reply, Request
from tests.harness import Harness, make_agent, unique
from tests.scripts import is_summary

PROMPT, STEP = 3000, 500
CASES = ["12", "40", "100:20000", "300:20000", "1000:20000"]


async def play(stead: Harness, steps: int, padding: tuple[int, int], context_tokens: int | None = None) -> list[Usage]:
    """The usage of each model call of a run whose instructions and results are padded by so many tokens."""
    numbers = itertools.count(1)

    @tool(effect="read", trusted=True)
    async def look(page: str) -> str:
        """Read a page."""
        return page + "word" * padding[1]

    def script(request: Request) -> Reply:
        if is_summary(request):
            return Reply("word" * 500)
        step = next(numbers)
        return Reply("Done.") if step == steps else Reply(Call("look", page=f"{step:08}"))

    budget = Budget(steps=steps * 2, tool_calls=steps, tokens=10**12, usd=None, seconds=7200)
    # The instructions differ from run to run, so that none finds the cache of another.
    instructions = unique("run") + "word" * padding[0]
    agent = make_agent(look, instructions=instructions, budget=budget, context_tokens=context_tokens)
    run = await stead.ended(await stead.start(agent, script), 7200)
    await stead.stop_workers()
    if run["status"] != "resolved":
        raise SystemExit(run["detail"])
    return [Usage(**event["usage"]) for event in await stead.events(run, "model_reply")]


async def main(cases: list[str]) -> None:
    async with service() as stead:
        first, second = (call.prompt_tokens for call in await play(stead, 2, (0, 0)))
        padding = (PROMPT - first, STEP - (second - first))
        print("steps  context_tokens  summaries  naive tokens  tokens  a step  cost on Sonnet 5.5  on Sonnet 4.6")
        for case in cases:
            steps, context_tokens = (*map(int, case.split(":")), None)[:2]
            calls = await play(stead, steps, padding, context_tokens)
            naive = sum(PROMPT + STEP * step for step in range(steps))
            tokens = sum(call.prompt_tokens for call in calls)
            # A summary's output is a cost that the naive loop does not have, so it counts too.
            used = sum((call.model_copy(update={"output_tokens": 0}) for call in calls), Usage())
            used.output_tokens = 500 * (len(calls) - steps)
            tariffs = [list_price(model) for model in ("claude-sonnet-5-5", "claude-sonnet-4-6")]
            prices = [tariff.tiers[0][1] for tariff in tariffs]
            shares = [
                f"{Tariff.flat(price).cost(used) / Tariff.flat(price).cost(Usage(input_tokens=naive)):.1%}"
                for price in prices
            ]
            row = [steps, context_tokens or "default", len(calls) - steps, naive, tokens, tokens // steps, *shares]
            print(*row, sep="  ", flush=True)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:] or CASES))
