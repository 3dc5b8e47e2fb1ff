"""A card never misleads about an amount, and a page that is behind says so."""

from decimal import Decimal
from typing import Annotated

from playwright.async_api import expect
from pydantic import BaseModel, Field

from stead import tool
from stead.testing import Call, Reply
from tests.console.pages import Till, asked, button, card, field, refund
from tests.harness import make_agent

# Until `mend()`, no request is answered, and the page's deadlines come 30 times as soon.
HANG = """() => {
    const real = {fetch, timeout: AbortSignal.timeout};
    AbortSignal.timeout = (ms) => real.timeout.call(AbortSignal, ms / 30);
    window.fetch = (_, {signal}) => new Promise((_, reject) => (signal.onabort = () => reject(signal.reason)));
    window.mend = () => void (window.fetch = real.fetch, AbortSignal.timeout = real.timeout);
}"""


class Line(BaseModel):
    quantity: Annotated[int, Field(ge=1)]


async def test_card_shows_an_unsent_edit_then_what_was_approved_and_whether_it_ran(stead, tenant, ann, visit):
    @tool(effect="irreversible")
    def order(lines: list[Line], tip: Decimal) -> None:
        """Order goods."""

    till = Till()
    bob = await stead.key_for(tenant, name="Bob")
    await stead.serve(agent := make_agent(till.refund, order))
    review = await asked(stead, ann, agent, refund())
    other = await asked(stead, ann, agent, Reply(Call("order", lines=[{"quantity": 1}, {"quantity": 2}], tip=1)))
    page = await visit(ann)
    refunding = card(page, review)
    ordering = card(page, other)

    await button(refunding, "Edit").click()
    await field(refunding, "amount").fill("77")
    await page.keyboard.press("Escape")
    await expect(refunding.locator(".unsent")).to_contain_text("Your edit has not been sent.")
    await expect(button(refunding, "Approve")).to_have_count(0)
    await refunding.get_by_role("link").click()
    await expect(page.locator(".run .unsent .value")).to_have_text("amount77")
    await page.go_back()

    await button(ordering, "Edit").click()
    await field(ordering, "tip").fill("abc")
    await field(ordering, "quantity").last.fill("0")
    await button(ordering, "Approve with edits").click()
    faults = ["This must be at least 1.", "This must be a number, such as 12 or 12.5."]
    await expect(ordering.locator(".fault:visible")).to_have_text(faults)
    await expect(field(ordering, "quantity").last).to_have_attribute("aria-invalid", "true")
    await expect(ordering.get_by_role("alert")).to_contain_text("quantity of lines 2 must be at least 1")
    await button(ordering, "Back").click()
    await button(ordering, "Discard the edit").click()
    await expect(button(ordering, "Approve")).to_be_visible()

    await button(refunding, "Edit").click()
    await expect(field(refunding, "amount")).to_have_value("77")
    await stead.stop_workers()
    decided = await bob.decide(review, arguments={"order": "A-17", "amount": 50})
    await expect(refunding.get_by_role("heading", level=2)).to_have_text('refund(order="A-17", amount=50)')
    await expect(refunding.locator(".literal")).to_have_text(["A-17", "50"])
    await expect(field(refunding, "amount")).to_have_count(0)
    await expect(refunding.get_by_role("status")).to_contain_text(decided["decision"]["at"][:4])
    await expect(refunding.locator(".ran")).to_have_text("It has not run yet.")

    await ann.decide(other)
    await ann.post(f"runs/{other['run_id']}/cancel")
    await stead.serve(agent)
    await expect(refunding.locator(".ran")).to_have_text("It ran.")
    await expect(ordering.locator(".ran")).to_have_text("It did not run.")
    assert till.paid == [("A-17", 50)]


async def test_page_that_is_behind_says_so_and_catches_up(stead, ann, visit):
    till = Till()
    await stead.serve(till.agent)
    page = await visit(ann)
    await expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    await page.evaluate(HANG)

    await expect(page.locator(".toast")).to_contain_text("The server did not answer in time.")
    await expect(page.get_by_text("The inbox is out of date")).to_be_visible()
    await expect(page.get_by_text("Nothing waits for you")).to_be_hidden()
    review = await asked(stead, ann, till.agent, refund())
    await page.evaluate("mend()")
    await expect(card(page, review)).to_be_visible()
    await expect(page.locator(".toast")).to_be_empty()

    await page.goto(f"{stead.url}/?again#/runs")
    await page.locator("tbody tr").hover()
    await ann.decide(review)
    await ann.ended(review["run_id"])
    await asked(stead, ann, till.agent, refund())
    await expect(page.locator("tbody tr")).to_contain_text(["Resolved"])
    await expect(page.locator("tbody tr")).to_have_count(1)
    await button(page, "Update the list").click()
    await expect(page.locator("tbody tr")).to_have_count(2)
