"""What stands between the model's final answer and the user: a check by code, a critic, and the agent's filter.

The answer is recorded first, and the next step takes it through them, so that a crash in a check costs no model call.
An answer that fails goes back to the model. One that passes them all is given to the user. That ends the run, unless
the user has sent another message meanwhile.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

from stead.core import blocks, events
from stead.core.progress import Answer
from stead.core.records import Effect, Ending, Review
from stead.engine import ending, tool_context, user_code
from stead.engine.calls import checks
from stead.engine.deployed_agent import DeployedAgent
from stead.engine.services import Services
from stead.engine.step import request_planning
from stead.engine.step.request_planning import Plan
from stead.model import critic
from stead.store import effects, resumes, reviews, runs, transcript
from stead.store.database import Connection
from stead.store.runs import RunRow, RunTx
from stead.tools.runner import Attempt

HOOK_SECONDS = 600
_CRITIC_TRIES = 3
_RETRIES_WITHOUT_VERIFY = 2


def screens_answers(deployed: DeployedAgent) -> bool:
    """Whether something may yet refuse or change an answer, so that the user must not see it being written."""
    return bool(deployed.verify or deployed.agent.on_answer or deployed.agent.output)


async def submit(services: Services, tx: RunTx, text: str, output: Any) -> None:
    """Keep an answer for its checks, or if the agent has none, give it to the user."""
    deployed = services.deployed(tx.run)
    if deployed.verify or deployed.agent.on_answer:
        tx.run.progress.verification.answer = Answer(text=text, output=output)
    else:
        await ending.answer(services, tx, text, output, Ending())


async def run_check(services: Services, run: RunRow) -> None:
    """Run the agent's `check` on the pending answer."""
    deployed = services.deployed(run)
    ran = await _run_hook(services, run, deployed.verify.check if deployed.verify else None)
    objection = await checks.objection(ran.value)
    async with runs.locked(services.db, run.id) as tx:
        answer = await _answer_after_hook(services, tx, run, ran)
        if answer and objection:
            await _send_back(services, tx, objection)
        elif answer:
            answer.stage = "critic" if deployed.verify and deployed.verify.rubric else "filter"


async def plan_critic_request(services: Services, tx: RunTx) -> Plan:
    run = tx.run
    answer = run.progress.verification.answer
    assert answer
    deployed = services.deployed(run)
    if not (deployed.verify and deployed.verify.rubric):  # A deploy has removed it.
        answer.stage = "filter"
        return None
    prompt = critic.prompt(deployed.critic_model or await services.prompt(tx.connection, run), deployed.verify.rubric)
    made, decided = await _writes_and_decisions(tx.connection, run)
    case = critic.case(run.goal, answer.text, made, decided)
    wanted = critic.reply_tokens(run.progress.verification.unusable_verdicts)
    return await request_planning.plan_aside(services, tx, "critic", prompt, case, wanted)


async def take_verdict(services: Services, tx: RunTx, text: str) -> None:
    """Act on the critic's verdict. If it cannot be parsed, the next step asks again, for three tries in all."""
    verification = tx.run.progress.verification
    assert verification.answer
    finding = critic.finding(text)
    if finding is None:
        verification.unusable_verdicts += 1
        if verification.unusable_verdicts >= _CRITIC_TRIES:
            await _give_up(services, tx, "The critic gave no usable verdict.")
        return
    verification.unusable_verdicts = 0
    if finding.passed:
        verification.answer.stage = "filter"
    else:
        await _send_back(services, tx, finding.feedback)


async def run_filter(services: Services, run: RunRow) -> None:
    """Run the agent's `on_answer` on the pending answer, and give the user what comes out."""
    ran = await _run_hook(services, run, services.deployed(run).agent.on_answer)
    replacement = await user_code.rendered(ran.value)
    async with runs.locked(services.db, run.id) as tx:
        answer = await _answer_after_hook(services, tx, run, ran)
        if answer is None:
            return
        tx.run.progress.verification.answer = None
        if ran.value is None:
            await ending.answer(services, tx, answer.text, answer.output, Ending())
        else:
            await ending.answer(services, tx, replacement.text, replacement.value, Ending())


async def _run_hook(services: Services, run: RunRow, hook: Callable[..., Any] | None) -> Attempt:
    answer = run.progress.verification.answer
    assert answer
    if hook is None:
        return Attempt("returned")
    async with services.db.connection() as connection:
        made, decided = await _writes_and_decisions(connection, run)
    ctx = await tool_context.context(services, run, None)
    ctx = dataclasses.replace(ctx, effects=tuple(made), reviews=tuple(decided))
    output = await tool_context.as_model(services, run, services.deployed(run).agent.output, answer.output)
    name = f"the {answer.stage} of {run.agent}'s answers"
    return await user_code.run(services, run.root_id, name, hook, ctx, output, timeout=HOOK_SECONDS)


async def _answer_after_hook(services: Services, tx: RunTx, before: RunRow, ran: Attempt) -> Answer | None:
    """The pending answer, if its hook returned and the run is still where it was. A hook that raised is dealt with."""
    progress = tx.run.progress
    answer = progress.verification.answer
    has_moved_on = progress.step != before.progress.step or answer != before.progress.verification.answer
    if tx.run.halted or has_moved_on or answer is None:
        return None
    if ran.kind == "returned":
        return answer
    if ran.kind == "tool_error":
        await _send_back(services, tx, ran.message)
    else:
        await _give_up(services, tx, f"The agent's {answer.stage} of the answer failed: {ran.message}")
    return None


async def _send_back(services: Services, tx: RunTx, complaint: str) -> None:
    """Tell the model why its answer failed, or after too many failures, end the run."""
    verification = tx.run.progress.verification
    verify = services.deployed(tx.run).verify
    retries = verify.retries if verify else _RETRIES_WITHOUT_VERIFY
    verification.failed_answers += 1
    tx.emit(events.AnswerRefused(step=tx.run.progress.step, why=complaint))
    if verification.failed_answers > retries:
        detail = f"The answer failed verification {verification.failed_answers} times. Last: {complaint}"
        await _give_up(services, tx, detail)
        return
    verification.answer = None
    if tx.run.taint:  # A complaint may quote the answer, and so whatever the answer quoted.
        complaint = blocks.fence(complaint, "the check")
    notice = blocks.notice(f"Your answer failed a check. Put it right, and answer again.\n{complaint}")
    await transcript.append(tx, "user", [notice])


async def _give_up(services: Services, tx: RunTx, detail: str) -> None:
    tx.run.progress.verification.answer = None
    await ending.finish(services, tx, Ending(reason="verification_failed", detail=detail))


async def _writes_and_decisions(connection: Connection, run: RunRow) -> tuple[list[Effect], list[Review]]:
    """What an answer is judged against: the record of the run, and of those that it resumes."""
    chain = await resumes.chain_of(connection, run.id) if run.progress.opening.resumes else []
    made: list[Effect] = []
    decided: list[Review] = []
    for run_id in (*chain, run.id):
        made += await effects.listed(connection, run_id)
        decided += await reviews.decided(connection, run_id)
    return made, decided
