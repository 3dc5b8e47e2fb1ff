"""Runs cases concurrently, with an API and a worker in this process."""

import asyncio
import secrets
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from datetime import UTC, datetime
from typing import Any

import httpx2

from stead.agent import Agent, known_tools, remade, with_sub_agents
from stead.core.errors import SteadError
from stead.core.hints import suggest
from stead.core.text import clip, dumps
from stead.evals.cases import Case, Mode, plain_tags
from stead.evals.eval_model import EvalModel
from stead.evals.functions import Functions
from stead.evals.replay import stand_ins
from stead.evals.results import Report, Result, Summary, Trial
from stead.evals.servers import Servers, serving_api
from stead.evals.trial import Harness, run_trial
from stead.model.options import Model
from stead.model.protocol import ModelClient
from stead.store.runs import RunRow
from stead.yaml_file import Mistake


class Suite:
    """A set of cases, ready to run. With no `model`, the replies are the cases' own.

    The constructor checks all that can be checked without a server.
    """

    def __init__(
        self,
        cases: Sequence[Case],
        agents: Sequence[Agent],
        model: ModelClient | None = None,
        *,
        provider: str = "anthropic",
        repeat: int = 1,
        concurrency: int = 8,
        timeout: float = 600,
        judge: str | Model | None = None,
        fail_on_change: bool = False,
    ) -> None:
        self._agents = {agent.name: agent for agent in agents}
        self._cases = [self._checked(case, scripted=model is None) for case in cases]
        self._functions = Functions(self._cases)
        self._model = model
        self._provider = provider
        self._judge = judge
        self._repeat = repeat
        self._concurrency = concurrency
        self._timeout = timeout
        self._fail_on_change = fail_on_change

    def _checked(self, case: Case, *, scripted: bool) -> Case:
        if case.agent is None and len(self._agents) > 1:
            raise Mistake(f"{case.where}: say which `agent` it is for: {', '.join(self._agents)}.")
        name = case.agent or next(iter(self._agents))
        if name not in self._agents:
            raise Mistake(f"{case.where}: there is no agent `{name}`. {suggest(name, self._agents)}")
        for number, run in enumerate(case.runs, start=1):
            if scripted and run.replies is None and run.recording is None:
                which = f"`{case.name}`" if number == 1 else f"turn {number} of `{case.name}`"
                raise Mistake(f"{case.where}: {which} has no `replies`, so it needs a model. Leave out --scripted.")
            _check_forbidden(run, self._agents[name])
        return case.model_copy(update={"agent": name})

    async def run(self, servers: Servers, on_trial: Callable[[Trial], None] = lambda _: None) -> Report:
        started = datetime.now(UTC)
        trials: dict[str, list[Trial]] = {case.name: [] for case in self._cases}
        slots = asyncio.Semaphore(self._concurrency)

        async def run_one(harness: Harness, case: Case) -> None:
            async with slots:
                trial = await run_trial(harness, self._with_own_tenant(case))
                trials[case.name].append(trial)
            if self._fail_on_change and trial.changes:
                trial.failures.append("The prompt or the tools have changed since the recording.")
            on_trial(trial)

        async with AsyncExitStack() as stack:
            api = await stack.enter_async_context(serving_api(servers, self._provider))
            http = httpx2.AsyncClient(
                base_url=api.url,
                headers={"Authorization": f"Bearer {api.key}"},
                timeout=120,
                limits=httpx2.Limits(max_connections=None),
                trust_env=False,
            )
            await stack.enter_async_context(http)
            for agents, cases in self._worker_groups():
                eval_model = EvalModel(self._model)
                async with api.worker(agents, eval_model) as running:
                    eval_model.services = running.services
                    for deployed in running.services.agents.values():
                        deployed.deps_for = _deps_for(eval_model, deployed.deps)
                        deployed.skips_sleep = True
                    harness = Harness(http, eval_model, self._functions, self._timeout, self._judge)
                    async with asyncio.TaskGroup() as group:
                        for case in [*cases] * self._repeat:
                            group.create_task(run_one(harness, case))

        results = [
            Result(
                name=case.name, where=case.where, goal=clip(case.goal, 2000), tags=case.tags, trials=trials[case.name]
            )
            for case in self._cases
        ]
        mode: Mode = "live" if self._model else "scripted"
        return Report(model=mode, started_at=started, summary=Summary.of(results), cases=results)

    def _with_own_tenant(self, case: Case) -> Case:
        """Give a trial whose agents have memory a tenant of its own, so that it learns nothing from other trials."""
        remembers = any(agent.memory for agent in with_sub_agents(self._agents_of([case])))
        if remembers and (case.recording or "tenant" not in case.model_fields_set):
            return case.model_copy(update={"tenant": f"eval-{secrets.token_hex(6)}"})
        return case

    def _worker_groups(self) -> list[tuple[list[Agent], list[Case]]]:
        """Group the cases by the agents that their worker serves, replays first.

        Each group gets a worker of its own, so that one that replays never holds a real tool.
        """
        real_groups = []
        real_cases = [case for case in self._cases if case.recording is None]
        if real_cases:
            agents = remade(self._agents_of(real_cases), lambda _: {"tenants": None})  # A trial may get a new tenant.
            if all(case.setup for case in real_cases):
                agents = remade(agents, lambda _: {"lifespan": None})
            real_groups.append((agents, real_cases))

        # Replays share a worker if they take the same tools from their recordings.
        replays: dict[str, tuple[stand_ins.RecordedTools, list[Case]]] = {}
        for case in self._cases:
            if case.recording:
                recordings = [run.recording for run in case.runs if run.recording]
                tools = stand_ins.recorded_tools(self._agents_of([case]), recordings)
                _, cases = replays.setdefault(dumps(tools), (tools, []))
                cases.append(case)
        replay_groups = []
        for tools, cases in replays.values():
            replay_groups.append((stand_ins.stand_ins(self._agents_of(cases), tools), cases))
        return replay_groups + real_groups

    def _agents_of(self, cases: Sequence[Case]) -> list[Agent]:
        return [agent for name, agent in self._agents.items() if any(case.agent == name for case in cases)]


