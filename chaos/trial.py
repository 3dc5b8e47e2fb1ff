"""One trial: runs and faults, interleaved as the seed says, and then the verdict."""

import asyncio
import random
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import httpx2

from chaos import checks, faults, plans
from chaos.checks import Evidence
from chaos.cluster import Cluster, start
from chaos.people import People, Story
from chaos.target import Target
from stead.testing import FakeModel

_RUNS_AT_ONCE = 50
_FAULTS_AT_ONCE = 3
_KINDS = tuple(faults.WEIGHTS)


@dataclass(frozen=True)
class Trial:
    seed: int = 1
    runs: int = 100
    faults: int = 20
    workers: int = 4
    seconds: float = 3600
    """The bound. A run that has not ended by then is a violation."""
    steps_per_history: int = 500
    kinds: Sequence[str] = _KINDS
    aim_seconds: float = 3
    """How long a fault that aims at a write waits for one, before it strikes anyway."""
    agents: str = "chaos.agents"


@dataclass(frozen=True)
class Verdict:
    violations: dict[str, list[str]]
    figures: dict[str, object]

    @property
    def broken(self) -> dict[str, list[str]]:
        return {check: found for check, found in self.violations.items() if found}


def hold(trial: Trial, home: Path, say: Callable[[str], None] = lambda _: None) -> Verdict:
    """The seed fixes the plans and the faults. Where in a run a fault lands is up to the machine."""
    rng, began = random.Random(trial.seed), time.monotonic()
    stories = [Story(plans.draw(rng, number)) for number in range(trial.runs)]
    planned = [faults.draw(rng, list(trial.kinds), trial.workers) for _ in range(trial.faults)]
    script = plans.Script([story.plan for story in stories])
    cluster = Cluster(home, STEAD_STEPS_PER_HISTORY=str(trial.steps_per_history))
    with Target(home / "target.jsonl") as target, FakeModel(record=False) as model, cluster:
        model.script(script)
        env = {"CHAOS_TARGET": target.url, "STEAD_JANITOR_SECONDS": "2"}
        start(*(cluster.worker(trial.agents, model.url, **env) for _ in range(trial.workers)))
        service = asyncio.run(_play(trial, stories, planned, cluster, target, say))
    evidence = Evidence(stories, target.visits, script.asked, [fault for fault in planned if fault.pid])
    violations = checks.judge(evidence) | {"service_behaves": [*service, *model.refused]}
    return Verdict(violations, _figures(evidence) | {"seconds": round(time.monotonic() - began)})


async def _play(
    trial: Trial,
    stories: list[Story],
    planned: list[faults.Fault],
    cluster: Cluster,
    target: Target,
    say: Callable[[str], None],
) -> list[str]:
    headers = {"Authorization": f"Bearer {cluster.key}"}
    limits = httpx2.Limits(max_connections=None)
    async with httpx2.AsyncClient(base_url=cluster.api.url, headers=headers, timeout=60, limits=limits) as http:
        people = People(http, target, planned)
        with ThreadPoolExecutor(_FAULTS_AT_ONCE) as threads, suppress(TimeoutError):

            async def strike(fault: faults.Fault) -> None:
                await asyncio.wrap_future(threads.submit(faults.strike, fault, cluster, target, trial.aim_seconds))

            async with asyncio.timeout(trial.seconds):
                await _interleave(stories, planned, people, strike, say)
        await asyncio.sleep(checks.SLACK)  # A worker that has just thawed may still have a late result to record.
        async with asyncio.timeout(120 + len(stories)):
            for story in stories:
                await people.read_record(story)
            strays = set(await people.all_runs()) - {story.run["id"] for story in stories if story.run}
    return [
        *people.bad_answers,
        *(f"{run} exists, and no client was given it" for run in strays),
        *(f"{each.title} exited by itself" for each in (cluster.api, *cluster.workers) if each.pid is None),
    ]


async def _interleave(
    stories: list[Story], planned: list[faults.Fault], people: People, strike: Callable, say: Callable[[str], None]
) -> None:
    """Each fault is preceded by its share of the runs, so that no fault strikes an idle system."""
    seats, lanes = asyncio.Semaphore(_RUNS_AT_ONCE), asyncio.Semaphore(_FAULTS_AT_ONCE)
    victims: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def run(story: Story) -> None:
        await people.see_through(story)
        seats.release()

    async def harm(fault: faults.Fault, delay: float) -> None:
        await asyncio.sleep(delay)
        await strike(fault)
        victims[fault.victim].release()
        lanes.release()

    rounds = max(len(planned), 1)
    async with asyncio.TaskGroup() as group:
        for number in range(rounds):
            await lanes.acquire()
            for fault in planned[number : number + 1]:
                await victims[fault.victim].acquire()
            for story in stories[len(stories) * number // rounds : len(stories) * (number + 1) // rounds]:
                await seats.acquire()
                group.create_task(run(story))
            for fault in planned[number : number + 1]:
                say(f"fault {number + 1} of {len(planned)}: {fault.kind}, {fault.victim}")
                group.create_task(harm(fault, 0 if fault.kind.endswith("in_write") else fault.seconds % 1))


def _figures(evidence: Evidence) -> dict[str, object]:
    events = [event for story in evidence.stories for event in story.events]
    return {
        "runs": len(evidence.runs),
        "endings": dict(Counter(run["reason"] or run["status"] for _, run in evidence.runs)),
        "faults": len(evidence.faults),
        "faults by kind": dict(Counter(fault.kind for fault in evidence.faults)),
        "writes committed": len(evidence.commits),
        "repeats stopped by a key": len(evidence.visits) - len(evidence.commits),
        "ledger": dict(Counter(effect["outcome"] for _, run in evidence.runs for effect in run["effects"])),
        "ever unknown": sum(event["type"] == "effect" and event["outcome"] == "unknown" for event in events),
        "settled by a late result": sum(event.get("via") == "late_result" for event in events),
        "model replies": sum(event["type"] == "model_reply" for event in events),
        "model requests": len(evidence.asked),
        "stale requests from thawed workers": sum(in_hand for _, in_hand in checks.late_requests(evidence)),
    }
