"""How often 20 steps all come out right when each tool call fails 5% of the time. It measures the runtime, not a model.

Usage: python -m benchmarks.reliability [RUNS]
"""

import asyncio
import json
import random
import sys
from collections import Counter

from benchmarks.rig import service
from stead import Context, ToolError, TransientError, tool
from stead.testing import Call, Reply
from tests.harness import make_agent

STEPS, FAILURE_RATE, SEED = 20, 0.05, 1


def agent(guarded):
    attempts = Counter()

    @tool(effect="read", trusted=True)
    async def square(ctx: Context, n: int) -> int:
        attempts[ctx.business_id, n] += 1
        luck = random.Random(f"{SEED}/{ctx.business_id}/{n}/{attempts[ctx.business_id, n]}").random()
        if luck < FAILURE_RATE / 2:
            raise (TransientError if guarded else ToolError)("The service is busy.")
        return n * n + (luck < FAILURE_RATE)

    if guarded:

        @square.check
        async def is_a_square(ctx, arguments, result):
            if round(result**0.5) ** 2 != result:
                raise ToolError("That is not a square.")

    return make_agent(square)


def model(request):
    """It believes any result, asks again when a check complains, and gives up on any other error."""
    results = [block for m in request.messages for block in m["content"] if block["type"] == "tool_result"]
    if any(block.get("is_error") and "check_failed" not in block["content"][0]["text"] for block in results):
        return "I could not finish."
    known = [json.loads(block["content"][0]["text"]) for block in results if not block.get("is_error")]
    return Reply(Call("square", n=len(known) + 1)) if len(known) < STEPS else str(sum(known))


async def main(runs):
    right = str(sum(n * n for n in range(1, STEPS + 1)))
    async with service() as stead:
        stead.model.script(model)
        agents = {"off": agent(guarded=False), "on": agent(guarded=True)}
        await stead.serve(*agents.values())
        for name, served in agents.items():
            numbers, outputs = iter(range(runs)), []

            async def work(served=served, numbers=numbers, outputs=outputs):
                for number in numbers:
                    run = await stead.ended(await stead.submit(served, business_id=str(number)), seconds=1800)
                    outputs.append(run["output"])

            await asyncio.gather(*(work() for _ in range(10)))
            print(f"retries and checks {name}: {outputs.count(right)} of {runs} right", flush=True)


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 100))
