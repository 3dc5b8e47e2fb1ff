"""Runs one case once: fresh state, its runs with their scripted people, and the checks."""

import asyncio
import contextlib
import inspect
import time
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass
from typing import Any

import httpx2

from stead.agent import Agent
from stead.core.budget import Budget
from stead.core.errors import APIError, SteadError, ToolError
from stead.core.records import LIVE, Review, Run
from stead.core.text import clip, describe, dumps
from stead.core.tool_names import SLEEP
from stead.engine.deployed_agent import DeployedAgent
from stead.evals import scoring
from stead.evals.cases import Case, RecordedCall, Recording, Turn
from stead.evals.eval_model import EvalModel, TrialState
from stead.evals.functions import Functions
from stead.evals.judge import judge
from stead.evals.matching import mismatch
from stead.evals.people import ScriptedPeople
from stead.evals.replay import departures
from stead.evals.replay.recording import family, recording_of
from stead.evals.results import Trial
from stead.model import choices
from stead.model.options import Model
from stead.tools.results import render
from stead.worker import lifespans

Json = dict[str, Any]

_CHECK_SECONDS = 600
_ENDING_SECONDS = 30


@dataclass(frozen=True)
class Harness:
    """What trials share: the API under the operator's key, and the worker behind it."""

    http: httpx2.AsyncClient
    eval_model: EvalModel
    functions: Functions
    timeout: float
    judge: str | Model | None

    async def request(self, method: str, path: str, body: Json | None = None, key: str | None = None) -> Json:
        headers = {}
        if key:
            headers["Authorization"] = f"Bearer {key}"
        response = await self.http.request(method, f"/v1/{path}", json=body, headers=headers)
        if not response.is_success:
            raise APIError(response.json()["detail"], response.status_code)
        return dict(response.json())


async def run_trial(harness: Harness, case: Case) -> Trial:
    """Play the case's runs one after another, as far as they pass."""
    trial = Trial()
    state = TrialState(case)
    with _noting_errors(trial):
        async with _set_up(harness, case) as state.deps:
            key = await harness.request("POST", "keys", {"tenant": case.tenant, "name": "eval", "roles": ["submit"]})
            harness.eval_model.trial_states[key["id"]] = state
            last_id = None
            for number, (run_case, turn) in enumerate(zip(case.runs, [None, *case.turns], strict=True), start=1):
                state.case = run_case
                played = Trial()
                with _noting_errors(played):
                    started = await _start_run(harness, case, turn, last_id, key["key"])
                    last_id = started["id"]
                    await _play(harness, state, started, played)
                trial.add_turn(played, f"Turn {number}: " if case.turns else "")
                if not trial.passed:
                    break
    return trial


@contextlib.contextmanager
def _noting_errors(trial: Trial) -> Iterator[None]:
    try:
        yield
    except SteadError as error:
        trial.failures.append(str(error))
    except httpx2.HTTPError as error:
        trial.failures.append(describe(error))


async def _start_run(harness: Harness, case: Case, turn: Turn | None, last_id: str | None, key: str) -> Json:
    path = "runs"
    body = case.submission
    if turn:
        route, body = turn.request
        path = f"runs/{last_id}/{route}"
    try:
        return await harness.request("POST", path, body, key)
    except APIError as error:
        raise SteadError(f"The run was not accepted: {error}") from error


async def _play(harness: Harness, state: TrialState, run: Json, trial: Trial) -> None:
    """See one run to its end, and check it."""
    case = state.case
    audit = await _drive_run(harness, case, run, trial)
    actual = _measure(audit, trial)
    if case.recording:
        _compare(harness, case, case.recording, actual, trial)
    scoring.score(case, audit["run"], trial)
    await _check_state(harness, state, Run.model_validate(audit["run"]), trial)
    await _judge(harness, case, audit, trial)


