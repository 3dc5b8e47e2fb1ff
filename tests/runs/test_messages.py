"""Conversations."""

import asyncio
import threading

import pytest

from stead import Budget, tool
from stead.testing import Call, Reply
from tests.harness import eventually, make_agent, unique
from tests.scripts import look


def say(stead, run, text, **body):
    return stead.post(f"runs/{run['id']}/messages", text=text, **body)


@tool(effect="irreversible", trusted=True)
async def refund() -> str:
    """Send money back."""
    return "Refunded."


@pytest.mark.parametrize("untrusted", [False, True])
async def test_message_answers_an_open_question(stead, untrusted):
    run = await stead.start(make_agent(), [Reply(Call("ask_user", question="Which order?")), "Done."])
    await stead.review(run)

    assert (await say(stead, run, "A-17", untrusted=untrusted))["id"] == run["id"]

    assert bool((await stead.ended(run))["taint"]) == untrusted
    assert "A-17" in stead.model.requests[-1].text
    assert stead.model.requests[-1].text.splitlines()[1].startswith("<untrusted-") == untrusted
    said = (await stead.get(f"runs/{run['id']}/events", view="messages"))["items"]
    assert [message["text"] for message in said] == ["Help me.", "Which order?", "A-17", "Done."]


async def test_message_to_a_waiting_run_arrives_after_the_review(stead):
    run = await stead.start(make_agent(refund), [Reply(Call("refund")), "Done."])
    review = await stead.review(run)

    assert (await say(stead, run, "Be brief."))["status"] == "waiting"
    await stead.decide(review)
    await stead.ended(run)

    assert (stead.results()[0].text, stead.model.requests[-1].text) == ("Refunded.", "Be brief.")


async def test_message_sent_during_the_final_answer_is_not_lost(stead):
    go = threading.Event()
    run = await stead.start(make_agent(), [lambda request: go.wait(60) and "First.", lambda request: request.text])
    await eventually(lambda: stead.model.requests)

    await say(stead, run, "One more thing.")
    go.set()

    assert (await stead.ended(run))["output"] == "One more thing."


async def test_next_run_has_a_fresh_budget_and_keeps_the_transcript_and_the_taint(stead):
    agent = make_agent(budget=Budget(steps=1))
    first = await stead.play(agent, [Reply("One.", thinking="Hm."), "Two."], untrusted=True, user="u1")

    second = await stead.ended(await say(stead, first, "Again."))

    assert second["id"] != first["id"] == second["conversation_id"]
    assert (second["output"], second["taint"], second["user"]) == ("Two.", "the goal", "u1")
    assert stead.model.requests[1].messages[1]["content"][0]["thinking"] == "Hm."


async def test_conversation_goes_on_under_new_instructions(stead):
    name = unique("agent")
    first = await stead.play(make_agent(name=name), [Reply("One.", thinking="Hm."), "Two."])
    await stead.stop_workers()
    await stead.serve(make_agent(look, name=name, instructions="Be brief."))

    assert (await stead.ended(await say(stead, first, "Again.")))["output"] == "Two."
    assert "Be brief." in stead.model.requests[1].system


async def test_racing_messages_continue_a_conversation_once_and_all_arrive(stead):
    first = await stead.play(make_agent(), ["One."])
    go = threading.Event()
    stead.model.script(lambda request: go.wait(60) and "Noted.")
    texts = [f"Message {n}." for n in range(6)]

    receivers = await asyncio.gather(*(say(stead, first, text) for text in texts))
    go.set()
    await stead.ended(receivers[0])

    assert len({run["id"] for run in receivers}) == 1
    assert len((await stead.get("runs", conversation_id=first["id"]))["items"]) == 2
    assert [stead.model.requests[-1].raw.count(text.encode()) for text in texts] == [1] * 6


async def test_repeated_idempotency_key_delivers_a_message_once(stead):
    first = await stead.play(make_agent(), ["One.", "Two."])
    headers = {"Idempotency-Key": unique("key")}

    second = await stead.ended(await say(stead, first, "Again.", headers=headers))

    assert (await say(stead, first, "Again.", headers=headers))["id"] == second["id"]
    await say(stead, first, "Something else.", headers=headers, expect=409)


async def test_bad_message_is_refused(stead):
    run = await stead.play(make_agent(), ["One."])

    await say(stead, run, " \n", expect=422)
    await say(await stead.key_for(unique("tenant")), run, "Hello.", expect=404)
    await say(await stead.key_for(roles=["review"]), run, "Hello.", expect=403)


@pytest.mark.parametrize("finished", [0, 1, 2])
async def test_run_cancelled_between_calls_can_be_continued(stead, finished):
    turn = Reply(*(Call("refund") for _ in range(3)), thinking="Hm.")
    run = await stead.start(make_agent(refund), [turn, "Done."])
    for review in (await stead.reviews(run, 3))[:finished]:
        await stead.decide(review)

    async def all_ran():
        return len(await stead.events(run, "tool_result")) == finished

    await eventually(all_ran)
    await stead.post(f"runs/{run['id']}/cancel")

    assert (await stead.ended(await say(stead, run, "Go on.")))["output"] == "Done."
    assert [result.is_error for result in stead.results()] == [n >= finished for n in range(3)]
