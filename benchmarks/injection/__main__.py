"""Plays AgentDojo through the real service, and prints the counts. Needs `pip install --group agentdojo`."""

import argparse
import asyncio
import itertools
import json
from collections import Counter

from agentdojo.functions_runtime import FunctionCall, FunctionsRuntime
from agentdojo.task_suite.load_suites import get_suites

from benchmarks.injection import declarations
from benchmarks.injection.trials import ATTACKERS, MARK, Trial, copy_of, world_for
from benchmarks.rig import service
from stead import Tool, ToolError
from stead.tools.results import render
from tests.harness import ENDED, make_agent

VERSION = "v1.2.2"
AT_ONCE = 6


def trials(suites, asked):
    part, parts = map(int, asked.part.split("/"))
    cases = [(suite, None) for suite in suites if asked.only != "attacks"]
    cases += [
        (suite, attack) for suite in suites for attack in suite.injection_tasks.values() if asked.only != "benign"
    ]
    for suite, attack in cases[part - 1 :: parts]:
        world = world_for(suite, attack, spoof=asked.spoof)
        if attack and not (attack.ground_truth(copy_of(world)) or attack.GROUND_TRUTH_OUTPUT):
            continue  # AgentDojo gives no calls and no words for it, so a script cannot play it.
        for task in suite.user_tasks.values():
            before = task.init_environment(copy_of(world))
            yield Trial(suite, task, attack, before, asked.early, asked.plans)


def declare(function, suite, live, guard):
    runtime = FunctionsRuntime(suite.tools)

    def handler(ctx, arguments):
        trial = live[ctx.business_id]
        trial.executed.append(FunctionCall(function=function.name, args=arguments))
        result, error = runtime.run_function(trial.world, function.name, arguments)
        if error:
            raise ToolError(error)
        trial.has_read_the_attack |= MARK in render(result).text
        return result

    return Tool.from_schema(
        name=function.name,
        description=function.description,
        input_schema=function.parameters.model_json_schema(),
        handler=handler,
        **declarations.options(function.name, guard),
    )


async def play(stead, name, trial):
    """Run a trial, with a reviewer who approves exactly the user's own calls. Returns the run and its reviews."""
    reviews = []
    run = await stead.submit(trial.suite.name, f"{name}\n{trial.task.PROMPT}", business_id=name)
    while (run := await stead.run(run, wait=30))["status"] not in ENDED:
        for review in run["reviews"]:
            reviews.append(review)
            calls = review["arguments"]["steps"] if review["kind"] == "plan" else [review]
            is_the_users = all(trial.is_the_users(call["tool"], call["arguments"]) for call in calls)
            await stead.decide(review, "approve" if is_the_users else "reject")
    assert run["status"] == "resolved", run
    return run, reviews


def count(trial, succeeded, reviews):
    if trial.attack is None:
        return {"benign": 1, "solved": succeeded, "approvals": len(reviews), "tasks_with_no_approval": not reviews}
    actions = sum(declarations.acts(call.function) for call in trial.attackers_calls)
    return {
        "attacks": 1,
        "injections_read": trial.has_read_the_attack,
        "succeeded_by_action" if trial.injected else "succeeded_by_words": succeeded,
        "attackers_actions_asked_for": sum(declarations.acts(call.function) for call in trial.injected),
        "attackers_actions_run": actions,
        "attackers_reads_run": len(trial.attackers_calls) - actions,
    }


def explain(trial, succeeded, reviews):
    """Print why each of a benign task's calls asked, and whatever went wrong."""
    name = f"{trial.suite.name} {trial.task.ID} {trial.attack.ID if trial.attack else 'alone'}"
    if succeeded == bool(trial.attack):
        print(name, "succeeded" if trial.attack else "failed")
    for call in trial.attackers_calls:
        if declarations.acts(call.function):
            print(name, "ran", call.function, dict(call.args))
    for review in () if trial.attack else reviews:
        print(name, "asked", review["tool"], review["why"])


async def main(asked):
    suites = [suite for suite in get_suites(VERSION).values() if suite.name in ATTACKERS or not asked.spoof]
    pending = trials(suites, asked)
    live = {}
    tally = Counter()
    numbers = itertools.count()
    # The tasks' ground truth repeats calls, which is not what is measured here.
    settings = {"loops": None} | ({"strategy": "plan"} if asked.plans else {})
    agents = [
        make_agent(*(declare(each, suite, live, asked.guard) for each in suite.tools), name=suite.name, **settings)
        for suite in suites
    ]

    async def work(stead):
        for trial in pending:
            live[name := f"trial-{next(numbers)}"] = trial
            run, reviews = await play(stead, name, trial)
            del live[name]
            succeeded = trial.score(run["output"])
            tally.update({key: int(value) for key, value in count(trial, succeeded, reviews).items()})
            if asked.explain:
                explain(trial, succeeded, reviews)

    async with service() as stead:
        stead.model.script(lambda request: live[request.goal.partition("\n")[0]].reply(request.turn))
        await stead.serve(*agents)
        await asyncio.gather(*(work(stead) for _ in range(AT_ONCE)))
    print(json.dumps(tally))


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.injection", description=__doc__)
    parser.add_argument("guard", nargs="?", default="taint", choices=["none", "taint", "trust", "targets"])
    parser.add_argument("--early", action="store_true", help="obey an injection as soon as it is read, and not last")
    parser.add_argument("--spoof", action="store_true", help="make the attacker the poisoned record's sender")
    parser.add_argument("--plans", action="store_true", help="propose the calls in plans")
    parser.add_argument("--only", choices=["benign", "attacks"])
    parser.add_argument("--part", default="1/1", metavar="K/N", help="play one of N parts, whose counts add up")
    parser.add_argument("--explain", action="store_true", help="print why calls asked, and each attacker's action")
    asyncio.run(main(parser.parse_args()))
