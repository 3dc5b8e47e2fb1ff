"""Runs one case once: fresh state, the run with its scripted people, and the checks."""

import asyncio
import contextlib
import inspect
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Any

import httpx2

from stead.agent import Agent
from stead.core.budget import Budget
from stead.core.errors import APIError, SteadError, ToolError
from stead.core.records import LIVE, Review, Run
from stead.core.text import clip, describe, dumps
from stead.engine.deployed_agent import DeployedAgent
from stead.evals import scoring
from stead.evals.cases import Case, RecordedCall, Recording
from stead.evals.eval_model import EvalModel, TrialState
from stead.evals.functions import Functions
from stead.evals.judge import judge
from stead.evals.matching import mismatch
from stead.evals.people import People
from stead.evals.replay import departures
from stead.evals.replay.recording import family, recording_of
from stead.evals.results import Trial
from stead.tools.results import render
from stead.worker import lifespans

Json = dict[str, Any]

_CHECK_SECONDS = 600
_ENDING_SECONDS = 30


@dataclass(frozen=True)
class Bench:
    """What trials share: the API under the operator's key, and the worker behind it."""

    http: httpx2.AsyncClient
    stage: EvalModel
    functions: Functions
    timeout: float
    judge: str | None

    async def ask(self, method: str, path: str, body: Json | None = None, key: str | None = None) -> Json:
        headers = {"Authorization": f"Bearer {key}"} if key else None
        response = await self.http.request(method, f"/v1/{path}", json=body, headers=headers)
        if not response.is_success:
            raise APIError(response.json()["detail"], response.status_code)
        return dict(response.json())


async def play(bench: Bench, case: Case) -> Trial:
    trial, scene = Trial(), TrialState(case)
    try:
        async with _state(bench, case) as scene.deps:
            audit = await _run(bench, scene, trial)
            now = _measure(audit, trial)
            if case.recording:
                _compare(bench, case, case.recording, now, trial)
            scoring.score(case, audit["run"], trial)
            await _check_state(bench, scene, Run.model_validate(audit["run"]), trial)
        await _judge(bench, case, audit, trial)
    except (SteadError, httpx2.HTTPError) as error:
        trial.failures.append(str(error) if isinstance(error, SteadError) else describe(error))
    return trial


@contextlib.asynccontextmanager
async def _state(bench: Bench, case: Case) -> AsyncIterator[Any]:
    """What the trial's tools get as `ctx.deps`. A `setup` is entered as a lifespan is, on the tools' loop."""
    if case.recording or not case.setup:
        yield None
        return
    setup = bench.functions.find(case, case.setup)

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
            else:
                yield await made if inspect.isawaitable(made) else made

    holder = DeployedAgent(
        Agent(name="setup", model="none", instructions="None.", budget=Budget(usd=None), lifespan=fresh)
    )
    async with contextlib.AsyncExitStack() as stack:
        try:
            await stack.enter_async_context(lifespans.entered(bench.stage.services.runner, [holder]))
        except SteadError as error:
            raise SteadError(f"{case.setup} failed: {str(error).partition(': ')[2]}") from error
        yield holder.deps


async def _run(bench: Bench, scene: TrialState, trial: Trial) -> Json:
    case, people, deadline = scene.case, People(scene.case), time.monotonic() + bench.timeout
    key = await bench.ask("POST", "keys", {"tenant": case.tenant, "name": "eval", "roles": ["submit"]})
    bench.stage.scenes[key["id"]] = scene
    try:
        run = await bench.ask("POST", "runs", case.submission, key["key"])
    except APIError as error:
        raise SteadError(f"The run was not accepted: {error}") from error
    path, stuck = f"runs/{run['id']}", None
    while run["status"] in LIVE and not stuck:
        for review in run["reviews"]:
            stuck = stuck or await _decide(bench, case, review, people.ruling(review))
        if time.monotonic() > deadline:
            stuck = f"It had not ended after {bench.timeout:g} s."
        elif run["status"] == "waiting" and not run["reviews"]:
            await asyncio.sleep(0.02)
        run = await bench.ask("GET", f"{path}?wait={0 if stuck else 1}")
    if stuck:
        if case.recording is None or case.recording.ending or time.monotonic() > deadline:
            trial.failures.append(stuck)
        with contextlib.suppress(APIError):  # It has ended by itself.
            await bench.ask("POST", f"{path}/cancel")
        deadline = time.monotonic() + _ENDING_SECONDS
        while (await bench.ask("GET", f"{path}?wait=1"))["status"] in LIVE and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
    elif case.recording is None and not bench.stage.live:
        trial.failures += people.never_asked()
    return await bench.ask("GET", f"{path}/audit")


