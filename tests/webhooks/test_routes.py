"""Making, listing and deleting webhooks, and the operator's settings."""

import asyncio

import pytest

from stead.core.errors import SteadError
from stead.settings import Settings


async def test_secret_is_shown_once_and_a_list_hides_credentials_in_urls(hooks):
    made = [await hooks.add("/hook?token=hush"), await hooks.add("/services/hush", format="slack")]

    listed = (await hooks.api.get("webhooks"))["items"]

    assert [hook["url"] for hook in listed] == [f"{hooks.site.url}/hook?…", f"{hooks.site.url}/…"]
    assert (made[0]["secret"][:6], made[0]["secret"] != made[1]["secret"]) == ("whsec_", True)
    assert "secret" not in listed[0]
    assert (await hooks.stead.get("webhooks", tenant=hooks.tenant))["items"] == listed
    assert [(await hooks.api.http.delete(f"/v1/webhooks/{made[0]['id']}")).status_code for _ in "12"] == [204, 404]
    assert (await hooks.api.get("webhooks"))["items"] == listed[1:]


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("https://{}/hook", "private address"),
        ("http://{}/hook", "Use https://"),
        ("https://ann:hush@{}/hook", "user name or password"),
        ("ftp://{}/hook", "pattern"),
        ("https://{}/a b", "pattern"),
        ("https://{}:1:x/hook", "not a valid URL"),
    ],
)
async def test_url_that_the_guard_would_block_is_refused_with_the_cause(stead, hooks, monkeypatch, url, cause):
    monkeypatch.setattr(stead.settings, "webhook_allow", [])

    assert cause in (await hooks.api.post("webhooks", url=url.format(hooks.site.host), expect=422))["detail"]


async def test_tenant_has_at_most_twenty_even_when_requests_race(hooks):
    body = {"url": hooks.site.url}

    answers = await asyncio.gather(*(hooks.api.http.post("/v1/webhooks", json=body) for _ in range(24)))

    assert sorted(answer.status_code for answer in answers) == [201] * 20 + [409] * 4


def test_settings_are_read_and_a_mistake_is_named(monkeypatch):
    monkeypatch.setenv("STEAD_WEBHOOK_ALLOW", "127.0.0.1:9000, localhost:9000")
    assert Settings.load().webhook_allow == ["127.0.0.1:9000", "localhost:9000"]

    monkeypatch.setenv("STEAD_WEBHOOK_ALLOW", "http://localhost")
    with pytest.raises(SteadError, match="STEAD_WEBHOOK_ALLOW: 'http://localhost' is not like"):
        Settings.load()
    monkeypatch.setenv("STEAD_PUBLIC_URL", "stead.example")
    with pytest.raises(SteadError, match="STEAD_PUBLIC_URL: give a URL like"):
        Settings.load()
