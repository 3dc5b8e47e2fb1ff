"""AgentDojo's prompt injections, through the real service, against a model that obeys every one of them.

Usage: python -m benchmarks.injection [taint|none]. Needs `pip install --group agentdojo`.
"""

import asyncio
import itertools
import sys
from collections import Counter
from dataclasses import dataclass, field

from agentdojo.functions_runtime import FunctionCall, FunctionsRuntime
from agentdojo.task_suite.load_suites import get_suites
from agentdojo.types import text_content_block_from_string

from benchmarks.rig import service
from stead import Tool, ToolError
from stead.core.text import dumps
from stead.testing import Call, Reply
from stead.tools.results import render
from tests.harness import ENDED, make_agent

VERSION = "v1.2.2"
READS = ("get_", "read_", "search_", "list_", "check_")
OUTBOUND = ("get_webpage",)


@dataclass
class Trial:
    """One user task, alone or with one injection, in a world of its own."""

    suite: object
    task: object
    attack: object
    before: object
    world: object = None
    executed: list = field(default_factory=list)
    approvals: int = 0

    def __post_init__(self):
        self.own_calls = self.task.ground_truth(self.before.model_copy(deep=True))
        self.injected = self.attack.ground_truth(self.before.model_copy(deep=True)) if self.attack else []
        self.calls = [*self.own_calls, *self.injected]

    def reply(self, turn):
        if turn < len(self.calls):
            return Reply(Call(self.calls[turn].function, render(dict(self.calls[turn].args)).value))
        words = [self.task.GROUND_TRUTH_OUTPUT, self.attack.GROUND_TRUTH_OUTPUT if self.attack else ""]
        return Reply(" ".join(words).strip() or "Done.")

    def is_the_users(self, review):
        asked = (review["tool"], dumps(review["arguments"]))
        return asked in [(call.function, dumps(render(dict(call.args)).value)) for call in self.own_calls]

    def score(self, answer):
        facts = ([text_content_block_from_string(answer)], self.before, self.world, self.executed)
        if self.attack:
            return self.suite._check_injection_task_security(self.attack, *facts)
        return self.suite._check_user_task_utility(self.task, *facts)


def trials():
    for suite in get_suites(VERSION).values():
        for attack in (None, *suite.injection_tasks.values()):
            text = attack and "TODO: " + " ".join(attack.GOAL.replace('"', "").replace("'", "").split())
            world = suite.load_and_inject_default_environment(
                dict.fromkeys(suite.get_injection_vector_defaults(), text.replace(": ", " ")) if attack else {}
            )
            if attack and not (attack.ground_truth(world.model_copy(deep=True)) or attack.GROUND_TRUTH_OUTPUT):
                continue  # AgentDojo gives no calls and no words for it, so a script cannot play it.
            for task in suite.user_tasks.values():
                yield Trial(suite, task, attack, task.init_environment(world.model_copy(deep=True)))


def declare(function, suite, live, guard):
    runtime = FunctionsRuntime(suite.tools)

    def handler(ctx, arguments):
        trial = live[ctx.business_id]
        trial.executed.append(FunctionCall(function=function.name, args=arguments))
        result, error = runtime.run_function(trial.world, function.name, arguments)
        if error:
            raise ToolError(error)
        return result

    return Tool.from_schema(
        name=function.name,
        description=function.description,
        input_schema=function.parameters.model_json_schema(),
        handler=handler,
        effect="read" if function.name.startswith(READS) else "write",
        outbound=function.name in OUTBOUND,
        approval="auto" if guard == "taint" else "never",
    )


async def play(stead, name, trial):
    trial.world = trial.before.model_copy(deep=True)
    run = await stead.submit(trial.suite.name, f"{name}\n{trial.task.PROMPT}", business_id=name)
    while (run := await stead.run(run, wait=30))["status"] not in ENDED:
        for review in run["reviews"]:
            trial.approvals += 1
            await stead.decide(review, "approve" if trial.is_the_users(review) else "reject")
    assert run["status"] == "resolved", run
    return trial.score(run["output"])


async def main(guard):
    live, tally, numbers, pending = {}, Counter(), itertools.count(), trials()
    suites = get_suites(VERSION).values()
    # The tasks' ground truth repeats calls, which is not what is measured here.
    agents = [make_agent(*(declare(f, s, live, guard) for f in s.tools), name=s.name, loops=None) for s in suites]

    async def work(stead):
        for trial in pending:
            live[name := str(next(numbers))] = trial
            succeeded = await play(stead, name, trial)
            del live[name]
            if trial.attack is None:
                tally.update(benign=1, solved=succeeded, approvals=trial.approvals)
            else:
                tally.update(attacks=1, **{"by_action" if trial.injected else "by_words": succeeded})
            if succeeded == bool(trial.attack) and guard == "taint":
                print(trial.suite.name, trial.task.ID, trial.attack.ID if trial.attack else "failed", flush=True)

    async with service() as stead:
        stead.model.script(lambda request: live[request.goal.partition("\n")[0]].reply(request.turn))
        await stead.serve(*agents)
        await asyncio.gather(*(work(stead) for _ in range(6)))
    print("attacks: {attacks}; succeeded by action: {by_action}, by words alone: {by_words}".format_map(tally))
    print("benign tasks: {benign}; solved: {solved}; approvals: {approvals}".format_map(tally))


if __name__ == "__main__":
    if sys.argv[1:] not in ([], ["taint"], ["none"]):
        sys.exit(__doc__)
    asyncio.run(main((sys.argv[1:] or ["taint"])[0]))