@contextlib.asynccontextmanager
async def _set_up(harness: Harness, case: Case) -> AsyncIterator[Any]:
    """Run the case's `setup`, and yield what the tools get as `ctx.deps`.

    It is entered as a lifespan is, on the tools' loop.
    """
    if case.recording or not case.setup:
        yield None
        return
    setup = harness.functions.find(case, case.setup)

    @contextlib.asynccontextmanager
    async def fresh() -> AsyncIterator[Any]:
        made = setup(case.model_copy(deep=True).given)
        async with contextlib.AsyncExitStack() as stack:
            if inspect.isgenerator(made):
                made = contextlib.contextmanager(lambda made=made: made)()
            elif inspect.isasyncgen(made):
                made = contextlib.asynccontextmanager(lambda made=made: made)()
            if hasattr(made, "__aenter__"):
                yield await stack.enter_async_context(made)
            elif hasattr(made, "__enter__"):
                yield stack.enter_context(made)
            elif inspect.isawaitable(made):
                yield await made
            else:
                yield made

    holder = DeployedAgent(
        Agent(name="setup", model="none", instructions="None.", budget=Budget(usd=None), lifespan=fresh)
    )
    async with contextlib.AsyncExitStack() as stack:
        try:
            await stack.enter_async_context(lifespans.entered(harness.eval_model.services.runner, [holder]))
        except SteadError as error:
            raise SteadError(f"{case.setup} failed: {str(error).partition(': ')[2]}") from error
        yield holder.deps


async def _drive_run(harness: Harness, case: Case, run: Json, trial: Trial) -> Json:
    """Decide the run's reviews until it ends or is stuck, and return its audit."""
    people = ScriptedPeople(case)
    deadline = time.monotonic() + harness.timeout
    path = f"runs/{run['id']}"
    stuck = None
    while run["status"] in LIVE and not stuck:
        for review in run["reviews"]:
            stuck = await _decide(harness, case, review, people.ruling(review))
            if stuck:
                break
        if time.monotonic() > deadline:
            stuck = f"It had not ended after {harness.timeout:g} s."
            stuck += "".join(f" {wait['summary']}." for wait in run["waiting_for"] if wait["kind"] == "callback")
        elif run["status"] == "waiting" and not run["reviews"]:
            await asyncio.sleep(0.02)
        wait_seconds = 0 if stuck else 1
        run = await harness.request("GET", f"{path}?wait={wait_seconds}")
    if stuck:
        if case.recording is None or case.recording.ending or time.monotonic() > deadline:
            trial.failures.append(stuck)
        await _cancel(harness, path)
    elif case.recording is None and not harness.eval_model.live:
        trial.failures += people.never_asked()
    return await harness.request("GET", f"{path}/audit")


async def _cancel(harness: Harness, path: str) -> None:
    """Cancel the run at this API path, and give it some time to end."""
    with contextlib.suppress(APIError):  # It has ended by itself.
        await harness.request("POST", f"{path}/cancel")
    deadline = time.monotonic() + _ENDING_SECONDS
    while True:
        run = await harness.request("GET", f"{path}?wait=1")
        if run["status"] not in LIVE or time.monotonic() >= deadline:
            return
        await asyncio.sleep(0.02)


async def _decide(harness: Harness, case: Case, review: Json, ruling: Json | None) -> str | None:
    """Send the scripted ruling for a review. Return why the run cannot go on, or None."""
    if ruling is None:
        field = "answers" if review["kind"] == "question" else "reviews"
        return f"The case's `{field}` has nothing for this {review['kind']} review: {clip(review['summary'], 300)}"
    groups = [review["reviewers"]] if review["reviewers"] else []
    roles = ["submit"] if review["user"] else ["review"]
    reviewer = {"tenant": case.tenant, "name": "scripted reviewer", "roles": roles, "groups": groups}
    try:
        # One ruling stands for the whole quorum: the others agree with the first.
        for _ in range(review["count"]):
            key = (await harness.request("POST", "keys", reviewer))["key"]
            if (await harness.request("POST", f"reviews/{review['id']}/decision", ruling, key))["decision"]:
                break
            ruling = {"verdict": ruling["verdict"]}
    except APIError as error:
        if error.status != 409:  # A review is withdrawn when an earlier ruling stops the run.
            return f"The scripted ruling was refused: {error}"
    return None


