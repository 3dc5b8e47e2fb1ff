"""A conversation of several runs, drafts, and offers of only what can work."""

from playwright.async_api import expect

from stead import Memory, tool
from stead.testing import Call, Reply
from tests.console.pages import Till, asked, button, card, field
from tests.harness import eventually, make_agent

ANSWER = "Sent to **jo@example.com**:\n\n3. [a link](http://127.0.0.1:1/) to first_name_ for 2 * 3 * 4\n4. *b*"
WHOLE_WORDS = """[...document.querySelectorAll("main .button")].every((each) => {
    const text = document.createRange();
    text.selectNodeContents(each.lastChild);
    return text.getClientRects().length <= each.textContent.split(" ").length;
}) && document.documentElement.scrollWidth <= innerWidth"""


async def test_three_runs_read_as_one_conversation_and_drafts_are_kept(stead, ann, visit):
    await stead.serve(agent := make_agent(), other := make_agent())
    stead.model.script([ANSWER, "Second answer.", Reply(Call("ask_user", question="Which order?")), "Thanks."])
    first = await ann.ended(await ann.submit(agent, "One"))
    await ann.ended(await ann.post(f"runs/{first['id']}/messages", text="Two"))
    question = await ann.review(await ann.post(f"runs/{first['id']}/messages", text="Three"))
    page = await visit(ann, f"runs/{first['id']}")

    answer = page.locator(".bubble").last
    await expect(answer.locator("strong")).to_have_text("jo@example.com")
    await expect(answer.locator("li[value='3']")).to_have_text(ANSWER.split("\n")[2][3:])
    await expect(answer.locator("a, img")).to_have_count(0)
    await button(answer, "As written").click()
    await expect(answer.locator("p")).to_have_text(ANSWER)
    await expect(field(page, "Continue the conversation")).to_be_hidden()

    await page.get_by_role("link", name="Read or continue the conversation").click()
    said = ["One", "jo@example.com", "Two", "Second answer.", "Three", "Which order?"]
    await expect(page.locator(".said .bubble")).to_contain_text(said)
    await field(page, "Your answer").fill("A-17")

    await page.get_by_role("link", name="Start").click()
    await field(page, "Agent").select_option(agent.name)
    await field(page, "Goal").fill("A draft")
    await page.get_by_text("Narrow the budget").click()
    await field(page, "Steps").fill("7.5")
    await field(page, "Agent").select_option(other.name)
    await page.reload()
    await expect(field(page, "Agent")).to_have_value(other.name)
    await expect(field(page, "Goal")).to_have_value("A draft")
    await button(page, "Start run").click()
    await expect(page.locator(".fault:visible")).to_have_text("This must be a whole number.")

    await page.go_back()
    await button(card(page, question), "Send answer").click()
    await expect(page.locator(".said .bubble")).to_contain_text([*said, "A-17", "Thanks."])


async def test_only_what_can_work_is_offered_and_each_row_says_what_it_is_about(stead, tenant, ann, visit):
    @tool(effect="write", trusted=True)
    def note(text: str) -> None:
        """Add a note."""

    till = Till(four_eyes=True)
    bob = await stead.key_for(tenant, name="Bob")
    noter = make_agent(note)
    await stead.serve(agent := make_agent(till.refund, note, agents=[noter], strategy="plan"))
    stead.model.script([Reply(Call("note", text="Called")), "Noted."], match="Note the call")
    steps = [
        {"tool": "refund", "arguments": {"order": "A-17", "amount": 120}},
        {"tool": "note", "arguments": {"text": {"$step": 1}}},
    ]
    delegating = Reply(Call("delegate", agent=noter.name, goal="Note the call"))
    review = await asked(stead, ann, agent, delegating, Reply(Call("propose_plan", steps=steps)))
    page = await visit(ann, f"runs/{review['run_id']}", viewport={"width": 340, "height": 700})

    await expect(card(page, review)).to_contain_text("whoever submitted the run may not decide it")
    await expect(button(page, "Approve")).to_have_count(0)
    await expect(page.locator(".plan > li").last).to_contain_text("The result of step 1")
    await expect(page.locator("main")).not_to_contain_text("$step")
    await bob.decide(review)
    await expect(card(page, review).locator(".ran")).to_have_text("1 of 1 approved step ran.")
    await expect(page.locator(".entry", has_text="Delegated to").first).to_contain_text("Note the call")
    await expect(button(page, "Undo")).to_be_visible()
    assert await page.evaluate(WHOLE_WORDS)

    fork = await ann.post(f"runs/{review['run_id']}/fork", step=2)
    assert [effect["tool"] for effect in (await ann.ended(fork))["effects"]] == ["note", "refund", "note"]
    assert (await ann.get(f"console/runs/{fork['id']}/undoable"))["effect_ids"] == []

    await button(page, "Undo").click()
    await expect(page.locator("dialog h3, dialog li")).to_contain_text(["To undo", "refund(", "These stay", "note("])
    await button(page, "Undo the effects").click()
    await expect(page.locator(".entry", has_text="Undoing")).to_contain_text('refund(order="A-17", amount=120)')
    await expect(page.locator(".entry").last).to_contain_text("1 undone, and 2 writes left")
    await expect(button(page, "Undo")).to_have_count(0)


async def test_operator_sees_tenants_and_zones_and_deletes_a_fact_with_its_episode(stead, tenant, ann, visit):
    await stead.serve(agent := make_agent(memory=Memory()))
    stead.model.script([Reply(Call("remember", fact="I live in Leeds")), "Noted."])
    await ann.ended(await ann.submit(agent, "I live in Leeds", user="jo", business_id=tenant))

    async def kinds():
        return {entry["kind"] for entry in (await ann.get("memories"))["items"]}

    async def has_both():
        return await kinds() == {"fact", "episode"}

    link = (await ann.post("sign-in-links"))["path"]
    await ann.http.post("/console/session", headers={"Authorization": f"Link {link.split('/')[-1]}"})
    page = await visit(stead, link.removeprefix("/#/"), timezone_id="Asia/Tokyo")
    await expect(page.get_by_role("alert").first).to_contain_text("You are still signed in as")

    await page.get_by_role("navigation").get_by_role("link", name="Runs").click()
    await field(page, "Business id").fill(f" {tenant} ")
    await button(page, "Apply").click()
    await expect(page.locator("td[data-name=Tenant]")).to_have_text([tenant])
    await page.goto(f"{stead.url}/#/stats?range=day&agent={agent.name}")
    await expect(page.get_by_role("heading", name="Runs by hour (Asia/Tokyo)")).to_be_visible()

    await eventually(has_both)
    await page.goto(f"{stead.url}/#/memories?tenant={tenant}&kind=fact")
    await button(page, "Delete").click()
    await expect(page.get_by_role("dialog")).to_contain_text("Goal: I live in Leeds")
    await button(page.get_by_role("dialog"), "Delete").click()
    await expect(page.get_by_role("dialog")).to_have_count(0)
    assert await kinds() == set()