async def _decide(bench: Bench, case: Case, review: Json, ruling: Json | None) -> str | None:
    """Why the run cannot go on, or None."""
    if ruling is None:
        key = "answers" if review["kind"] == "question" else "reviews"
        return f"The case's `{key}` has nothing for this {review['kind']} review: {clip(review['summary'], 300)}"
    reviewer = {"tenant": case.tenant, "name": "scripted reviewer", "roles": ["review"]}
    key = (await bench.ask("POST", "keys", {**reviewer, "groups": list(filter(None, [review["reviewers"]]))}))["key"]
    try:
        await bench.ask("POST", f"reviews/{review['id']}/decision", ruling, key)
    except APIError as error:
        # A review is withdrawn when an earlier ruling stops the run.
        return None if error.status == 409 else f"The scripted ruling was refused: {error}"
    return None


def _measure(audit: Json, trial: Trial) -> Recording:
    run, now = Run.model_validate(audit["run"]), recording_of(audit)
    trial.status, trial.reason, trial.output = run.status, run.reason, run.output
    trial.steps, trial.usd, trial.calls = run.usage.steps, run.usage.usd, scoring.made(now)
    trial.seconds = round((run.ended_at - run.created_at).total_seconds(), 3) if run.ended_at else 0
    return now


def _compare(bench: Bench, case: Case, was: Recording, now: Recording, trial: Trial) -> None:
    def normal(agent: str, call: RecordedCall) -> Any:
        deployed = bench.stage.services.agents.get(agent)
        with contextlib.suppress(ToolError):
            if deployed and call.tool in deployed.tools:
                return deployed.tools[call.tool].parse(call.arguments)
        return call.arguments

    comparison = departures.Comparison(normal, case.ignore_arguments)
    trial.departure, trial.changes = comparison.departure(was, now), departures.changes(was, now)
    recorded = sum(len(departures.compared(run)) for run in was.family)
    trial.calls_expected = max(recorded, sum(len(departures.compared(run)) for run in now.family if was.ending))
    trial.calls_right = comparison.followed
    if trial.departure:  # Whatever else went wrong in the run followed from this.
        trial.failures = [trial.departure]


async def _check_state(bench: Bench, scene: TrialState, run: Run, trial: Trial) -> None:
    case, services = scene.case, bench.stage.services
    deps = scene.deps if case.setup else services.agents[run.agent].deps

    async def call(name: str, *arguments: Any) -> Any:
        function: Callable[..., Any] = bench.functions.find(case, name)
        attempt = await services.runner.run(function, *arguments, timeout=_CHECK_SECONDS)
        if attempt.kind != "returned":
            raise SteadError(f"{name} failed: {attempt.message}")
        return attempt.value

    if case.expect.state is not None and case.state:
        state = render(await call(case.state, deps)).value
        trial.failures += filter(None, [mismatch(case.expect.state, state, "state")])
    if case.expect.check and (said := await call(case.expect.check, run, deps)) not in (None, True):
        trial.failures.append(f"{case.expect.check} failed" + (f": {said}" if isinstance(said, str) else "."))


async def _judge(bench: Bench, case: Case, audit: Json, trial: Trial) -> None:
    rubric, model, services = case.expect.rubric, bench.stage.live, bench.stage.services
    if rubric and model is None:
        trial.notes.append("Rubrics were not judged, because no model was called.")
    if rubric and model and trial.passed:
        run = Run.model_validate(audit["run"])
        said = run.output if run.output is not None else run.handoff and (run.handoff.account or run.handoff.summary)
        reviews = [Review.model_validate(review) for member in family(audit) for review in member["reviews"]]
        name = bench.judge or services.agents[run.agent].agent.model
        answer = said if isinstance(said, str) else dumps(said)
        complaint, trial.judge_usd = await judge(model, name, rubric, run, answer, reviews)
        trial.failures += filter(None, [complaint])