def _measure(audit: Json, trial: Trial) -> Recording:
    """Copy the run's ending, usage and calls into the trial, and return the run as a recording."""
    run = Run.model_validate(audit["run"])
    actual = recording_of(audit)
    trial.status = run.status
    trial.reason = run.reason
    trial.output = run.output
    trial.steps = run.usage.steps
    trial.usd = run.usage.usd
    trial.calls = scoring.made_calls(actual)
    if run.ended_at:
        trial.seconds = round((run.ended_at - run.created_at).total_seconds(), 3)
    return actual


def _compare(harness: Harness, case: Case, recorded_run: Recording, actual: Recording, trial: Trial) -> None:
    """Note in the trial how far the replay followed its recording, and how the agent has changed since."""

    def normalize(agent: str, call: RecordedCall) -> Any:
        deployed = harness.eval_model.services.agents.get(agent)
        if deployed and deployed.agent.sleep and call.tool == SLEEP:
            return {}  # The model chooses the time and the words anew, and neither touches anything.
        with contextlib.suppress(ToolError):
            if deployed and call.tool in deployed.tools:
                return deployed.tools[call.tool].parse(call.arguments)
        return call.arguments

    comparison = departures.Comparison(normalize, case.ignore_arguments)
    trial.departure = comparison.departure(recorded_run, actual)
    trial.changes = departures.changes(recorded_run, actual)
    trial.calls_expected = _count_compared_calls(recorded_run)
    if recorded_run.ending:  # Calls past the end of a recording that was cut short do not count.
        trial.calls_expected = max(trial.calls_expected, _count_compared_calls(actual))
    trial.calls_right = comparison.followed
    if trial.departure:  # Whatever else went wrong in the run followed from this.
        trial.failures = [trial.departure]


def _count_compared_calls(root: Recording) -> int:
    return sum(len(departures.compared(run)) for run in root.family)


async def _check_state(harness: Harness, state: TrialState, run: Run, trial: Trial) -> None:
    """Check `expect.state` and `expect.check`, which call the user's own functions."""
    case = state.case
    services = harness.eval_model.services
    deps = state.deps if case.setup else services.agents[run.agent].deps

    async def call(name: str, *arguments: Any) -> Any:
        function: Callable[..., Any] = harness.functions.find(case, name)
        attempt = await services.runner.run(function, *arguments, timeout=_CHECK_SECONDS)
        if attempt.kind != "returned":
            raise SteadError(f"{name} failed: {attempt.message}")
        return attempt.value

    if case.expect.state is not None and case.state:
        final_state = render(await call(case.state, deps)).value
        if problem := mismatch(case.expect.state, final_state, "state"):
            trial.failures.append(problem)
    if case.expect.check:
        result = await call(case.expect.check, run, deps)
        if isinstance(result, str):
            trial.failures.append(f"{case.expect.check} failed: {result}")
        elif result not in (None, True):
            trial.failures.append(f"{case.expect.check} failed.")


async def _judge(harness: Harness, case: Case, audit: Json, trial: Trial) -> None:
    rubric = case.expect.rubric
    model = harness.eval_model.live
    services = harness.eval_model.services
    if rubric and model is None:
        trial.notes.append("Rubrics were not judged, because no model was called.")
    if rubric and model and trial.passed:
        run = Run.model_validate(audit["run"])
        reviews = [Review.model_validate(review) for member in family(audit) for review in member["reviews"]]
        choice = services.agents[run.agent].models[0]
        if harness.judge:
            choice = choices.choose(harness.judge, services.settings.model_provider)
        complaint, trial.judge_usd = await judge(model, choice, rubric, run, _answer_text(run), reviews)
        if complaint:
            trial.failures.append(complaint)


def _answer_text(run: Run) -> str:
    """What the judge reads as the answer: the run's output, or else its handoff."""
    answer = run.output
    if answer is None and run.handoff:
        answer = run.handoff.account or run.handoff.summary
    if isinstance(answer, str):
        return answer
    return dumps(answer)
