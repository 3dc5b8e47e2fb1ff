"""Plays the retail tasks of tau2-bench through a whole deployment, with approvals on and workers being killed.

With no ANTHROPIC_API_KEY, a fake model asks for each task's ground-truth actions. With one, Claude plays the agent and
the customer, at your expense.
"""

import argparse
import asyncio
import json
import os
import sys
import tempfile
import time
from collections import Counter
from contextlib import AsyncExitStack, closing, suppress
from pathlib import Path

import httpx2
from anthropic import APIError, AsyncAnthropic

from benchmarks.retail import judge
from benchmarks.retail.backend import Backend
from benchmarks.retail.killer import Killer
from benchmarks.retail.people import GOODBYE, GREETING, People, Story
from benchmarks.retail.shop import Json
from chaos.cluster import Cluster, start
from stead.testing import Call, FakeModel, Reply, Request

_WORKERS, _TASKS_AT_ONCE, _TASK_SECONDS = 2, 24, 1200


def main() -> int:
    options = _options()
    try:
        fresh, tools = (json.loads((options.folder / name).read_bytes()) for name in ("db.json", "tools.json"))
        tasks = [json.loads(line) for line in (options.folder / "dev/tasks.jsonl").read_bytes().splitlines()]
    except (OSError, ValueError) as error:
        sys.exit(f"{options.folder} does not hold the data that benchmarks/results/retail.md describes: {error}")
    stories = [Story(task) for task in tasks[: options.tasks]]
    writes = {tool["name"] for tool in tools if tool["kind"] == "write"}
    key = None if options.rehearse else os.environ.get("ANTHROPIC_API_KEY")
    talking = bool(key or options.rehearse)
    print(f"{len(stories)} tasks, played by {options.model if key else 'a fake model, from the ground truth'}")
    began = time.monotonic()
    with (
        tempfile.TemporaryDirectory() as home,
        FakeModel(record=False) as fake,
        Backend(fresh) as backend,
        Cluster(Path(home)) as cluster,
    ):
        fake.script(lambda request: _ground_truth(tasks, request, talking))
        url = (os.environ.get("ANTHROPIC_BASE_URL") or "https://api.anthropic.com") if key else fake.url
        env = {"RETAIL_FOLDER": str(options.folder.resolve()), "RETAIL_SHOP": backend.url}
        env |= {"RETAIL_MODEL": options.model, "ANTHROPIC_API_KEY": key or "fake"}
        start(*(cluster.worker("benchmarks.retail.agent", url, "retail", **env) for _ in range(_WORKERS)))
        customer = AsyncAnthropic(api_key=key or "fake", base_url=url, max_retries=8) if talking else None
        expected = sum(action["name"] in writes for story in stories for action in story.task["actions"])
        with closing(Killer(cluster.workers, options.kills, expected)) as killer:
            backend.trap = killer.trap
            asyncio.run(_play(stories, cluster, backend, customer, options.model))
    wrong = _report(stories, backend, None if key else writes)
    after = sum(killer.struck)
    print(f"workers killed in a write: {len(killer.struck)} ({after} after its commit, the rest before)")
    print(f"seconds: {time.monotonic() - began:.0f}")
    # A real model's mistakes are its score, and no fault of Stead's.
    return int(bool(wrong or fake.refused) and not key)


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.retail", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tasks", type=int, help="play only the first so many")
    parser.add_argument("--kills", type=int, default=16, help="at most this many")
    parser.add_argument("--model", default="claude-sonnet-5-5")
    parser.add_argument("--rehearse", action="store_true", help="hold the conversations, with a fake model as both")
    options = parser.parse_args()
    if options.kills < 0 or (options.tasks is not None and options.tasks < 1):
        parser.error("--tasks must be at least 1, and --kills at least 0")
    return options


def _ground_truth(tasks: list[Json], request: Request, talking: bool) -> Reply | str:
    if request.goal == GREETING:
        return [request.system.splitlines()[-1], "Yes, go ahead.", GOODBYE][request.turn]
    actions = next(task["actions"] for task in tasks if f"Task {task['id']}" == request.goal.splitlines()[0])
    calls = [Reply(Call(action["name"], action["arguments"])) for action in actions]
    # Like any model that is told that its write did not happen, it asks again.
    lost = sum(judge.LOST in str(message["content"]) for message in request.messages if message["role"] == "user")
    return [*(["Shall I go ahead?"] if talking else []), *calls, "That is done."][request.turn - lost]


async def _play(
    stories: list[Story], cluster: Cluster, backend: Backend, customer: AsyncAnthropic | None, model: str
) -> None:
    seats = asyncio.Semaphore(_TASKS_AT_ONCE)
    headers = {"Authorization": f"Bearer {cluster.key}"}
    # The API closes idle connections, and a request that meets the closing would be lost.
    limits = httpx2.Limits(max_keepalive_connections=0)
    async with AsyncExitStack() as stack:
        http = httpx2.AsyncClient(base_url=cluster.api.url, headers=headers, timeout=90, limits=limits)
        people = People(await stack.enter_async_context(http), backend, customer, model)
        if customer:
            await stack.enter_async_context(customer)

        async def play(story: Story) -> None:
            async with seats:
                try:
                    with suppress(TimeoutError):
                        await asyncio.wait_for(people.see_through(story), _TASK_SECONDS)
                except APIError as error:
                    story.failure = f"the customer's model failed: {error}"
            print(f"task {story.task['id']}: {story.failure or 'ended'}", file=sys.stderr)

        await asyncio.gather(*map(play, stories))


def _report(stories: list[Story], backend: Backend, writes: set[str] | None) -> int:
    """Returns how many tasks went wrong. With `writes`, every call is held to the ground truth too."""
    tally: Counter[str] = Counter()
    for story in stories:
        task = story.task
        paths = list(judge.differences(backend.shops[task["id"]].changes(), task["expected_changes"], "db"))
        problems = [story.failure] if story.failure else []
        problems += [f"differs at {path}" for path in paths if not judge.excused(task, path)]
        if writes is not None:
            problems += judge.departures(story, backend.receipts[task["id"]], writes)
        for problem in problems:
            print(f"task {task['id']}: {problem}")
        verdict = "wrong" if problems else "differ only as the bug predicts" if paths else "match"
        tally[f"{'flagged' if task['upstream_variant_bug'] else 'unflagged'} tasks, {verdict}"] += 1
    audits = [audit for story in stories for audit in story.audits]
    answers = [receipt.answer for receipts in backend.receipts.values() for receipt in receipts]
    figures = {
        **dict(sorted(tally.items(), reverse=True)),
        "runs": len(audits),
        "calls": sum(len(audit["calls"]) for audit in audits),
        "reviews": dict(Counter(review["kind"] for audit in audits for review in audit["reviews"])),
        "writes that the shop committed": sum("result" in answer for answer in answers),
        "ledger": dict(Counter(effect["outcome"] for audit in audits for effect in audit["run"]["effects"])),
        "writes asked for again": sum(call["error"] == judge.LOST for audit in audits for call in audit["calls"]),
    }
    for name, figure in figures.items():
        print(f"{name}: {figure}")
    return sum(count for name, count in tally.items() if name.endswith("wrong"))


if __name__ == "__main__":
    sys.exit(main())
