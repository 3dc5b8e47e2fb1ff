"""One trial: runs and faults, interleaved as the seed says, and then the verdict."""

import asyncio
import random
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import httpx2

from chaos import checks, faults, figures, plans, probes
from chaos.bank import Bank
from chaos.cluster import Cluster, Process, start
from chaos.evidence import Evidence
from chaos.faults import Fault, Striker, own_link
from chaos.network import Network
from chaos.people import People, Story
from chaos.schedule import FAULTS_AT_ONCE, Schedule
from chaos.script import Script
from chaos.target import Target
from stead.testing import FakeModel

_RECOVERY_SECONDS = 90
_FAULT_KINDS = tuple(faults.WEIGHTS)
_RUN_KINDS = tuple(plans.WEIGHTS)


@dataclass(frozen=True)
class Trial:
    seed: int = 1
    runs: int = 100
    faults: int = 20
    workers: int = 4
    seconds: float = 3600
    """The bound. A run that has not ended by then is a violation."""
    steps_per_history: int = 500
    retry_seconds: float = 30
    """The workers' STEAD_RETRY_SECONDS, which is how long a run waits for an agent that was removed."""
    kinds: Sequence[str] = _FAULT_KINDS
    run_kinds: Sequence[str] = _RUN_KINDS
    aim_seconds: float = 3
    """How long a fault that aims at a worker's write waits for one, before it strikes anyway."""
    agents: str = "chaos.fleet"


@dataclass(frozen=True)
class Verdict:
    violations: dict[str, list[str]]
    figures: dict[str, object]

    @property
    def broken(self) -> dict[str, list[str]]:
        return {check: found for check, found in self.violations.items() if found}


@dataclass(frozen=True)
class Draw:
    """All that the seed decides. Where in a run a fault lands is up to the machine."""

    faults: list[Fault]
    ordinary: list[Story]
    of_deploys: dict[int, list[Story]]
    """The runs that belong to each deploy, by release."""

    @property
    def stories(self) -> list[Story]:
        return [*self.ordinary, *(story for stories in self.of_deploys.values() for story in stories)]


def draw(trial: Trial) -> Draw:
    rng = random.Random(trial.seed)
    planned = faults.draw_all(rng, trial.kinds, trial.faults, trial.workers)
    of_deploys = {
        fault.release: [Story(plan) for plan in plans.draw_for_deploy(rng, fault.release)]
        for fault in planned
        if fault.kind == "deploy"
    }
    left = max(trial.runs - sum(map(len, of_deploys.values())), 0)
    return Draw(planned, [Story(plan) for plan in plans.draw_all(rng, trial.run_kinds, left)], of_deploys)


def hold(trial: Trial, home: Path, say: Callable[[str], None] = lambda _: None) -> Verdict:
    began = time.monotonic()
    drawn = draw(trial)
    script = Script([story.plan for story in drawn.stories])
    stalls: list[probes.Stall] = []
    cluster = Cluster(home, STEAD_STEPS_PER_HISTORY=str(trial.steps_per_history))
    with (
        Target(home / "target.jsonl") as target,
        FakeModel(record=False) as model,
        cluster,
        Network(home, _servers(trial, cluster, model, target)) as network,
    ):
        model.script(script)
        start(*(_add_worker(trial, cluster, network, name) for name in _worker_names(trial)))
        striker = Striker(cluster, network, target, script, trial.aim_seconds)
        service = asyncio.run(_play(trial, drawn, striker, stalls, say))
    struck = [fault for fault in drawn.faults if fault.struck]
    evidence = Evidence(drawn.stories, target.visits, script.asked, struck, stalls)
    violations = checks.judge(evidence)
    violations["service_behaves"] = [*service, *model.refused]
    violations["everything_was_reached"] = list(figures.never_reached(evidence))
    return Verdict(violations, figures.count(evidence) | {"seconds": round(time.monotonic() - began)})


def _worker_names(trial: Trial) -> list[str]:
    return [f"worker-{number + 1}" for number in range(trial.workers)]


def _servers(trial: Trial, cluster: Cluster, model: FakeModel, target: Target) -> dict[str, str]:
    servers = {"model": model.url, "target": target.url}
    for worker in _worker_names(trial):
        servers[own_link(worker, "postgres")] = cluster.postgres.url
        servers[own_link(worker, "temporal")] = cluster.temporal.address
    return servers


def _add_worker(trial: Trial, cluster: Cluster, network: Network, name: str) -> Process:
    return cluster.worker(
        trial.agents,
        network.address("model"),
        CHAOS_TARGET=network.address("target"),
        STEAD_DATABASE_URL=network.address(own_link(name, "postgres")),
        TEMPORAL_ADDRESS=network.address(own_link(name, "temporal")),
        STEAD_PUBLIC_URL=cluster.api.url,
        STEAD_JANITOR_SECONDS="2",
        STEAD_RETRY_SECONDS=str(trial.retry_seconds),
    )


async def _play(
    trial: Trial, drawn: Draw, striker: Striker, stalls: list[probes.Stall], say: Callable[[str], None]
) -> list[str]:
    """Play the trial and read the record. Returns what the service did wrong."""
    cluster = striker.cluster
    headers = {"Authorization": f"Bearer {cluster.key}"}
    limits = httpx2.Limits(max_connections=None)
    async with (
        httpx2.AsyncClient(base_url=cluster.api.url, headers=headers, timeout=60, limits=limits) as http,
        asyncio.TaskGroup() as group,
    ):
        people = People(http, striker.target, drawn.faults)
        await people.admit_neighbour()
        bank = Bank(http, drawn.stories, people.bad_answers)
        striker.target.traps.append(bank.hear_of)
        watchers = [group.create_task(probes.watch(each, http, stalls)) for each in (cluster.api, *cluster.workers)]
        with ThreadPoolExecutor(FAULTS_AT_ONCE) as threads, suppress(TimeoutError):

            async def strike(fault: Fault) -> None:
                await asyncio.wrap_future(threads.submit(striker.strike, fault))

            async with asyncio.timeout(trial.seconds):
                schedule = Schedule(people, cluster.workers, strike, say)
                await schedule.play(drawn.ordinary, drawn.faults, drawn.of_deploys)
                await bank.finish()
        for watcher in watchers:
            watcher.cancel()
        await asyncio.sleep(checks.SLACK)  # A worker that has just thawed may still have a late result to record.
        unwell = await _never_ready([cluster.api, *cluster.workers, striker.network.proxy])
        strays = await _read_records(people, drawn.stories)
    return [*people.bad_answers, *(f"{run} exists, and no client was given it" for run in strays), *unwell]


async def _never_ready(processes: list[Process]) -> list[str]:
    """Give the processes time to get over the last faults, and name those that do not."""
    deadline = time.monotonic() + _RECOVERY_SECONDS
    found = []
    for process in processes:
        while process.pid and not await asyncio.to_thread(process.is_ready):
            if time.monotonic() > deadline:
                found.append(f"{process.title} never became ready again")
                break
            await asyncio.sleep(0.5)
        if process.pid is None:
            found.append(f"{process.title} exited by itself")
    return found


async def _read_records(people: People, stories: list[Story]) -> set[str]:
    """Fill in each story's record. Returns the runs that belong to no story."""
    async with asyncio.timeout(300 + len(stories)):
        for story in stories:
            await people.read_record(story)
        known = {
            run["id"] for story in stories if story.run for run in (story.run, *story.children, *story.earlier_runs)
        }
        return set(await people.all_runs()) - known
