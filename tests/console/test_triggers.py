"""Schedules and deliveries, in a browser."""

from playwright.async_api import expect

from stead import Inbound, Schedule, Submit
from tests.console.pages import button
from tests.harness import eventually, make_agent

MARKUP = "<img src=x onerror=alert(1)>"


async def test_schedule_is_listed_and_can_be_run_now(stead, ann, tenant, visit):
    schedule = Schedule("0 9 29 2 *", name="report", goal=f"Report. {MARKUP}", timezone="Asia/Tokyo", tenant=tenant)
    stead.model.script(["Done."])
    await stead.serve(make_agent(triggers=[schedule]))
    page = await visit(ann, "schedules", viewport={"width": 360, "height": 740})

    await expect(page.locator("tbody tr")).to_contain_text(f"Report. {MARKUP}0 9 29 2 *Asia/Tokyo")
    assert await page.evaluate("document.documentElement.scrollWidth") <= 360
    await button(page, "Run now").click()
    await button(page.locator("dialog"), "Run now").click()

    await expect(page.locator(".run-heading")).to_contain_text("Resolved")


async def test_failed_delivery_is_shown_as_text_retried_and_erased(stead, ann, tenant, visit):
    answers = [Submit("Look into it."), MARKUP]

    def handler(event):
        if isinstance(answer := answers.pop(), str):
            raise ValueError(answer)
        return answer

    agent = make_agent(triggers=[Inbound("alerts", handler, verify="bearer", secret="ALERTS", tenant=tenant)])
    stead.model.script(["Done."])
    await stead.serve(agent)
    await ann.http.put("/v1/secrets/ALERTS", json={"value": "open sesame"})
    headers = {"Authorization": "Bearer open sesame", "Idempotency-Key": "alert-1"}
    await ann.http.post(f"/hooks/{agent.name}/alerts", json={"text": MARKUP}, headers=headers)
    await eventually(
        lambda: stead.sql("SELECT 1 FROM inbound_deliveries WHERE tenant = $1 AND status = 'failed'", tenant)
    )
    page = await visit(ann, "deliveries")

    await expect(page.locator("tbody tr")).to_contain_text(f"FailedThe handler raised ValueError: {MARKUP}")
    await page.get_by_role("link", name="alert-1").click()
    await expect(page.get_by_text(f'{{"text":"{MARKUP}"}}')).to_be_visible()
    await button(page, "Retry").click()
    await button(page.locator("dialog"), "Retry").click()
    await expect(page.locator(".badge")).to_have_text("Handled")
    await button(page, "Erase").click()
    await button(page.locator("dialog"), "Erase").click()

    await expect(page.get_by_text("Its content has been erased.")).to_be_visible()
