"""Pauses, bulk actions and the ledger, in a browser."""

from playwright.async_api import expect

from stead.testing import Reply
from tests.console.pages import Till, button, field, refund
from tests.incidents.steps import held


async def test_pause_cancel_all_unpause_resume_all_and_read_the_ledger(stead, ann, visit):
    till = Till()
    stead.model.script([refund(), refund(), Reply("Done.")])
    await stead.serve(till.agent)
    page = await visit(ann, "pauses")
    dialog = page.get_by_role("dialog")

    await button(page, "Pause…").click()
    await field(dialog, "Name").fill("refund")
    await field(dialog, "Reason").fill("<b>It pays twice</b>")
    await button(dialog, "Pause").click()
    await expect(page.locator(".banner")).to_contain_text("The tool refund is paused")
    await expect(page.locator(".banner")).to_contain_text("<b>It pays twice</b>")

    run = await ann.submit(till.agent)
    await ann.decide(await ann.review(run))
    await held(ann, run)
    await page.goto(f"{stead.url}/#/runs?minutes=60")
    await button(page, "Cancel all…").click()
    await button(dialog, "Cancel 1 run").click()
    await expect(page.locator(".bulk")).to_contain_text("Cancelled 1 of 1 run.")
    await ann.ended(run)

    await page.get_by_role("link", name="See pauses").click()
    await button(page, "Unpause").click()
    await button(dialog, "Unpause").click()
    await expect(page.locator(".banner")).to_be_hidden()

    await page.goto(f"{stead.url}/#/runs?reason=cancelled")
    await button(page, "Resume all…").click()
    await button(dialog, "Resume 1 run").click()
    await expect(page.locator(".bulk")).to_contain_text("Resumed 1 of 1 run.")
    resumed = (await ann.run(run))["resumed_by"]
    await ann.decide(await ann.review(resumed))  # The approval that the pause held did not outlive its run.
    await ann.ended(resumed)

    await page.get_by_role("link", name="Ledger").click()
    await expect(page.locator("td[data-name='Approved by']")).to_have_text(["Ann"])
    async with page.expect_download() as download:
        await page.get_by_role("link", name="Download CSV").click()
    assert resumed in (await (await download.value).path()).read_text()
    assert len(till.paid) == 1
