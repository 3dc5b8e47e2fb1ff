"""Attaching and downloading in the browser."""

from playwright.async_api import expect

from stead import File, tool
from stead.testing import Call, Reply
from tests.console.pages import Till, button, field, refund
from tests.files.samples import workbook
from tests.harness import make_agent
from tests.model.exchange import pdf


def chosen(name, data):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": data}


async def downloaded(page, link):
    async with page.expect_download() as started:
        await link.click()
    download = await started.value
    return download.suggested_filename, (await download.path()).read_bytes()


async def test_approver_opens_the_invoice_that_an_earlier_run_was_given(stead, ann, visit):
    @tool(effect="read")
    def report() -> File:
        return File("report.html", "<script>violated('It ran.')</script>")

    invoice = pdf("Total 120")
    agent = make_agent(report, Till().refund)
    stead.model.script([Reply(Call("report")), "Here it is.", refund(), "Done."])
    await stead.serve(agent)
    page = await visit(ann, f"start?agent={agent.name}")
    await field(page, "Goal").fill("Check this.")
    await field(page, "Attachments").set_input_files(chosen("torn.pdf", invoice[:200]))
    await button(page, "Start run").click()
    await expect(page.locator("main")).to_contain_text("the file 'torn.pdf' cannot be used")
    await field(page, "Attachments").set_input_files(chosen("März.pdf", invoice))
    await button(page, "Start run").click()

    await expect(page.locator(".run-heading")).to_contain_text("Resolved")
    assert (await downloaded(page, page.get_by_role("link", name="report.html")))[0] == "report.html"
    await field(page, "Continue the conversation").fill("Pay it.")
    await field(page, "Attachments").set_input_files(chosen("lines.xlsx", workbook([120])))
    await button(page, "Send").click()

    links = page.locator("article.review .files a")
    await expect(links).to_have_text(["lines.xlsx", "März.pdf", "report.html"])
    assert await downloaded(page, links.nth(1)) == ("März.pdf", invoice)
