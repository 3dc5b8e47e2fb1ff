"""Asking, escalating and declining, and the hook on the goal."""

import asyncio
import json
import re

from stead import Partial, ToolError, Verify, tool
from stead.testing import Call, Reply
from tests.harness import eventually, make_agent
from tests.scripts import ending, look


async def test_one_email_is_sent_when_a_question_in_the_same_turn_outlives_the_worker(stead):
    outbox = []

    @tool(effect="write", trusted=True)
    async def send_email(to: str) -> None:
        outbox.append(to)

    agent = make_agent(send_email)
    turn = Reply(Call("send_email", to="a@example.com"), Call("ask_user", question="Which order?"))
    run = await stead.start(agent, [turn, "Done."])
    review = await stead.review(run)
    await eventually(lambda: stead.events(run, "tool_result"))
    await stead.stop_workers()
    await stead.serve(agent)
    await stead.decide(review, "answer", text="A-17")

    assert (review["kind"], review["summary"]) == ("question", "Which order?")
    assert (await stead.ended(run))["output"] == "Done."
    assert outbox == ["a@example.com"]
    assert stead.model.requests[-1].text == "[Stead] The user's answer to call 2 (ask_user) follows.\nA-17"
    assert "A-17" not in str(stead.results()[1].content)
    assert stead.results()[1].text == "A-17"


async def test_escalation_hands_over_what_was_tried_changed_and_left(stead):
    @tool(effect="write", trusted=True)
    async def tag(order: str) -> object:
        if order == "C":
            raise ToolError("C is locked.")
        return Partial("one of two", "the second item") if order == "B" else "tagged"

    script = [
        Reply(*(Call("tag", order=order) for order in "ABC")),
        Reply(Call("escalate", summary="May I unlock C?"), Call("tag", order="D")),
    ]
    run = await stead.play(make_agent(tag), script)

    handoff = run["handoff"]
    assert ending(run) == ("escalated", "blocked")
    assert "unsure" in stead.model.requests[0].system
    assert handoff["account"] == "May I unlock C?"
    assert handoff["changed"] == ["tag(order=A)"]
    assert handoff["failed"][0] == "tag(order=C): C is locked."
    assert handoff["unfinished"] == ["tag(order=B) is partial: Not done: the second item"]


async def test_unanswered_question_is_the_missing_decision(stead):
    run = await stead.play(make_agent(review_timeout=0.2), [Reply(Call("ask_user", question="Which order?"))])

    assert run["reason"] == "review_expired"
    assert "Which order?" in run["handoff"]["decision_needed"]


async def test_asking_and_escalating_can_be_switched_off(stead):
    await stead.play(make_agent(ask_user=False, escalate=False), [Reply(Call("escalate", summary="Help.")), "Done."])

    assert stead.model.requests[0].tools == []
    assert "escalate" not in stead.model.requests[0].system
    assert "unknown_tool" in stead.results()[0].text


async def test_goal_outside_the_scope_is_declined(stead):
    agent = make_agent(look, scope="No legal advice. Point to the help desk.")
    run = await stead.play(agent, [Reply(Call("decline", reason="Please ask the help desk."))])

    assert (*ending(run), run["output"]) == ("resolved", "declined", "Please ask the help desk.")
    assert "No legal advice." in stead.model.requests[0].system


async def test_hook_on_the_goal_answers_refuses_or_passes(stead):
    def on_goal(ctx, goal):
        if goal == "A forbidden goal":
            raise ToolError("Not here.")
        if goal == "Crash":
            raise KeyError("oops")
        return "Nine to five." if goal == "Hours?" else None

    agent = make_agent(on_goal=on_goal)
    stead.model.script(lambda request: "From the model.")
    await stead.serve(agent)
    answered, refused, crashed = [
        await stead.ended(await stead.submit(agent, goal)) for goal in ("Hours?", "A forbidden goal", "Crash")
    ]

    assert (*ending(answered), answered["output"]) == ("resolved", None, "Nine to five.")
    assert (*ending(refused), refused["output"]) == ("resolved", "declined", "Not here.")
    assert ending(crashed) == ("escalated", "blocked")
    assert stead.model.requests == []
    later = await stead.ended(await stead.post(f"runs/{refused['id']}/messages", text="Something else"))
    assert later["output"] == "From the model."
    assert b"forbidden" not in stead.model.requests[0].raw


async def test_run_that_goes_on_for_a_message_forgets_the_goal_that_its_hook_refused(stead):
    began, written = asyncio.Event(), asyncio.Event()

    async def on_goal(ctx, goal):
        began.set()
        await written.wait()
        raise ToolError("Not here.")

    def reply(request):
        return '{"feedback": "", "passed": true}' if "Rubric" in request.system else "Hello."

    run = await stead.start(
        make_agent(on_goal=on_goal, verify=Verify(rubric="Be kind.")), reply, goal="A forbidden goal"
    )
    await began.wait()
    await stead.post(f"runs/{run['id']}/messages", text="Something else")
    written.set()

    assert (await stead.ended(run))["output"] == "Hello."
    assert [b"forbidden" in request.raw for request in stead.model.requests] == [False, False]
    said = [event["text"] for event in await stead.events(run, "message")]
    assert said == ["A forbidden goal", "Something else", "Not here.", "Hello."]


async def test_goal_cancelled_before_the_hook_saw_it_never_reaches_the_model(stead):
    agent = make_agent(on_goal=lambda ctx, goal: None)
    await stead.serve(agent)
    await stead.stop_workers()
    run = await stead.submit(agent, "An unscreened goal")
    await stead.post(f"runs/{run['id']}/cancel")
    stead.model.script(["Done."])
    await stead.serve(agent)
    await stead.ended(run)

    await stead.ended(await stead.post(f"runs/{run['id']}/messages", text="Something else"))

    assert stead.model.requests[0].text.endswith("Something else")
    assert "unscreened" not in stead.model.requests[0].text


async def test_long_limit_is_told_in_words_and_still_enforced(stead):
    await stead.play(make_agent(), [Reply(Call("ask_user", question="?" * 4001)), "Done."])

    shown = json.dumps(stead.model.requests[0].body["tools"])
    assert "At most 4000 characters." in shown
    assert not re.search(r'"maxLength": \d{4}', shown)
    assert stead.results()[0].is_error
