"""What the console says of vouched targets."""

from playwright.async_api import expect

from tests.engine.calls.test_vouching import ANN, GOAL, READ, THIEF, agent, step


async def test_pages_say_what_vouched_and_what_had_nothing_behind_it(stead, ann, visit):
    declared = agent()
    stead.model.script([READ, step("send", to=ANN), step("send", to=THIEF, body="See <b>evil[.]test</b>")])
    await stead.serve(declared)
    run = await ann.submit(declared, GOAL)
    await ann.review(run)

    page = await visit(ann)

    await expect(page.get_by_role("article")).to_contain_text(f"Nothing vouches for {THIEF} in to, See <b>evil[.]test")
    await page.goto(f"{stead.url}/#/runs/{run['id']}")
    await page.locator(".call summary", has_text=ANN).click()
    await expect(page.locator("main")).to_contain_text(f"Vouched for: {ANN} by the goal")
    for path, sign in {"stats": "Tool that asked", "agents": "Unless vouched for: to"}.items():
        await page.goto(f"{stead.url}/#/{path}")
        await expect(page.locator("main")).to_contain_text(sign)
