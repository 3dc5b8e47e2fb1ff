"""Starting, watching and handling runs in a browser."""

import threading
from decimal import Decimal
from typing import get_args

from playwright.async_api import expect
from pydantic import BaseModel

from stead.core.records import Ending, Reason
from stead.testing import Call, Fault, Reply
from tests.console.pages import Till, asked, button, field, refund
from tests.harness import make_agent
from tests.valve import held


class Ticket(BaseModel):
    number: int


async def test_run_is_submitted_watched_edited_and_approved(stead, ann, visit):
    till, watching = Till(), threading.Event()
    await stead.serve(agent := make_agent(till.refund, input=Ticket))
    stead.model.script([lambda request: watching.wait(120) and refund(), "I have refunded part of it."])
    page = await visit(None)
    await page.goto(stead.url + (await ann.post("sign-in-links"))["path"])
    await expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    assert page.url == f"{stead.url}/#/inbox"

    await page.get_by_role("link", name="Start").click()
    await field(page, "Agent").select_option(agent.name)
    await field(page, "Goal").fill("The kettle is broken.")
    await field(page, "Business id").fill("A-17")
    await field(page, "number").fill("881")
    await field(page, "Attachments").set_input_files({"name": "a.txt", "mimeType": "text/plain", "buffer": b"Receipt"})
    await page.get_by_text("Narrow the budget").click()
    await field(page, "Steps").fill("7")
    async with page.expect_response(lambda response: "event-stream" in response.headers.get("content-type", "")):
        await button(page, "Start run").click()
    await expect(page.locator(".run-heading")).to_contain_text("Running")
    watching.set()

    review = page.get_by_role("article", name="Refund $120 on A-17")
    for told in ("It arrived broken.", "It is final.", "The tool is irreversible."):
        await expect(review).to_contain_text(told)
    await button(review, "Edit").click()
    await field(review, "amount").fill("50.10")
    await button(review, "Approve with edits").click()

    story = ["The kettle", "Step 1", "Proposed", "with edits by Ann", "Refunded $50.10.", "refunded part", "Resolved"]
    await expect(page.locator(".timeline > li")).to_contain_text(story)
    await expect(page.get_by_role("meter", name="Steps")).to_have_attribute("aria-valuetext", "2 of 7")
    await expect(page.get_by_role("img", name="Cost by step").locator("rect")).to_have_count(2)
    (run,) = (await ann.get("runs", business_id="A-17"))["items"]
    assert (run["input"], repr(till.paid)) == ({"number": 881}, repr([("A-17", Decimal("50.10"))]))
    assert "Receipt" in stead.model.requests[0].goal
    assert await page.get_by_role("link", name="Temporal").get_attribute("href") == run["temporal_url"]

    await button(page, "Undo").click()
    await button(page, "Undo the effects").click()
    await expect(page.locator(".effects")).to_contain_text("Undone")
    await expect(page.locator(".timeline > li").last).to_contain_text("Undo finished: 1 undone")
    assert till.paid == []

    # Someone else erases the run, long after its stream has ended.
    (await ann.http.delete(f"/v1/runs/{run['id']}")).raise_for_status()
    await expect(page.get_by_role("heading", name="Erased run")).to_be_visible()
    await expect(page.locator("main")).not_to_contain_text("kettle")


async def test_run_is_found_steered_cancelled_and_forked(stead, ann, visit):
    till = Till()
    await stead.serve(parent := make_agent(agents=[till.agent]))
    stead.model.script([refund()], match="Pay it back")
    delegating = Reply(Call("delegate", agent=till.agent.name, goal="Pay it back"))
    await asked(stead, ann, parent, delegating, business_id="A&17 #1")
    page = await visit(ann, "runs")

    await expect(page.locator("tbody tr")).to_have_count(2)
    await field(page, "Business id").fill("A&17 #1")
    await field(page, "Agent").select_option(parent.name)
    await field(page, "Status").select_option("waiting")
    await button(page, "Apply").click()
    await expect(page.locator("tbody tr")).to_have_count(1)
    await page.locator("tbody a").click()
    await page.get_by_text("Its timeline").click()
    await expect(page.locator(".timeline .timeline .call")).to_contain_text('refund(order="A-17", amount=120)')
    await field(page, "Steer the run").fill("Offer a voucher.")
    await button(page, "Send").click()
    await expect(page.locator(".bubble").last).to_have_text("Offer a voucher.")

    await button(page, "Cancel").click()
    await button(page, "Cancel the run").click()
    await expect(page.get_by_role("article")).to_contain_text("Withdrawn, because its run stopped")
    await expect(page.locator(".handoff")).to_contain_text("Cancelled by Ann.")
    await expect(page.locator(".call").first).not_to_contain_text("Proposed")  # The delegation did run.

    await button(page, "Fork").click()
    await field(page, "Last step to keep").fill("0")
    await button(page, "Start the fork").click()
    await expect(page.locator(".timeline").first).to_contain_text("Forked by Ann after step 0")
    await page.goto(f"{stead.url}/#/runs?reason=cancelled&agent={parent.name}")
    await expect(page.locator("tbody tr")).to_contain_text(["Cancelled"])
    await expect(page.locator("tbody tr")).to_have_count(1)


async def test_words_show_as_the_model_writes_them_and_a_retry_replaces_them(stead, ann, visit):
    answer = "Your refund of twenty dollars is on its way, and will reach your card within five working days. "
    run, passes = await held(stead, make_agent(), [Fault.mid_stream(after=4), answer], ann)
    page = await visit(ann, f"runs/{run['id']}")
    draft = page.locator(".timeline").last.locator("p").last

    await expect(draft).to_contain_text("Your")
    await expect(draft).not_to_contain_text("days")
    passes.release()
    await expect(draft).to_have_text(answer)
    passes.release()
    await expect(page.locator(".bubble").last).to_have_text(answer)
    await expect(draft).to_have_count(0)


async def test_console_knows_every_reason_and_its_status(visit):
    page = await visit(None)

    known = await page.evaluate("import('/console/endings.js').then((made) => Object.fromEntries(made.STATUS_OF))")
    assert known == {reason: Ending(reason=reason).status for reason in get_args(Reason)}


async def test_previews_give_way_to_the_record_and_a_broken_stream_resumes(stead, ann, visit):
    till = Till()
    await stead.serve(till.agent)
    review = await asked(stead, ann, till.agent, refund())
    page = await visit(ann, "agents")
    # The test writes the first stream's frames. The stream that follows it is the real one.
    await page.evaluate("""() => {
        const real = EventSource;
        window.EventSource = Object.assign(function () {
            window.EventSource = real;
            return (window.stream = {readyState: real.OPEN, close() {}});
        }, {OPEN: real.OPEN});
    }""")
    await page.goto(f"{stead.url}/#/runs/{review['run_id']}")
    draft, entries = page.locator(".timeline").last, page.locator(".timeline > li")
    await expect(entries).to_have_count(4)

    async def send(*frames):
        await page.evaluate("(frames) => frames.forEach((f) => stream.onmessage({data: JSON.stringify(f)}))", frames)

    await send({"type": "delta", "step": 2, "text": "Lost"}, {"type": "reset"}, (await ann.events(review["run_id"]))[0])
    await send(*({"type": "delta", "step": 2, "text": text} for text in ("<b>Do", "ne")))
    await expect(draft).to_have_text("Step 2 Running<b>Done")
    await page.evaluate("stream.onerror()")
    await ann.decide(review)

    await expect(entries.last).to_contain_text("Resolved")
    await expect(draft).to_be_empty()
    await expect(page.locator(".bubble")).to_have_count(2)
