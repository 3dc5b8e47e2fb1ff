"""What happens once, before a run's first model call."""

from pydantic import ValidationError

from stead.activities import ending, grants, user_code
from stead.activities.memory import recall
from stead.activities.served import Served
from stead.activities.services import Services
from stead.core import blocks
from stead.core.errors import Later
from stead.core.ledger import MAX_ATTEMPTS, backoff
from stead.core.records import Ending
from stead.core.schema import explain
from stead.core.text import describe, dumps
from stead.model.prompt import Prompt
from stead.store import runs, transcript
from stead.store.database import DatabaseAway
from stead.store.runs import RunRow, RunTx
from stead.tools.results import Rendered
from stead.tools.runner import Attempt


async def frozen_prompt(services: Services, tx: RunTx, served: Served) -> Prompt:
    progress = tx.run.progress
    if not progress.frozen:
        prompt_hash, prompt = served.prompt(tx.run.tools)
        await transcript.save_prompt(tx.connection, prompt_hash, dumps(prompt.model_dump(mode="json")))
        if prompt_hash != progress.prompt:
            # The conversation began under another prompt, which its thinking signatures are bound to.
            progress.thinking_from, progress.measured_tokens = progress.next_message, 0
        progress.prompt, progress.frozen = prompt_hash, True
        if services.tracing:
            await services.tracing.begin(tx.connection, tx.run)
        tx.emit("run_started", agent=tx.run.agent, version=prompt_hash[:12], model=prompt.model)
    return await services.prompt(tx.connection, tx.run)


def needs_screening(served: Served) -> bool:
    return any(wanted is not None for wanted in (served.agent.input, served.agent.on_goal, served.agent.memory))


async def screen(services: Services, run: RunRow) -> None:
    """Check the input against the agent's own validators, give `on_goal` its say, and recall for what passes."""
    served = services.served(run)
    problem, hooked = None, Attempt("returned")
    try:
        if served.agent.input:
            await user_code.parse_model(services, run, served.agent.input, dumps(run.input))
    except (Later, DatabaseAway):
        raise
    except ValidationError as error:
        problem = f"The input is not valid: {explain(error.errors())}"
    except Exception as error:
        problem = f"The input's validator failed: {describe(error)}"
    if not problem and served.agent.on_goal:
        ctx = await grants.bare_context(services, run)
        name = f"the on_goal hook of {run.agent}"
        hooked = await user_code.run(services, run.root_id, name, served.agent.on_goal, ctx, run.goal, timeout=60)
    answer = await user_code.rendered(hooked.value)
    passed = not problem and hooked.kind == "returned" and hooked.value is None
    recalled = await recall.at_start(services, run) if passed else []

    async with runs.locked(services.db, run.id) as tx:
        progress = tx.run.progress
        if tx.run.halted or progress.screened:
            return
        progress.failures += 1
        again = hooked.kind in ("transient", "timeout") and progress.failures < MAX_ATTEMPTS
        if not again:
            progress.screened, progress.failures = True, 0
            if served.agent.on_goal:
                await transcript.drop_unscreened_goals(tx)
            await (recall.show(tx, recalled) if passed else _act_on(services, tx, problem, hooked, answer))
    if again:
        raise Later("The agent's on_goal hook failed.", backoff(progress.failures))


async def _act_on(services: Services, tx: RunTx, problem: str | None, hooked: Attempt, result: Rendered) -> None:
    # A goal that did not pass stays out of the transcript, or the conversation's next run would show it to the model.
    goal = await transcript.take_goal(tx)
    if problem or hooked.kind not in ("returned", "tool_error"):
        detail = problem or f"The agent's on_goal hook failed: {hooked.message}"
        await ending.finish(services, tx, Ending(reason="blocked", detail=detail))
    elif hooked.kind == "tool_error":
        declined = Ending(reason="declined", detail="The agent's on_goal hook refused the goal.")
        await ending.answer(services, tx, hooked.message, hooked.message, declined)
    else:
        await transcript.append(tx, "user", goal)
        await transcript.append(tx, "assistant", [blocks.text(result.text)])
        await ending.answer(services, tx, result.text, result.value, Ending())
