"""Signing in, roles, and the pages for looking things up."""

from playwright.async_api import expect

from tests.console.pages import Till, asked, button, field, refund


async def test_key_signs_in_to_the_page_asked_for_and_is_not_kept(stead, ann, visit):
    page = await visit(None, "sign-in/used-up")
    await expect(page.get_by_role("alert").first).to_contain_text("has been used, or has expired")
    await page.goto(f"{stead.url}/#/stats")
    for key in ("wrong", ann.key):
        await field(page, "API key").fill(key)
        await page.keyboard.press("Enter")
        await expect(page.locator("main")).to_contain_text("No runs in this time" if key == ann.key else "not known")

    await page.reload()
    await expect(page.get_by_role("heading", name="Stats")).to_be_visible()
    assert await page.evaluate("document.cookie") == ""
    assert ann.key not in str(await page.context.storage_state())
    forged = "fetch('v1/memories', {method: 'POST', body: '{}'}).then((answer) => answer.status)"
    assert await page.evaluate(forged) == 403

    await button(page, "Sign out").click()
    await expect(field(page, "API key")).to_be_focused()
    assert await page.context.cookies() == []


async def test_key_is_offered_only_what_it_may_do_until_it_is_revoked(stead, ann, tenant, visit):
    till = Till(reviewers="finance", four_eyes=True)
    await stead.serve(till.agent)
    review = await asked(stead, ann, till.agent, refund())
    for_all = ["Ledger", "Pauses", "Agents", "Schedules", "Stats"]
    cases = {
        "submit": (["Inbox", "Runs", "Start", *for_all], ["Cancel", "Send"], "the role review"),
        "review": (["Inbox", "Runs", *for_all], ["Fork"], "Only someone in the group finance"),
    }
    for role, (links, buttons, told) in cases.items():
        page = await visit(await stead.key_for(tenant, roles=[role], name=role), f"runs/{review['run_id']}")
        await expect(page.get_by_role("article")).to_contain_text(told)
        await expect(page.locator("nav a")).to_contain_text(links)
        await expect(page.locator("nav a")).to_have_count(len(links))
        await expect(page.locator("main button:visible")).to_have_text(buttons)

    await page.goto(f"{stead.url}/#/agents")
    gates = page.locator("section", has_text=till.agent.name).locator("tbody td")
    await expect(gates).to_contain_text(["refund", "Irreversible", "AlwaysGroup financeNeeds a second person"])
    await page.goto(f"{stead.url}/#/start")
    await expect(page.get_by_role("alert")).to_contain_text("This needs a key with the role submit.")
    await page.goto(f"{stead.url}/#/memories")
    await expect(page.get_by_role("alert")).to_contain_text("This needs a key with the role admin.")
    await ann.http.delete(f"/v1/keys/{(await ann.get('keys'))['items'][-1]['id']}")
    await page.goto(f"{stead.url}/#/inbox")
    await expect(page.get_by_text("Your session has ended.")).to_be_visible()


async def test_admin_confirms_and_deletes_memories(stead, tenant, visit):
    admin = await stead.key_for(tenant, roles=["admin"])
    for text in ("Lives in Lyon.", "Likes tea."):
        await admin.post("memories", user="bo", text=text)
    page = await visit(admin)

    for text, verb, told in (("Lyon", "Confirm", "Confirmed"), ("tea", "Delete", "Deleted.")):
        await button(page.get_by_role("article").filter(has_text=text), verb).click()
        await button(page.get_by_role("dialog"), verb).click()
        await expect(page.get_by_text(told, exact=True)).to_be_visible()

    (kept,) = (await admin.get("memories"))["items"]
    assert (kept["text"], bool(kept["confirmed_at"])) == ("Lives in Lyon.", True)


async def test_reference_lists_every_route_with_no_sign_in(stead, visit):
    page = await visit(None)
    await page.goto(f"{stead.url}/docs")
    paths = (await stead.http.get("/openapi.json")).json()["paths"]
    await expect(page.locator("summary .badge + code").first).to_be_visible()
    assert set(await page.locator("summary .badge + code").all_text_contents()) == set(paths)
