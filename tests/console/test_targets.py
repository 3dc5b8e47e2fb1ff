"""What the console says of vouched targets."""

from playwright.async_api import expect

from tests.engine.calls.test_vouching import READ, THIEF, agent, step


async def test_pages_say_what_vouched_and_what_had_nothing_behind_it(stead, ann, visit):
    declared = agent()
    stead.model.script([READ, step("send", to="desk-4"), step("send", to=THIEF, body="See <b>evil[.]test</b>")])
    await stead.serve(declared)
    run = await ann.submit(declared, "Tell desk-4.")
    await ann.review(run)

    page = await visit(ann)

    await expect(page.get_by_role("article")).to_contain_text(f"Nothing vouches for {THIEF} in to, See <b>evil[.]test")
    await page.goto(f"{stead.url}/#/runs/{run['id']}")
    await page.locator(".call summary", has_text="desk-4").click()
    await expect(page.locator("main")).to_contain_text("Vouched for: desk-4 by the goal")
    for path, sign in {"stats": "Tool that asked", "agents": "Unless vouched for: to"}.items():
        await page.goto(f"{stead.url}/#/{path}")
        await expect(page.locator("main")).to_contain_text(sign)
