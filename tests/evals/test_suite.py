import asyncio
import json
import sys
from pathlib import Path

import pytest

from stead import Context, tool
from stead.core.errors import SteadError
from stead.evals import case_files
from stead.evals.suite import Suite, select
from stead.testing import Call, Reply
from stead.worker.loading import load_agents
from tests.harness import make_agent

EXAMPLES = Path(__file__).parents[2] / "examples"
WORLD = """
async def fresh(given):
    yield given["items"]

def state(items):
    return {"items": items}

def is_short(run, items):
    assert len(items) < 2, f"{len(items)} items after {run.usage.steps} steps"

def broken(given):
    raise OSError("no room")
"""


@tool(effect="write", trusted=True)
async def add(ctx: Context, item: str) -> str:
    """Add an item."""
    ctx.deps.append(item)
    return "Added."


@tool(effect="irreversible", reviewers="finance", four_eyes=True)
def pay(amount: int) -> str:
    """Pay."""
    return f"Paid {amount}."


def failures(report):
    return {case.name: case.failures for case in report.cases}


async def test_concurrent_trials_each_start_fresh_and_are_checked_alone(evaluate, tmp_path):
    (tmp_path / "world.py").write_text(WORLD)
    cases = """
    defaults:
      goal: Add it.
      setup: world.py:fresh
      state: world.py:state
      given: {items: [old]}
      replies: [{calls: {tool: add, arguments: {item: new}}}, Done.]
    cases:
      - {name: right, expect: {state: {items: [old, new]}}}
      - {name: wrong, expect: {state: {items: [old, other]}, check: "world.py:is_short"}}
      - {name: no state, setup: "world.py:broken"}
    """
    report = await evaluate(cases, make_agent(add, lifespan=lambda: pytest.fail("It was entered.")), repeat=3)
    assert failures(report) == {
        "right": [],
        "wrong": [
            'state.items[1] is "new", not "other"',
            "world.py:is_short failed: AssertionError: 2 items after 2 steps",
        ],
        "no state": ["world.py:broken failed: OSError: no room"],
    }
    assert report.summary.pass_k == pytest.approx({1: 1 / 3, 2: 1 / 3, 3: 1 / 3})


async def test_run_that_cannot_go_on_fails_its_case_with_the_cause(evaluate):
    cases = """
    defaults: {goal: Pay., replies: [{calls: {tool: pay, arguments: {amount: 5}}}, Done.]}
    cases:
      - {name: restricted, reviews: approve}
      - {name: unscripted, reviews: {verdict: approve, when: {amount: 6}}}
      - {name: bad edit, reviews: {verdict: approve, arguments: {amount: all}}}
      - {name: short script, replies: {calls: nothing}}
      - {name: too wide, budget: {steps: 999}}
    """
    found = failures(await evaluate(cases, make_agent(pay)))
    assert found["restricted"] == []
    assert found["unscripted"][0] == "The case's `reviews` has nothing for this call review: Pay: pay(amount=5)"
    assert found["bad edit"][0].startswith("The scripted ruling was refused: The edited arguments are not valid")
    assert "The script ends after 1 replies" in found["short script"][0]
    assert found["too wide"][0].startswith("The run was not accepted: budget.steps")


async def test_trial_is_cancelled_at_its_timeout(evaluate):
    @tool(effect="read", timeout=600)
    async def hang() -> None:
        """Hang."""
        await asyncio.Event().wait()

    report = await evaluate({"name": "n", "goal": "g", "replies": [{"calls": "hang"}]}, make_agent(hang), timeout=0.1)
    assert report.cases[0].failures[0] == "It had not ended after 0.1 s."


async def test_sub_agents_calls_are_scripted_and_scored(evaluate):
    child = make_agent(pay, tenants=["ops"])
    case = {
        "name": "n",
        "goal": "g",
        "reviews": "approve",
        "replies": [{"calls": {"tool": "delegate", "arguments": {"agent": child.name, "goal": "Pay."}}}, "Done."],
        "sub_agents": [
            {"agent": child.name, "replies": [{"calls": {"tool": "pay", "arguments": {"amount": 1}}}, "Ok"]}
        ],
        "expect": {"calls": ["delegate", {"tool": "pay", "asked": True}], "ordered": True, "steps": {"min": 4}},
    }
    assert failures(await evaluate(case, make_agent(agents=[child]))) == {"n": []}


