"""What stands between the model's final answer and the user: a check by code, a critic, and the agent's filter."""

import dataclasses
from typing import Any

from stead.activities import checks, ending, grants, user_code
from stead.activities.served import Served
from stead.activities.services import Services
from stead.activities.step import allowance
from stead.activities.step.allowance import Inquiry
from stead.core import blocks
from stead.core.errors import Later
from stead.core.records import Ending
from stead.model import critic
from stead.store import effects, reviews, runs, transcript
from stead.store.runs import Answer, RunRow, RunTx
from stead.tools.runner import Attempt

HOOK_SECONDS = 600
_CRITIC_TRIES = 3


def screens_answers(served: Served) -> bool:
    """Whether something may yet refuse or change an answer, so that the user must not see it being written."""
    return bool(served.verify or served.agent.on_answer or served.agent.output)


async def submit(services: Services, tx: RunTx, text: str, output: Any) -> None:
    """The reply is recorded first, and checked by the next step, so that a crash in a check costs no model call."""
    served = services.served(tx.run)
    if served.verify or served.agent.on_answer:
        tx.run.progress.answer = Answer(text=text, output=output)
    else:
        await ending.answer(services, tx, text, output, Ending())


async def run_hook(services: Services, run: RunRow) -> None:
    """Take the pending answer through its check or its filter, whichever is due."""
    served, answer = services.served(run), run.progress.answer
    assert answer
    hook = (served.verify and served.verify.check) if answer.stage == "check" else served.agent.on_answer
    outcome = Attempt("returned")
    if hook:
        async with services.db.connection() as connection:
            made, decided = await effects.listed(connection, run.id), await reviews.decided(connection, run.id)
        ctx = await grants.context(services, run, None)
        ctx = dataclasses.replace(ctx, effects=tuple(made), reviews=tuple(decided))
        output = await grants.as_model(services, run, served.agent.output, answer.output)
        name = f"the {answer.stage} of {run.agent}'s answers"
        outcome = await user_code.run(services, run.root_id, name, hook, ctx, output, timeout=HOOK_SECONDS)
    kept = await user_code.rendered(outcome.value)
    objection = await checks.objection(outcome.value) if answer.stage == "check" else None

    async with runs.locked(services.db, run.id) as tx:
        if tx.run.halted or (tx.run.progress.step, tx.run.progress.answer) != (run.progress.step, answer):
            return
        if outcome.kind not in ("returned", "tool_error"):
            await _give_up(services, tx, f"The agent's {answer.stage} of the answer failed: {outcome.message}")
        elif outcome.kind == "tool_error":
            await _send_back(services, tx, outcome.message)
        elif answer.stage == "filter":
            tx.run.progress.answer = None
            text, output = (answer.text, answer.output) if outcome.value is None else (kept.text, kept.value)
            await ending.answer(services, tx, text, output, Ending())
        elif objection:
            await _send_back(services, tx, objection)
        else:
            tx.run.progress.answer = answer.model_copy(update={"stage": "critic" if served.critic else "filter"})


async def critic_inquiry(services: Services, tx: RunTx) -> Inquiry | Later | None:
    run, answer, prompt = tx.run, tx.run.progress.answer, services.served(tx.run).critic
    assert answer
    if prompt is None:  # A deploy has removed it.
        answer.stage = "filter"
        return None
    made, decided = await effects.listed(tx.connection, run.id), await reviews.decided(tx.connection, run.id)
    case = critic.case(run.goal, answer.text, made, decided)
    return await allowance.side_inquiry(services, tx, "critic", prompt, case, critic.REPLY_TOKENS)


async def hear_critic(services: Services, tx: RunTx, text: str) -> None:
    progress, found = tx.run.progress, critic.finding(text)
    assert progress.answer
    progress.discards = 0 if found else progress.discards + 1
    if found and found.passed:
        progress.answer.stage = "filter"
    elif found:
        await _send_back(services, tx, found.feedback)
    elif progress.discards >= _CRITIC_TRIES:
        await _give_up(services, tx, "The critic gave no usable verdict.")


async def _send_back(services: Services, tx: RunTx, complaint: str) -> None:
    progress, verify = tx.run.progress, services.served(tx.run).verify
    progress.failed_answers += 1
    tx.emit("answer_refused", step=progress.step, why=complaint)
    if progress.failed_answers > (verify.retries if verify else 2):
        await _give_up(
            services, tx, f"The answer failed verification {progress.failed_answers} times. Last: {complaint}"
        )
        return
    progress.answer = None
    # A complaint may quote the answer, and so whatever the answer quoted.
    said = blocks.fence(complaint, "the check") if tx.run.taint else complaint
    await transcript.append(
        tx, "user", [blocks.notice(f"Your answer failed a check. Put it right, and answer again.\n{said}")]
    )


async def _give_up(services: Services, tx: RunTx, detail: str) -> None:
    tx.run.progress.answer = None
    await ending.finish(services, tx, Ending(reason="verification_failed", detail=detail))
