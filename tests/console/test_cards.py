"""What a review's card makes of arguments that are not flat or not short."""

from datetime import date
from typing import Literal

from playwright.async_api import expect
from pydantic import BaseModel

from stead import tool
from stead.testing import Call, Reply
from tests.console.pages import Till, asked, button, field
from tests.harness import make_agent


class Card(BaseModel):
    kind: Literal["card"]
    last4: str
    instalments: int = 3


class Bank(BaseModel):
    kind: Literal["bank"]
    iban: str


class Line(BaseModel):
    sku: str
    count: int = 12


async def test_inner_defaults_are_shown_and_a_union_is_edited_in_a_form(stead, ann, visit):
    ran = []

    @tool(effect="irreversible")
    def order(lines: list[Line], pay: Card | Bank, on: date) -> None:
        """Order goods."""
        ran.append(pay)

    await stead.serve(agent := make_agent(order))
    call = Call("order", lines=[{"sku": "a"}], pay={"kind": "card", "last4": "1234"}, on="2027-03-04")
    review = await asked(stead, ann, agent, Reply(call))
    page = await visit(ann, f"reviews/{review['id']}")

    await expect(page.locator("dl.value > div:has(> dd > .badge)")).to_have_text(
        ["count12Default", "instalments3Default"]
    )
    await button(page, "Edit").click()
    await expect(page.get_by_text("Written as in 2027-01-31")).to_be_visible()
    await expect(field(page, "last4")).to_have_value("1234")
    await field(page, "Kind of pay").select_option(index=1)
    await field(page, "iban").fill("DE89")
    await button(page, "Approve with edits").click()

    await ann.ended(review["run_id"])
    assert ran == [Bank(kind="bank", iban="DE89")]


async def test_deep_value_shows_its_defaults_and_a_cut_text_ends_in_a_whole_character(stead, ann, visit):
    @tool(effect="irreversible")
    def pack(pallets: list[list[list[list[Line]]]]) -> None:
        """Pack goods."""

    await stead.serve(agent := make_agent(pack))
    stead.model.script([Reply(Call("pack", pallets=[[[[{"sku": "a"}]]]]))])
    await ann.review(await ann.submit(agent, "a" + "📦" * 200))
    page = await visit(ann)

    await expect(page.locator("dd:has(> pre)")).to_have_text('[ { "sku": "a", "count": 12 } ]With defaults')
    await expect(page.locator(".goal a")).to_have_text("a" + "📦" * 149 + "…")


async def test_long_text_scrolls_inside_its_card_and_an_outage_is_told_in_plain_words(stead, ann, visit):
    till = Till()
    await stead.serve(till.agent)
    await asked(stead, ann, till.agent, Reply("Because. " * 400, Call("refund", order="Z" * 1900, amount=1)))
    page = await visit(ann)

    await expect(page.get_by_role("article").locator(".scroll")).to_have_count(3)
    assert (await page.get_by_role("article").bounding_box())["height"] < 1300

    away = {"detail": "Postgres is not answering. Try again, with the same Idempotency-Key."}
    await page.route(
        "**/decision", lambda route: route.fulfill(status=503, content_type="application/problem+json", json=away)
    )
    await button(page, "Approve").click()
    await expect(page.locator("article .problem")).to_have_text("Postgres is not answering. Try again.")
