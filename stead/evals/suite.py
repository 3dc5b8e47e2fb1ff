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
from stead.evals.trial import Bench, play
from stead.model.protocol import Model
from stead.store.runs import RunRow
from stead.yaml_file import Mistake


class Suite:
    """Making one checks all that can be checked without a server. With no `model`, the replies are the cases' own."""

    def __init__(
        self,
        cases: Sequence[Case],
        agents: Sequence[Agent],
        model: Model | None = None,
        *,
        provider: str = "anthropic",
        repeat: int = 1,
        concurrency: int = 8,
        timeout: float = 600,
        judge: str | None = None,
        fail_on_change: bool = False,
    ) -> None:
        self._agents = {agent.name: agent for agent in agents}
        self._cases = [self._checked(case, scripted=model is None) for case in cases]
        self._functions = Functions(self._cases)
        self._model, self._provider, self._judge = model, provider, judge
        self._repeat, self._concurrency, self._timeout = repeat, concurrency, timeout
        self._fail_on_change = fail_on_change

    def _checked(self, case: Case, *, scripted: bool) -> Case:
        if case.agent is None and len(self._agents) > 1:
            raise Mistake(f"{case.where}: say which `agent` it is for: {', '.join(self._agents)}.")
        name = case.agent or next(iter(self._agents))
        if name not in self._agents:
            raise Mistake(f"{case.where}: there is no agent `{name}`. {suggest(name, self._agents)}")
        if scripted and case.replies is None and case.recording is None:
            raise Mistake(f"{case.where}: `{case.name}` has no `replies`, so it needs a model. Leave out --scripted.")
        _check_forbidden(case, self._agents[name])
        return case.model_copy(update={"agent": name})

    async def run(self, servers: Servers, on_trial: Callable[[Trial], None] = lambda _: None) -> Report:
        started = datetime.now(UTC)
        trials: dict[str, list[Trial]] = {case.name: [] for case in self._cases}
        slots = asyncio.Semaphore(self._concurrency)

        async def one(bench: Bench, case: Case) -> None:
            async with slots:
                trials[case.name].append(trial := await play(bench, self._forgetful(case)))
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
            for agents, cases in self._shifts():
                stage = EvalModel(self._model, self._provider)
                async with api.worker(agents, stage) as running:
                    stage.services = running.services
                    for served in running.services.agents.values():
                        served.deps_for = _deps_for(stage, served.deps)
                    bench = Bench(http, stage, self._functions, self._timeout, self._judge)
                    async with asyncio.TaskGroup() as group:
                        for case in [*cases] * self._repeat:
                            group.create_task(one(bench, case))

        results = [
            Result(
                name=case.name, where=case.where, goal=clip(case.goal, 2000), tags=case.tags, trials=trials[case.name]
            )
            for case in self._cases
        ]
        mode: Mode = "live" if self._model else "scripted"
        return Report(model=mode, started_at=started, summary=Summary.of(results), cases=results)

    def _forgetful(self, case: Case) -> Case:
        """Memory is kept by tenant, so a tenant of its own keeps a trial from learning from the others."""
        remembers = any(agent.memory for agent in with_sub_agents(self._named([case])))
        if remembers and (case.recording or "tenant" not in case.model_fields_set):
            return case.model_copy(update={"tenant": f"eval-{secrets.token_hex(6)}"})
        return case

    def _shifts(self) -> list[tuple[list[Agent], list[Case]]]:
        """Each gets a worker of its own, so that the one that replays never holds a real tool."""
        shifts = []
        if real := [case for case in self._cases if case.recording is None]:
            agents = self._named(real)
            if all(case.setup for case in real):
                agents = remade(agents, lambda _: {"lifespan": None})
            shifts.append((agents, real))
        replays: dict[str, tuple[stand_ins.Borrowed, list[Case]]] = {}
        for case in self._cases:
            if case.recording:
                lent = stand_ins.borrowed(self._named([case]), case.recording)
                replays.setdefault(dumps(lent), (lent, []))[1].append(case)
        return [(stand_ins.stand_ins(self._named(cases), lent), cases) for lent, cases in replays.values()] + shifts

    def _named(self, cases: Sequence[Case]) -> list[Agent]:
        return [agent for name, agent in self._agents.items() if any(case.agent == name for case in cases)]


def _deps_for(stage: EvalModel, shared: Any) -> Callable[[RunRow], Any]:
    def deps_for(run: RunRow) -> Any:
        part = stage.part(run)
        return part if part.scene.case.recording else part.scene.deps if part.scene.case.setup else shared

    return deps_for


def _check_forbidden(case: Case, agent: Agent) -> None:
    """A misspelt tool or argument never turns up, so forbidding it would pass for ever."""
    if (known := stand_ins.tool_names(agent)) is not None:
        for pattern in (pattern for pattern in case.expect.forbidden if pattern.tool not in known):
            hint = suggest(pattern.tool, sorted(known))
            raise Mistake(f"{case.where}: `forbidden` names `{pattern.tool}`, which {agent.name} does not have. {hint}")
    tools = [tool for member in with_sub_agents([agent]) for tool in known_tools(member)]
    for pattern in case.expect.forbidden:
        fields = [
            name for tool in tools if tool.name == pattern.tool for name in tool.input_schema.get("properties", {})
        ]
        for name in pattern.arguments if fields and isinstance(pattern.arguments, dict) else ():
            if not name.startswith("$") and name not in fields:
                raise Mistake(f"{case.where}: `{pattern.tool}` has no argument `{name}`. {suggest(name, fields)}")


def select(cases: Sequence[Case], tags: Sequence[str], skipped: Sequence[str], names: Sequence[str]) -> list[Case]:
    tags, skipped = plain_tags(tags), plain_tags(skipped)
    known = {"tag": sorted({tag for case in cases for tag in case.tags}), "name": [case.name for case in cases]}
    for kind, word in [*(("tag", tag) for tag in [*tags, *skipped]), *(("name", name) for name in names)]:
        if word not in known[kind]:
            raise SteadError(f"No case has the {kind} `{word}`. {suggest(word, known[kind]) if known[kind] else ''}")
    wanted = [case for case in cases if not (tags or names) or case.name in names or set(tags) & set(case.tags)]
    if chosen := [case for case in wanted if not set(skipped) & set(case.tags)]:
        return chosen
    raise SteadError("--skip-tag leaves no case to run.")