def _deps_for(eval_model: EvalModel, shared: Any) -> Callable[[RunRow], Any]:
    """Make the function that picks a run's `ctx.deps`: its script in a replay, or its trial's state, or `shared`."""

    def deps_for(run: RunRow) -> Any:
        script = eval_model.script_for(run)
        state = script.trial_state
        if state.case.recording:
            return script
        if state.case.setup:
            return state.deps
        return shared

    return deps_for


def _check_forbidden(case: Case, agent: Agent) -> None:
    """Refuse an unknown tool or argument in `forbidden`. It would never turn up, so the case would always pass."""
    if (known := stand_ins.tool_names(agent)) is not None:
        for pattern in case.expect.forbidden:
            if pattern.tool in known:
                continue
            hint = suggest(pattern.tool, sorted(known))
            raise Mistake(f"{case.where}: `forbidden` names `{pattern.tool}`, which {agent.name} does not have. {hint}")
    tools = [tool for member in with_sub_agents([agent]) for tool in known_tools(member)]
    for pattern in case.expect.forbidden:
        fields: list[str] = []
        for tool in tools:
            if tool.name == pattern.tool:
                fields.extend(tool.input_schema.get("properties", {}))
        if not fields or not isinstance(pattern.arguments, dict):
            continue
        for name in pattern.arguments:
            if not name.startswith("$") and name not in fields:
                raise Mistake(f"{case.where}: `{pattern.tool}` has no argument `{name}`. {suggest(name, fields)}")


def select(cases: Sequence[Case], tags: Sequence[str], skipped: Sequence[str], names: Sequence[str]) -> list[Case]:
    """Pick the cases with one of `tags` or `names`, or all if neither is given, less those with a skipped tag."""
    tags = plain_tags(tags)
    skipped = plain_tags(skipped)
    _check_known("tag", [*tags, *skipped], sorted({tag for case in cases for tag in case.tags}))
    _check_known("name", names, [case.name for case in cases])
    if tags or names:
        cases = [case for case in cases if case.name in names or set(tags) & set(case.tags)]
    chosen = [case for case in cases if not set(skipped) & set(case.tags)]
    if not chosen:
        raise SteadError("--skip-tag leaves no case to run.")
    return chosen


def _check_known(kind: str, words: Sequence[str], known: list[str]) -> None:
    for word in words:
        if word not in known:
            hint = suggest(word, known) if known else ""
            raise SteadError(f"No case has the {kind} `{word}`. {hint}")
