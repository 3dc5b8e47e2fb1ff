"""Waits, held repeats and questions for staff, in a browser."""

from playwright.async_api import expect

from stead import Loops, tool
from stead.testing import Call, Reply
from tests.bank import PAY, Bank
from tests.console.pages import Till, asked, button, card, field, refund
from tests.harness import make_agent


async def test_run_says_that_it_waits_for_a_worker_and_that_a_repeat_was_not_run(stead, ann, visit):
    till = Till(approval="never")
    stead.model.script([refund(), refund(), "Done."])
    await stead.serve(till.agent)
    await stead.stop_workers()
    run = await ann.submit(till.agent)
    page = await visit(ann, f"runs/{run['id']}")

    await expect(page.locator(".waits")).to_contain_text(
        f"Waiting for a workerNo worker serves the agent {till.agent.name}"
    )
    await stead.serve(till.agent)

    await expect(page.locator(".run-heading")).to_contain_text("Resolved")
    await expect(page.locator(".waits")).to_have_count(0)
    await expect(page.locator(".call .badge")).to_have_text(["Done", "Not run again"])
    await expect(page.get_by_text("Held back a repeat of refund")).to_be_visible()


async def test_question_for_staff_is_named_so_and_needs_the_role_review(stead, ann, tenant, visit):
    @tool(effect="read")
    def look(page: int) -> str:
        raise RuntimeError("The index is down.")

    agent = make_agent(look, loops=Loops(on_failures="ask"))
    await stead.serve(agent)
    review = await asked(stead, ann, agent, *(Reply(Call("look", page=page)) for page in range(Loops().failures)))
    submitter = await visit(await stead.key_for(tenant, roles=["submit"]), "inbox")
    await expect(card(submitter, review)).to_contain_text("This needs a key with the role review.")
    page = await visit(ann, f"runs/{review['run_id']}")

    await expect(card(page, review)).to_contain_text("Question for staff")
    await expect(page.locator(".composer")).to_contain_text("The agent reads this before its next step.")
    await field(page, "Your answer").fill("Give up on it.")
    await button(page, "Send answer").click()

    for words in (review["summary"], "Give up on it."):
        await expect(page.locator(".timeline").get_by_text(words)).to_have_count(1)


async def test_run_says_that_it_waits_for_a_callback_and_then_that_it_sleeps(stead, ann, visit):
    bank = Bank()
    agent = make_agent(bank.pay, sleep=3600)
    stead.model.script([PAY, Reply(Call("sleep", seconds=3600, reason="<b>The statement</b> comes in an hour"))])
    await stead.serve(agent)
    run = await ann.submit(agent)
    page = await visit(ann, f"runs/{run['id']}")

    await expect(page.locator(".waits")).to_contain_text("Waiting for a callbackpay(to=ann) is pending")
    await expect(page.locator(".effects .badge")).to_have_text("Accepted")
    await bank.call_back(ann, result="paid")

    await expect(page.locator(".waits")).to_contain_text("the end of a sleep<b>The statement</b> comes in an hour")
    await expect(page.get_by_text("A callback reported pay done")).to_be_visible()
