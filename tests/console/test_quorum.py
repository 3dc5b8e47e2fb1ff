"""A review that needs two people, in two browsers."""

from decimal import Decimal

from playwright.async_api import expect

from stead import Ask
from tests.console.pages import Till, asked, button, card, field, refund


async def test_second_approver_is_shown_an_edit_before_it_counts(stead, tenant, ann, visit):
    till = Till(approval=Ask(group="finance", count=2))
    await stead.serve(till.agent)
    review = await asked(stead, ann, till.agent, refund())
    bob, cat = [await stead.key_for(tenant, groups=["finance"], name=name) for name in ("Bob", "Cat")]
    bobs = await visit(bob, "inbox")
    cats = await visit(cat, "inbox?mine=true")

    await button(bobs, "Approve").click()
    await expect(card(bobs, review)).to_contain_text("You have approved.")
    await expect(cats.locator(".tally")).to_have_text("1 of 21 more neededApproved by Bob")

    await button(cats, "Edit").click()
    await field(cats, "amount").fill("80")
    await button(cats, "Approve with edits").click()
    await expect(cats.locator(".tally")).to_contain_text("Approved by Cat")
    await expect(card(bobs, review)).to_contain_text("Cat edited this")
    await expect(card(bobs, review).get_by_role("heading", level=2)).to_have_text("Refund $120 on A-17")
    await button(bobs, "Show the edit").click()
    await expect(card(bobs, review).get_by_role("heading", level=2)).to_contain_text("80")
    await button(bobs, "Approve").click()

    await expect(card(bobs, review)).to_contain_text("Approved with edits by Cat and Bob")
    await ann.ended(review["run_id"])
    assert till.paid == [("A-17", Decimal(80))]
