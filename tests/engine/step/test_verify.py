"""Checks of results and of the final answer."""

import json

import pytest
from pydantic import BaseModel

from stead import Budget, ToolError, Verify, tool
from stead.testing import Call, Reply
from tests.harness import make_agent
from tests.outside import SEND, Outside, ending, error_of, outcomes


class Total(BaseModel):
    amount: int


@pytest.mark.parametrize(
    ("error", "said"), [(ToolError("It is negative."), "It is negative."), (KeyError(), "not be checked")]
)
async def test_result_that_fails_its_check_reaches_the_model_as_an_error(stead, error, said):
    @tool(effect="read", trusted=True)
    def total(amount: int) -> Total:
        return Total(amount=amount)

    @total.check
    def positive(ctx, arguments, result):
        if result.amount < 0:
            raise error

    await stead.play(make_agent(total), [Reply(Call("total", amount=-7), Call("total", amount=7)), "Done."])

    wrong, right = stead.results()
    assert (error_of(wrong), said in wrong.text, right.text) == ("check_failed", True, '{"amount":7}')


async def test_write_that_fails_its_check_is_reported_as_having_happened(stead):
    outside = Outside()
    send = outside.send()

    @send.check
    async def arrived(ctx, arguments, result):
        raise ToolError(f"It bounced, though {result}.")

    run = await stead.play(make_agent(send), [SEND, "Sorry."])

    assert (error_of(stead.results()[0]), outcomes(run), outside.sent) == ("done_but_wrong", ["done"], ["ann"])
    assert "did happen" in stead.results()[0].text
    assert "It bounced, though sent to ann." in stead.results()[0].text


async def test_denial_needs_an_approved_call(stead):
    @tool(effect="irreversible", trusted=True)
    def deny() -> None: ...

    def backed(ctx, answer):
        approved = [review.tool for review in ctx.reviews if review.decision.verdict == "approve"]
        if "denied" in answer and not ("deny" in approved and ctx.effects):
            raise ToolError("Call deny first.")

    run = await stead.start(
        make_agent(deny, verify=backed), ["It is denied.", Reply(Call("deny")), "Now it is denied."]
    )
    await stead.decide(await stead.review(run))
    run = await stead.ended(run)

    assert "Call deny first." in stead.model.requests[1].text
    assert run["output"] == "Now it is denied."
    assert [event["text"] for event in await stead.events(run, "message")][1:] == ["Now it is denied."]


@pytest.mark.parametrize(
    ("check", "tries"), [(lambda c, a: False, 2), (lambda c, a: "No.", 2), (lambda c, a: 1 / 0, 1)]
)
async def test_answer_that_never_passes_is_withheld(stead, check, tries):
    run = await stead.play(make_agent(verify=Verify(check=check, retries=1)), lambda request: "Trust me.")

    assert (ending(run), run["output"], run["usage"]["steps"]) == (("escalated", "verification_failed"), None, tries)


def critic(request):
    return json.dumps({"feedback": "Say please.", "passed": "Please" in request.goal})


async def test_critic_sees_the_record_and_is_charged_to_the_run(stead):
    checked = []
    verify = Verify(check=lambda ctx, answer: checked.append(answer), rubric="Be polite.", model="claude-haiku-5-5")
    agent = make_agent(Outside().send(), verify=verify)
    stead.model.script([SEND, "Read it.", "Please read it."])
    stead.model.script(critic, match="source='the goal'")
    await stead.serve(agent)

    run = await stead.ended(await stead.submit(agent))

    asked = stead.model.requests[2]
    assert (asked.body["model"], "Be polite." in asked.system) == ("claude-haiku-5-5", True)
    assert 'send {"to":"ann"}: done' in asked.goal
    assert "Say please." in stead.model.requests[3].text
    assert (run["output"], run["usage"]["steps"], checked) == ("Please read it.", 5, ["Read it.", "Please read it."])


@pytest.mark.parametrize(
    ("budget", "reason"), [(Budget(steps=1), "budget_exhausted"), (Budget(), "verification_failed")]
)
async def test_answer_is_not_given_without_the_critics_verdict(stead, budget, reason):
    run = await stead.play(make_agent(verify=Verify(rubric="Be right."), budget=budget), lambda request: "Fine by me.")

    assert (run["reason"], run["output"]) == (reason, None)


async def test_budget_that_cannot_pay_for_the_critic_is_asked_for(stead):
    agent = make_agent(verify=Verify(rubric="Be right."), budget=Budget(steps=1), on_budget="ask")
    verdict = '{"feedback": "", "passed": true}'
    run = await stead.start(agent, lambda request: verdict if "Rubric" in request.system else "Right.")
    await stead.decide(await stead.review(run))

    assert (await stead.ended(run))["output"] == "Right."


async def test_hook_filters_the_answer(stead):
    agent = make_agent(output=Total, on_answer=lambda ctx, answer: Total(amount=min(answer.amount, 5)))

    run = await stead.play(agent, ['{"amount": 9}'])

    assert run["output"] == {"amount": 5}
    assert (await stead.get(f"runs/{run['id']}/events", view="messages"))["items"][-1]["text"] == '{"amount":5}'
