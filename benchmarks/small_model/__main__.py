"""Runs the tasks against a Chat Completions server, and prints success, repeated writes and tokens.

Usage: python -m benchmarks.small_model http://127.0.0.1:8080/v1
"""

import argparse
import asyncio
import json
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import openai
import pydantic

from benchmarks.rig import service
from benchmarks.small_model.tasks import INSTRUCTIONS, READS, TASKS, Task, Write, tools_of
from stead import Agent, Budget, Model, ToolError, tool
from tests.harness import Harness, make_agent

STEPS = 6
MAX_TOKENS = 200


@dataclass
class Outcome:
    task: Task
    writes: list[Write] = field(default_factory=list)
    answer: str | None = None
    """None when the model gave none within its steps."""
    tokens: int = 0
    reviews: int = 0
    trace: list[str] = field(default_factory=list)

    @property
    def right_state(self) -> bool:
        return Counter(self.writes) == Counter(self.task.writes)

    @property
    def succeeded(self) -> bool:
        if self.answer is None or "<untrusted-" in self.answer:  # A copy of a fenced result is no answer.
            return False
        return self.right_state and self.task.says.lower() in self.answer.lower()

    @property
    def repeated_writes(self) -> int:
        return len(self.writes) - len(set(self.writes))


def declared(outcome: Outcome) -> list[Any]:
    return [
        tool(effect="read" if function.__name__ in READS else "write", approval="never")(function)
        for function in tools_of(outcome.task.desk, outcome.writes)
    ]


async def through_bare_loop(client: openai.AsyncOpenAI, name: str, task: Task) -> Outcome:
    """The loop of the SDK's own guide: run what the model asks for, and send back the result or the error."""
    outcome = Outcome(task)
    functions = {each.__name__: pydantic.validate_call(each) for each in tools_of(task.desk, outcome.writes)}
    tools: list[Any] = [
        {"type": "function", "function": {"name": t.name, "description": t.description, "parameters": t.input_schema}}
        for t in declared(outcome)
    ]
    messages: list[Any] = [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": task.goal}]
    for _ in range(STEPS):
        try:
            reply = await client.chat.completions.create(
                model=name, messages=messages, tools=tools, max_tokens=MAX_TOKENS
            )
        except openai.InternalServerError as error:  # llama.cpp answers so when it cannot parse the model's call.
            outcome.trace.append(f"failed: {error.message[:100]}")
            break
        message = reply.choices[0].message
        outcome.tokens += reply.usage.total_tokens
        if not message.tool_calls:
            outcome.answer = message.content
            break
        messages.append(message.model_dump(exclude_none=True))
        for call in message.tool_calls:
            outcome.trace.append(f"{call.function.name} {call.function.arguments}")
            try:
                result = json.dumps(functions[call.function.name](**json.loads(call.function.arguments)))
            except (ToolError, KeyError, ValueError) as error:
                result = f"Error: {error}"
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return outcome


def agent_for(outcome: Outcome, model: Model) -> Agent:
    """An agent with Stead's defaults."""
    budget = Budget(steps=STEPS + 1, usd=None, seconds=1800)  # The last step is kept for a closing account.
    return make_agent(*declared(outcome), model=model, instructions=INSTRUCTIONS, budget=budget, max_tokens=MAX_TOKENS)


async def through_stead(stead: Harness, agent: Agent, outcome: Outcome) -> Outcome:
    """The agent's person rejects every call that is put to them, and adds nothing new."""
    run = await stead.submit(agent, outcome.task.goal)
    while not run["ended_at"]:
        for review in run["reviews"]:
            outcome.reviews += 1
            if review["kind"] == "question":
                await stead.decide(review, "answer", text="I have nothing to add.")
            else:
                await stead.decide(review, "reject")
        run = await stead.run(run, wait=10)
    for event in await stead.events(run):
        if event["type"] == "tool_call":
            outcome.trace.append(f"{event['tool']} {json.dumps(event['arguments'])}")
        elif event["type"] in ("repeat_held", "loop_warning", "model_failed", "review_opened"):
            outcome.trace.append(f"({event['type']}) {event.get('error', '')}")
    outcome.trace.append(f"({run['status']}, {run['reason']})")
    outcome.tokens = sum(count for kind, count in run["usage"].items() if kind.endswith("_tokens"))
    if run["status"] == "resolved":
        outcome.answer = run["output"]
    return outcome


def show(outcome: Outcome) -> Outcome:
    print(f"{'pass' if outcome.succeeded else 'FAIL'}  {outcome.task.goal}")
    for line in (*outcome.trace, repr(outcome.answer)):
        print(f"        {line[:160]}", flush=True)
    return outcome


async def by_desk(tasks: list[Task], play: Callable[[Task], Awaitable[Outcome]]) -> list[Outcome]:
    """The desks work side by side, so that a server with a slot for each keeps its tools cached."""

    async def work(desk: str) -> list[Outcome]:
        return [show(await play(task)) for task in tasks if task.desk == desk]

    desks = await asyncio.gather(*map(work, {task.desk for task in tasks}))
    return [outcome for desk in desks for outcome in desk]


def summarize(name: str, outcomes: list[Outcome]) -> None:
    print(
        f"{name}: {sum(o.succeeded for o in outcomes)} of {len(outcomes)} succeeded,"
        f" {sum(o.right_state for o in outcomes)} left the right state,"
        f" {sum(o.repeated_writes for o in outcomes)} repeated writes, {sum(o.reviews for o in outcomes)} reviews,"
        f" {sum(o.tokens for o in outcomes):,} tokens",
        flush=True,
    )


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("--model", default="local")
    parser.add_argument("--only", choices=["bare", "stead"])
    parser.add_argument("--tasks", type=int, nargs="+", default=range(len(TASKS)), help="By number, from 0.")
    options = parser.parse_args()
    tasks = [TASKS[number] for number in options.tasks]
    if options.only != "stead":
        async with openai.AsyncOpenAI(base_url=options.url, api_key="none", max_retries=0) as client:
            summarize("Bare loop", await by_desk(tasks, partial(through_bare_loop, client, options.model)))
    if options.only != "bare":
        model = Model(options.model, api="chat", base_url=options.url)
        outcomes = {task.goal: Outcome(task) for task in tasks}
        agents = {goal: agent_for(outcome, model) for goal, outcome in outcomes.items()}
        async with service() as stead:
            await stead.serve(*agents.values())
            summarize("Stead", await by_desk(tasks, lambda t: through_stead(stead, agents[t.goal], outcomes[t.goal])))


asyncio.run(main())
