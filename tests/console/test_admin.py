"""The admin pages do what used to need curl."""

from typing import get_args

from playwright.async_api import expect

from stead.store import secrets
from stead.store.webhooks import EventType
from tests.console.pages import button, field
from tests.loopback import Site


async def answer(page, opener, confirm, **typed):
    await button(page, opener).click()
    dialog = page.get_by_role("dialog")
    for label, text in typed.items():
        await field(dialog, label).fill(text)
    await button(dialog, confirm).click()
    await expect(dialog).to_have_count(0)


async def go(page, name):
    await page.get_by_role("navigation", name="Admin").get_by_role("link", name=name).click()
    await expect(page.get_by_role("heading", name=name, exact=True)).to_be_visible()


async def test_admin_adds_a_reviewer_a_secret_a_webhook_and_retention(stead, ann, tenant, visit, monkeypatch):
    page = await visit(ann, "admin")
    await page.get_by_role("link", name="make them a key").click()
    await answer(
        page, "New key", "Make key", Name="<b>Bo", Groups="finance, ops", Agents="a", Expires="2999-01-01T00:00"
    )
    key = {"Authorization": f"Bearer {await field(page, 'Key for <b>Bo').input_value()}"}
    made = (await ann.get("keys"))["items"][-1]
    assert (made["roles"], made["groups"], made["agents"]) == (["review"], ["finance", "ops"], ["a"])
    assert made["expires_at"].startswith(("2998-12-31", "2999-01-01"))
    assert (await ann.http.get("/v1/reviews", headers=key)).status_code == 200
    row = page.get_by_role("row").filter(has_text="<b>Bo")
    await button(row, "Revoke").click()
    await button(page.get_by_role("dialog"), "Revoke").click()
    await expect(row).to_contain_text("Revoked")
    assert (await ann.http.get("/v1/reviews", headers=key)).status_code == 401

    await go(page, "Secrets")
    await answer(page, "Set a secret", "Save", Name="TOKEN", User="a&b/c", Value="first")
    await answer(page, "Replace", "Save", Value="two\nlines")
    async with stead.db.connection() as connection:
        assert await secrets.values(connection, stead.db.cipher, tenant, "a&b/c", ["TOKEN"]) == {"TOKEN": "two\nlines"}
    await answer(page, "Delete", "Delete")
    assert (await ann.get("secrets"))["items"] == []

    await go(page, "Webhooks")
    with Site() as site:
        await button(page, "New webhook").click()
        await field(page, "URL").fill(site.url)
        await button(page, "Add").click()
        await expect(page.get_by_role("dialog")).to_contain_text("STEAD_WEBHOOK_ALLOW")
        monkeypatch.setattr(stead.settings, "webhook_allow", [site.host])
        await button(page, "Add").click()
        assert (await field(page, "Signing secret").input_value()).startswith("whsec_")
        assert (await ann.get("webhooks"))["items"][0]["events"] == list(get_args(EventType))
        await page.get_by_role("link", name=site.url).click()
        await expect(page.get_by_text("Nothing has been sent")).to_be_visible()
        await go(page, "Webhooks")
        await answer(page, "Delete", "Delete")
    assert (await ann.get("webhooks"))["items"] == []

    await go(page, "Retention")
    await field(page, "Days to keep a run").fill("30")
    await answer(page, "Save", "Save and erase")
    assert (await ann.get(f"tenants/{tenant}/retention"))["days"] == 30
    await go(page, "Limits")
    await expect(field(page, "Dollars a day")).to_be_disabled()


async def test_operator_sets_the_limits_of_the_tenant_that_it_names(stead, tenant, visit):
    await stead.http.put(f"/v1/tenants/{tenant}/limits", json={"active_runs": 7, "requests_per_minute": 9})
    page = await visit(stead, "retention")
    await field(page, "Tenant").fill(tenant)
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("link", name="Limits")).to_have_attribute("href", f"#/limits?tenant={tenant}")
    await go(page, "Limits")
    await field(page, "Dollars a day").fill("12.34")
    await field(page, "Requests a minute").clear()
    await button(page, "Save").click()
    await expect(page.get_by_text("Saved.")).to_be_visible()

    limits = await stead.get(f"tenants/{tenant}/limits")
    assert (float(limits["usd_per_day"]), limits["requests_per_minute"], limits["active_runs"]) == (12.34, None, 7)
