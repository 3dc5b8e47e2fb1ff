"""Asks a model whether a run meets a case's rubric."""

import asyncio
import os
from decimal import Decimal

from stead.core.records import Review, Run
from stead.model import critic
from stead.model.prompt import Choice
from stead.model.protocol import ModelClient, ModelFailure, ModelRequest

_TRIES = 3


async def judge(
    model: ModelClient, choice: Choice, rubric: str, run: Run, answer: str, reviews: list[Review]
) -> tuple[str | None, Decimal]:
    """Return the judge's complaint, or None, and what it cost. A judge that gives no verdict fails the run."""
    prompt = critic.prompt(choice, rubric)
    case = critic.case(run.goal, answer, run.effects, reviews)
    api_key = choice.endpoint.secret and os.environ.get(choice.endpoint.secret)
    unusable_verdicts = 0
    usd = Decimal(0)
    why = ""
    for number in range(1, _TRIES + 1):
        max_tokens = critic.reply_tokens(unusable_verdicts)
        if choice.context_window:
            max_tokens = min(max_tokens, choice.context_window // 2)
        request = ModelRequest(purpose="critic", prompt=prompt, messages=case, max_tokens=max_tokens, api_key=api_key)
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
        unusable_verdicts += 1
        why = "Its reply was not the JSON that it was asked for."
    return f"The judge gave no verdict. {why}", usd
