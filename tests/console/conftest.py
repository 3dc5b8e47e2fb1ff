"""One Chromium for all the console's tests. Each test fails on a script error, a CSP violation or a foreign request."""

import pytest
from playwright.async_api import expect

from tests.browser import new_page, open_browser
from tests.harness import unique

expect.set_options(timeout=60_000)


@pytest.fixture(scope="session")
async def browser():
    async with open_browser() as browser:
        yield browser


@pytest.fixture
def tenant():
    """Other tests leave reviews open, so each of these has an inbox of its own."""
    return unique("tenant")


@pytest.fixture
async def ann(stead, tenant):
    return await stead.key_for(tenant, roles=("submit", "review", "admin"), name="Ann")


@pytest.fixture
async def visit(stead, browser):
    """`await visit(api, "runs")` is that page, signed in as that key. With None for a key, nobody is signed in.

    With `sso=`, it is the console of the API that has single sign-on, and the provider's own pages may load too.
    """
    pages, faults = [], []

    async def visit(api, path="", *, sso=None, **options):
        url = sso.url if sso else stead.url

        def note_request(request):
            if sso and any(each.startswith(f"{sso.provider.url}/") for each in (request.url, page.url)):
                return
            if not request.url.startswith(f"{url}/"):
                faults.append(f"A request left the origin: {request.url}")

        pages.append(page := await new_page(browser, **options))
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("request", note_request)
        await page.expose_function("violated", faults.append)
        await page.add_init_script("addEventListener('securitypolicyviolation', (e) => violated(e.violatedDirective))")
        if api:
            answer = await page.request.post(f"{url}/console/session", headers={"Authorization": f"Bearer {api.key}"})
            await page.add_init_script(f"localStorage.setItem('stead-csrf', '{(await answer.json())['csrf']}')")
        await page.goto(f"{url}/#/{path}")
        return page

    yield visit
    for page in pages:
        await page.close()
    assert faults == []
