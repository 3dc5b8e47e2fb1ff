"""Temporal's web UI tells a run's story."""

from stead import tool
from stead.testing import Call, Reply
from tests.browser import open_page
from tests.harness import eventually, make_agent, unique


@tool(effect="read", trusted=True)
def get_order(order_id: str) -> str:
    return "Sold to buyer@example.com, card 4242 4242 4242 4242."


SCRIPT = [
    Reply(Call("get_order", order_id="A-17")),
    Reply("It was <b>broken</b>.", Call("refund", amount=100)),
    "Done.",
]


async def test_runs_are_found_by_their_search_attributes(stead, till):
    order = unique("order")
    run = await stead.start(make_agent(get_order, till.refund()), SCRIPT, business_id=order)
    ours = f"SteadAgent = '{run['agent']}' AND SteadTenant = 'default' AND SteadBusinessId = '{order}'"

    async def listed(status):
        return [w.id async for w in stead.temporal.client.list_workflows(f"{ours} AND SteadStatus = '{status}'")]

    assert await eventually(lambda: listed("waiting")) == [run["id"]]
    await stead.decide(await stead.review(run))
    assert await eventually(lambda: listed("resolved")) == [run["id"]]


async def test_history_holds_only_redacted_previews(stead, till):
    run = await stead.start(make_agent(get_order, till.refund()), SCRIPT, goal="I am buyer@example.com. " + "x" * 5000)
    await stead.decide(await stead.review(run), by="boss@example.com", text="Call +1 415 555 0100.")
    await stead.workflow(run).result()

    history = b"".join(event.SerializeToString() for event in (await stead.workflow(run).fetch_history()).events)
    assert b"Sold to [email], card [card]" in history
    # Each group of the card follows a space. Four digits alone turn up in Temporal's random ids.
    for private in (b"@example.com", b" 4242", b"42424242", b"555 0100", b"x" * 1500):
        assert private not in history


async def test_web_ui_shows_the_steps_the_review_and_its_signal(stead, till, tmp_path):
    goal = "Refund A-17 ![pixel](http://127.0.0.1:9/p.png)"
    run = await stead.start(make_agent(get_order, till.refund()), SCRIPT, goal=goal)
    review = await stead.review(run)

    async with open_page() as page:

        async def shows(*words):
            texts = [await frame.evaluate("document.documentElement.textContent") for frame in page.frames]
            return all(word in " ".join(texts) for word in words)

        await page.goto(run["temporal_url"])
        await eventually(lambda: shows("get_order(order_id=A-17)", "ask the model", "call review expires"))
        await page.screenshot(path=tmp_path / "timeline.png")
        await (
            page.get_by_role("tab", name="User Metadata")
            .or_(page.get_by_role("link", name="User Metadata"))
            .first.click()
        )
        command = f"temporal workflow signal -w {run['id']} --name decide"
        await eventually(lambda: shows(goal, "Refund $100", "It was <b>broken</b>.", command, review["id"]))
        await page.screenshot(path=tmp_path / "details.png")
        assert [await frame.locator("img[alt=pixel]").count() for frame in page.frames] == [0] * len(page.frames)