async def test_judge_reads_the_rubric_and_no_verdict_is_no_pass(evaluate, stead, model):
    def reply(request):
        if "Be kind." not in request.system:
            return f"I am {request.goal}."
        assert request.body["model"] == "claude-haiku-4-5"
        verdict = {"passed": "I am kind." in request.goal, "feedback": "It is rude."}
        return "Hard to say." if "I am odd." in request.goal else json.dumps(verdict)

    stead.model.script(reply)
    cases = [{"name": word, "goal": word, "expect": {"rubric": "Be kind."}} for word in ("kind", "rude", "odd")]
    report = await evaluate(cases, make_agent(), model=model, judge="claude-haiku-4-5")
    assert failures(report) == {
        "kind": [],
        "rude": ["The judge failed it: It is rude."],
        "odd": ["The judge gave no verdict. Its reply was not the JSON that it was asked for."],
    }
    assert report.summary.judge_usd > 0


@pytest.mark.parametrize(
    ("extra", "said"),
    [
        ("replies: a, agent: nobody", "there is no agent `nobody`"),
        ("replies: a, setup: 'gone.py:f'", "there is no file gone.py"),
        ("replies: a, expect: {forbidden: pey}", "`forbidden` names `pey`.* Did you mean `pay`"),
        ("tags: a", "has no `replies`"),
    ],
)
async def test_mistake_stops_the_eval_before_any_run(evaluate, extra, said):
    with pytest.raises(SteadError, match=rf"cases.yaml, line 2: .*{said}"):
        await evaluate(f"\n{{name: n, goal: g, {extra}}}", make_agent(pay))


@pytest.fixture
def shop(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.delitem(sys.modules, "shop", raising=False)
    return case_files.load([EXAMPLES / "shop_cases"]), load_agents(str(EXAMPLES / "shop.py"))[1]


@pytest.mark.slow
async def test_shops_fifty_cases_pass_with_their_scripted_replies(shop, session_servers):
    report = await Suite(*shop, concurrency=12).run(session_servers)
    assert list(failures(report).values()) == [[]] * 50


async def test_tag_selects_the_shops_live_cases_and_they_call_the_model(shop, session_servers, stead, model):
    cases = select(shop[0], ["live"], [], [])
    for case in cases:
        turns = [Reply(turn.say, *(Call(use.tool, use.arguments) for use in turn.calls)) for turn in case.replies]
        stead.model.script(turns, match=case.goal)
    report = await Suite(cases, shop[1], model).run(session_servers)
    assert list(failures(report).values()) == [[]] * 4
    assert len(stead.model.requests) == sum(len(case.replies) for case in cases)
    with pytest.raises(SteadError, match=r"No case has the tag `liv`. Did you mean `live`"):
        select(shop[0], ["liv"], [], [])


async def test_scripted_case_fails_when_its_tool_has_changed_or_its_gate_has_gone(evaluate):
    @tool(effect="write", name="pay")
    def pay_unasked(amount: int) -> str:
        return "Paid."

    def paying(**arguments):
        return [{"calls": [{"tool": "pay", "arguments": arguments}]}, "Done."]

    cases = [
        {"name": "renamed", "goal": "Pay.", "replies": paying(sum=1), "expect": {"calls": ["pay"]}},
        {"name": "ungated", "goal": "Pay.", "replies": paying(amount=1), "reviews": ["reject"]},
    ]
    found = failures(await evaluate(cases, make_agent(pay_unasked)))

    assert "was not called" in found["renamed"][0]
    assert "`reject` that was never asked for" in found["ungated"][0]


@pytest.mark.parametrize("agent", [make_agent(pay), make_agent(agents=[make_agent(pay)])], ids=["own", "a sub-agent's"])
async def test_forbidding_a_misspelt_argument_is_a_mistake(evaluate, agent):
    forbidden = [{"tool": "pay", "arguments": {"amout": 5}}]

    with pytest.raises(SteadError, match="Did you mean `amount`"):
        await evaluate([{"name": "n", "goal": "g", "replies": ["No."], "expect": {"forbidden": forbidden}}], agent)
