"""People sign in through a real OpenID provider, each in a browser of their own."""

from playwright.async_api import expect

from stead import Ask
from tests.console.pages import Till, asked, button, card, field, refund
from tests.harness import eventually


async def test_two_people_sign_in_and_approve_together_and_an_admin_disables_one(stead, sso, visit):
    till = Till(approval=Ask(group="finance", count=2))
    await stead.serve(till.agent)
    app = await stead.key_for(sso.tenant)
    review = await asked(stead, app, till.agent, refund())
    accounts = [sso.account("finance", name="ann"), sso.account("finance", "admins", name="bo")]
    ann, bo = [await visit(None, f"reviews/{review['id']}", sso=sso) for _ in accounts]

    await sso.sign_in_on(ann, sso.account("sales"))
    await expect(ann.get_by_role("alert").first).to_contain_text("has no role here")
    for page, account in zip((ann, bo), accounts, strict=True):
        await sso.sign_in_on(page, account)
        await expect(page.locator(".account")).to_contain_text(account["email"])
        assert page.url == f"{sso.url}/#/reviews/{review['id']}"

    async def approvers():
        return [approval["by"] for approval in (await app.get(f"reviews/{review['id']}"))["approvals"]]

    await button(card(ann, review), "Approve").press("Enter")
    assert await eventually(approvers) == [accounts[0]["email"]]
    assert (await app.get(f"reviews/{review['id']}"))["status"] == "open"
    assert till.paid == []
    await button(card(bo, review), "Approve").press("Enter")
    assert (await app.ended(review["run_id"]))["status"] == "resolved"
    assert len(till.paid) == 1
    assert await approvers() == [account["email"] for account in accounts]

    await bo.get_by_role("link", name="Admin").click()
    row = bo.get_by_role("row").filter(has_text=accounts[0]["email"])
    await button(row, "Link").click()
    await field(bo, "Team id").fill("T0HOME")
    await field(bo, "User id").fill("U0ANN")
    await button(bo.get_by_role("dialog"), "Link").click()
    await expect(row).to_contain_text("U0ANN")
    await button(row, "Unlink").click()
    await button(bo.get_by_role("dialog"), "Unlink").click()
    await expect(button(row, "Link")).to_be_visible()
    await button(row, "Disable").click()
    await button(bo.get_by_role("dialog"), "Disable").click()
    await expect(row).to_contain_text("Disabled")
    await ann.get_by_role("link", name="Runs").click()
    await expect(ann.get_by_text("Your session has ended.")).to_be_visible()

    await button(bo, "Sign out").click()
    await expect(button(bo, "Sign in with single sign-on")).to_be_focused()
    assert await bo.context.cookies(sso.url) == []
