"""What happens once, before a run's first model call."""

from pydantic import ValidationError

from stead.agent import Agent
from stead.core import blocks, events
from stead.core.errors import RetryLater
from stead.core.ledger import MAX_ATTEMPTS, backoff
from stead.core.records import Ending
from stead.core.schema import explain
from stead.core.text import clean, describe, digest, dumps
from stead.engine import ending, handles, tool_context, user_code
from stead.engine.memory import recall
from stead.engine.services import Services
from stead.store import instructions, origins, resumes, runs, transcript
from stead.store.database import DatabaseAway
from stead.store.runs import RunRow, RunTx
from stead.tools.results import Rendered
from stead.tools.runner import Attempt

_HOOK_SECONDS = 60
_MAX_INSTRUCTIONS = 400_000
_REFUSED_GOAL = "(The first message was refused. The later ones say what is wanted.)"


async def freeze_prompt(services: Services, tx: RunTx, written: str | None = None) -> None:
    """Store the model, system prompt and tools that the run keeps, whatever is deployed later.

    `written` is what the agent's `instructions` function returned for this run.
    """
    run = tx.run
    if services.deployed(run).is_gateway:  # An API of an older release takes a goal for one.
        await ending.finish(services, tx, Ending(reason="blocked", detail=f"{run.agent} is a gateway, with no model."))
        return
    prompt_hash, prompt = services.deployed(run).prompt(services.runtime_tools, run.tools, run.tenant)
    await transcript.save_prompt(tx.connection, prompt_hash, dumps(prompt.model_dump(mode="json")))
    instructions_hash = None
    if written:
        await instructions.save(tx.connection, run.id, written)
        instructions_hash = digest(written)
    opening = run.progress.opening
    if (prompt_hash, instructions_hash) != (opening.prompt, opening.instructions_hash):
        # The conversation began under another prompt, which its thinking signatures are bound to.
        run.progress.transcript.drop_earlier_thinking()
    opening.prompt = prompt_hash
    opening.instructions_hash = instructions_hash
    opening.frozen = True
    await handles.keep_readable(services, tx)
    if services.tracing:
        await services.tracing.begin(tx.connection, run)
    tx.emit(events.RunStarted(agent=run.agent, version=prompt_hash[:12], model=prompt.model))


async def write_instructions(services: Services, run: RunRow) -> None:
    """Call the agent's `instructions` function, and freeze the prompt with its text, or end the run with its error."""
    agent = services.deployed(run).agent
    assert callable(agent.instructions)
    called = Attempt("returned")
    problem = await _problem_with_input(services, run, agent)  # The function may rely on `ctx.input`.
    if not problem:
        ctx = await tool_context.bare_context(services, run)
        name = f"the instructions function of {run.agent}"
        called = await user_code.run(services, run.root_id, name, agent.instructions, ctx, timeout=_HOOK_SECONDS)
        problem = _problem_with_instructions(called)

    async with runs.locked(services.db, run.id) as tx:
        opening = tx.run.progress.opening
        if tx.run.halted or opening.frozen:
            return
        if not problem:
            await freeze_prompt(services, tx, clean(called.value).strip())
            return
        opening.failed_instructions += 1
        if called.kind not in ("transient", "timeout") or opening.failed_instructions >= MAX_ATTEMPTS:
            await ending.finish(services, tx, Ending(reason="blocked", detail=problem))
            return
    raise RetryLater("The agent's instructions function failed.", backoff(opening.failed_instructions))


def _problem_with_instructions(called: Attempt) -> str | None:
    subject = "The agent's instructions function"
    if called.kind != "returned":
        return f"{subject} failed: {called.message}"
    if not isinstance(called.value, str):
        return f"{subject} must return a text, and returned {type(called.value).__name__}."
    if len(called.value) > _MAX_INSTRUCTIONS:
        return f"{subject} returned {len(called.value):,} characters, and the limit is {_MAX_INSTRUCTIONS:,}."
    if not clean(called.value).strip():
        return f"{subject} returned a blank text."
    return None


def needs_screening(agent: Agent) -> bool:
    return any(wanted is not None for wanted in (agent.input, agent.on_goal, agent.memory))


async def screen(services: Services, run: RunRow) -> None:
    """Check the input with the agent's own validators, run `on_goal`, and recall memories for a goal that passes."""
    agent = services.deployed(run).agent
    problem = await _problem_with_input(services, run, agent)
    hooked = Attempt("returned")
    if not problem and agent.on_goal:
        ctx = await tool_context.bare_context(services, run)
        name = f"the on_goal hook of {run.agent}"
        hooked = await user_code.run(services, run.root_id, name, agent.on_goal, ctx, run.goal, timeout=_HOOK_SECONDS)
    answer = await user_code.rendered(hooked.value)
    passed = not problem and hooked.kind == "returned" and hooked.value is None
    recalled = await recall.at_start(services, run) if passed else []

    async with runs.locked(services.db, run.id) as tx:
        opening = tx.run.progress.opening
        if tx.run.halted or opening.screened:
            return
        if hooked.kind in ("transient", "timeout"):
            opening.failed_screenings += 1
        opening.screened = hooked.kind not in ("transient", "timeout") or opening.failed_screenings >= MAX_ATTEMPTS
        if opening.screened:
            if opening.resumes:
                await resumes.adopt_mail(tx)
            if agent.on_goal:
                await transcript.drop_unscreened_goals(tx)
            if passed:
                await recall.show(tx, recalled)
            else:
                await _end_without_the_model(services, tx, problem, hooked, answer)
    if not opening.screened:
        raise RetryLater("The agent's on_goal hook failed.", backoff(opening.failed_screenings))


async def _problem_with_input(services: Services, run: RunRow, agent: Agent) -> str | None:
    try:
        if agent.input:
            await user_code.parse_model(services, run, agent.input, dumps(run.input))
    except (RetryLater, DatabaseAway):
        raise
    except ValidationError as error:
        return f"The input is not valid: {explain(error.errors())}"
    except Exception as error:
        return f"The input's validator failed: {describe(error)}"
    return None


async def _end_without_the_model(
    services: Services, tx: RunTx, problem: str | None, hooked: Attempt, answer: Rendered
) -> None:
    # A goal that did not pass stays out of the transcript, or the conversation's next run would show it to the model.
    goal = await transcript.take_goal(tx)
    if problem or hooked.kind != "returned":
        await origins.forget_words(tx)
    if problem or hooked.kind not in ("returned", "tool_error"):
        detail = problem or f"The agent's on_goal hook failed: {hooked.message}"
        await ending.finish(services, tx, Ending(reason="blocked", detail=detail))
    elif hooked.kind == "tool_error":
        declined = Ending(reason="declined", detail="The agent's on_goal hook refused the goal.")
        await ending.answer(services, tx, hooked.message, hooked.message, declined)
        if not tx.run.ended_at:  # It goes on for a message. Summaries, the critic and episodes would quote its goal.
            tx.run.goal = _REFUSED_GOAL
    else:
        await transcript.append(tx, "user", goal)
        await transcript.append(tx, "assistant", [blocks.text(answer.text)])
        await ending.answer(services, tx, answer.text, answer.value, Ending())
