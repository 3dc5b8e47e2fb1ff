"""The example's page, in Chromium, from another origin than the API's."""

import asyncio
import runpy
import socket
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import httpx2
import uvicorn
from playwright.async_api import expect

from stead import Client
from stead.api.app import serving
from stead.cli import scripted
from tests.browser import open_page
from tests.valve import Valve

EXAMPLE = Path(__file__).parents[2] / "examples" / "support_chat"
MARKUP = "<img src=x onerror=alert(1)> Please cancel it."


@asynccontextmanager
async def website(stead, key):
    """Serve the example's backend, and an API that admits its origin. Yields that origin."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        settings = stead.settings.model_copy(update={"cors_origins": [origin]})
        async with serving(settings, "127.0.0.1", 0, stead.temporal) as url:
            with Client(url, key) as client:
                app = runpy.run_path(str(EXAMPLE / "backend.py"))["website"](client)
                server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", ws="none"))
                running = asyncio.create_task(asyncio.to_thread(server.run, [listener]))
                try:
                    yield origin
                finally:
                    server.should_exit = True
                    await running


async def test_customer_chats_across_runs_and_confirms_a_cancellation(stead):
    example = runpy.run_path(str(EXAMPLE / "agents.py"))
    order = example["ORDERS"]["A-17"]
    valve = Valve()
    stead.model.script(partial(scripted._answer, EXAMPLE / "cases.yaml"))
    await stead.serve(example["support_chat"], http_client=httpx2.AsyncClient(transport=valve))
    shop = await stead.key_for("globex", ["submit"])
    patiently = {"timeout": 60_000}

    async with website(stead, shop.key) as origin, open_page() as page:
        await page.goto(origin)
        valve.passes.release()
        await page.get_by_role("button", name="Where is my order A-17?").click()
        await expect(page.locator("#preview")).to_contain_text("Your kettle", **patiently)
        await expect(page.locator("#log .assistant")).to_have_count(0)
        for _ in range(3):
            valve.passes.release()
        await expect(page.locator("#log .assistant")).to_contain_text("by the end of the week", **patiently)

        await page.get_by_label("Your message").fill(MARKUP)
        await page.keyboard.press("Enter")
        await expect(page.locator(".confirmation")).to_contain_text("You get $115 back", **patiently)
        await page.reload()
        await expect(page.locator("#log .user")).to_have_text(["Where is my order A-17?", MARKUP], **patiently)
        assert order.status == "not yet shipped"

        await stead.sql("UPDATE tokens SET expires_at = now()")  # The page reads the 401, and gets a new token.
        await page.get_by_role("button", name="Confirm").click()
        await expect(page.locator("#log .assistant").last).to_contain_text("is cancelled", **patiently)
        await expect(page.locator(".confirmation")).to_contain_text("Confirmed")
        await expect(page.locator("#problem")).to_be_hidden()

    assert order.status == "cancelled"
    assert all(request.system.startswith("You help the customers of Globex") for request in stead.model.requests)
    (review,) = (await shop.get("reviews"))["items"]
    assert review["decision"]["by"] == "ann"
    await stead.ended(review["run_id"])
    await stead.http.delete("/v1/users/ann?tenant=globex")
    assert '"ann"' not in (await shop.http.get("/v1/reviews")).text
