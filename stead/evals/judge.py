"""Asks a model whether a run meets a case's rubric."""

import asyncio
from decimal import Decimal

from stead.core.budget import Tariff
from stead.core.records import Review, Run
from stead.model import critic
from stead.model.protocol import Model, ModelFailure, ModelRequest

_TRIES = 3


async def judge(
    model: Model, name: str, rubric: str, run: Run, answer: str, reviews: list[Review]
) -> tuple[str | None, Decimal]:
    """Return the judge's complaint, or None, and what it cost. A judge that gives no verdict fails the run."""
    prompt = critic.prompt(name, rubric, model.profile(name).list_price or Tariff.flat(None))
    case = critic.case(run.goal, answer, run.effects, reviews)
    request = ModelRequest(purpose="critic", prompt=prompt, messages=case, max_tokens=critic.REPLY_TOKENS)
    usd = Decimal(0)
    why = ""
    for number in range(1, _TRIES + 1):
        try:
            reply = await model.call(request)
        except ModelFailure as failure:
            why = str(failure)
            if failure.kind != "transient" or number == _TRIES:
                break
            await asyncio.sleep(min(failure.retry_after or number, 60))
            continue
        usd += prompt.tariff.cost(reply.usage)
        if finding := critic.finding(reply.text):
            if finding.passed:
                return None, usd
            return f"The judge failed it: {finding.feedback}", usd
        why = "Its reply was not the JSON that it was asked for."
    return f"The judge gave no verdict. {why}", usd
