"""Fetch, HTTP and WebSearch, against a server on loopback."""

import json
from urllib.parse import parse_qs, urlsplit

import pytest

from stead import ToolError, TransientError
from stead.builtins import HTTP, Fetch, WebSearch
from stead.net import NoAnswer
from stead.testing import Call, Reply
from tests.harness import make_agent

HTML = {"Content-Type": "text/html"}


async def test_page_comes_as_readable_text(site, call):
    page = """<?xml version="1.0" encoding="utf-8"?><title>Kettles</title><style>p {color: red}</style>
        <h1>Prices</h1><script>track()</script><p hidden>Unseen</p><p>See <a href="terms">the terms</a>.</p>
        <table><tr><th>Item</th><th>Price</th></tr><tr><td>Kettle</td><td>€120</td></tr></table>"""
    site.pages["/shop/"] = (200, HTML, page.encode())
    text = await call(Fetch(allow=[site.host]), "fetch_page", url=f"{site.url}/shop/")

    assert [line.strip() for line in text.splitlines() if line] == [
        *(f"URL: {site.url}/shop/", "Kettles", "Prices", f"See [the terms]({site.url}/shop/terms)."),
        *("Item | Price", "Kettle | €120"),
    ]


@pytest.mark.parametrize(
    ("kind", "body", "text"),
    [
        ("text/html; charset=koi8-r", "<p>чай".encode("koi8-r"), "чай"),
        ("text/html", '<meta charset="shift_jis"><p>お茶'.encode("shift_jis"), "お茶"),
        ("text/html; charset=nonsense", "<p>café".encode(), "café"),
        ("text/plain; charset=zlib", "café noir".encode("cp1252"), "café noir"),
        ("text/plain", "café".encode("cp1252"), "café"),
        ("text/plain", "café".encode("utf-16"), "café"),
        ("application/json", b'{"a": "<b>"}', '{"a": "<b>"}'),
        ("text/html", b"", "[The page has no text.]"),
        ("text/html", b'<p style="margin-top:99999999999em;padding-left:99999999999em">far', "far"),
        ("text/html", b"<div>" * 200 + b"deep", "deep"),
    ],
)
async def test_awkward_page_is_read(site, call, kind, body, text):
    site.pages["/"] = (200, {"Content-Type": kind}, body)
    assert (await call(Fetch(allow=[site.host]), "fetch_page", url=site.url)).partition("\n\n")[2] == text


async def test_long_page_comes_in_parts_and_says_where_it_was_cut(site, call):
    site.pages["/"] = (200, {}, b"a" * 200 + b"b" * 1000)
    fetch = Fetch(allow=[site.host], max_characters=200, max_bytes=250)

    assert (await call(fetch, "fetch_page", url=site.url)).endswith("call again with start=200.]")
    rest = await call(fetch, "fetch_page", url=site.url, start=200)
    assert rest.endswith(f"\n{'b' * 50}\n[The page goes on, but only its first 250 bytes are fetched.]")


@pytest.mark.parametrize(
    ("page", "error", "message"),
    [
        ((404, {}, b""), ToolError, "404"),
        ((503, {}, b""), TransientError, "503"),
        ((200, {"Content-Type": "image/png"}, b"\x89PNG\0\0"), ToolError, "image/png"),
        ((200, {"Content-Encoding": "gzip"}, b"not gzip"), TransientError, "broke off"),
    ],
)
async def test_page_that_cannot_be_read_is_an_error(site, call, page, error, message):
    site.pages["/"] = page
    with pytest.raises(error, match=message):
        await call(Fetch(allow=[site.host]), "fetch_page", url=site.url)


async def test_api_write_waits_for_approval_and_its_secret_stays_hidden(stead, site, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "token-of-the-shop")
    site.pages["/orders"] = lambda handler: handler.send(200, {}, handler.headers["authorization"].encode())
    api, url = HTTP(allow=[site.host], headers={"Authorization": "Bearer {SHOP_TOKEN}"}), f"{site.url}/orders"
    unlisted = Call("http_send", method="DELETE", url="http://unlisted.test/")
    script = [
        Reply(Call("http_get", url=url)),
        Reply(unlisted, Call("http_send", method="POST", url=url, body={"n": 1})),
    ]
    run = await stead.start(make_agent(api), [*script, "Done."])

    review = await stead.review(run)
    assert review["preview"] == f'POST {url}\n\n{{"n":1}}'
    assert [request.method for request in site.requests] == ["GET"]
    await stead.decide(review)
    (effect,) = (await stead.ended(run))["effects"]

    sent = site.requests[1]
    assert (sent.body, sent.headers["authorization"]) == (b'{"n":1}', "Bearer token-of-the-shop")
    assert (effect["outcome"], effect["idempotency_key"]) == ("done", sent.headers["idempotency-key"])
    assert "Bearer [secret]" in stead.results(1)[0].text
    assert "not on the allow-list" in stead.results()[0].text
    assert not any(b"token-of-the-shop" in request.raw for request in stead.model.requests)


@pytest.mark.parametrize(
    ("page", "outcome"), [((422, {}, b"no"), "failed"), ((500, {}, b""), "unknown"), (id, "unknown")]
)
async def test_api_write_is_sent_once_and_failed_only_when_the_server_refused_it(stead, site, page, outcome):
    site.pages["/"] = page
    api = HTTP(allow=[site.host], options={"http_send": {"approval": "never"}})
    run = await stead.start(make_agent(api), [Reply(Call("http_send", method="PUT", url=site.url, body="x")), "Done."])
    await (stead.review(run) if outcome == "unknown" else stead.ended(run))

    assert [effect["outcome"] for effect in (await stead.run(run))["effects"]] == [outcome]
    assert len(site.requests) == 1


@pytest.mark.parametrize(
    ("page", "raised"),
    [
        *(((status, {}, b""), ToolError) for status in (400, 401, 404, 409, 422, 429)),
        *(((status, {}, b""), NoAnswer) for status in (406, 408, 424, 460, 499, 503)),
        *(((status, {"Location": "/next"}, b""), NoAnswer) for status in (307, 308)),
        ((200, {"Content-Encoding": "gzip"}, b"not gzip"), NoAnswer),
        ((200, {"Content-Length": 100}, b"short"), NoAnswer),
    ],
)
async def test_only_a_refusal_shows_that_an_api_write_did_nothing(site, call, page, raised):
    site.pages["/"] = page

    with pytest.raises(raised):
        await call(HTTP(allow=[site.host]), "http_send", method="POST", url=site.url)
    assert len(site.requests) == 1


@pytest.mark.parametrize("page", [(303, {"Location": "http://unlisted.test/"}, b""), (200, {}, b"x" * 5000)])
async def test_api_write_that_redirects_or_answers_at_length_is_done(site, call, page):
    site.pages["/"] = page

    shown = await call(HTTP(allow=[site.host], max_bytes=100), "http_send", method="POST", url=site.url)

    assert shown.startswith(f"Status {page[0]}")
    assert len(site.requests) == 1


@pytest.mark.parametrize("page", [(502, {}, b""), (500, {}, b""), id])
@pytest.mark.parametrize(("toolset", "name"), [(HTTP, "http_get"), (Fetch, "fetch_page")])
async def test_get_that_is_declared_a_write_does_not_claim_that_it_did_nothing(site, call, toolset, name, page):
    site.pages["/"] = page

    with pytest.raises(NoAnswer):
        await call(toolset(allow=[site.host], options={name: {"effect": "write"}}), name, url=site.url)


async def test_search_sends_the_query_as_text_and_bounds_the_results(site, call):
    results = [
        {"title": f"Result {n}", "url": f"https://{n}.test", "content": "x" * 900 if n else None} for n in range(9)
    ]
    site.pages["/searx/search"] = (200, {}, json.dumps({"results": results}).encode())
    search = WebSearch(url=f"http://me:hunter22@{site.host}/searx/", results=2)
    found = await call(search, "web_search", query="tea & format=csv")

    assert [(each["title"], len(each["content"])) for each in found] == [("Result 0", 0), ("Result 1", 500)]
    assert parse_qs(urlsplit(site.requests[0].path).query) == {
        "q": ["tea & format=csv"],
        "format": ["json"],
        "pageno": ["1"],
    }
    assert site.requests[0].headers["authorization"] == "Basic bWU6aHVudGVyMjI="


@pytest.mark.parametrize(
    ("page", "message"),
    [
        ((403, {}, b""), "search.formats"),
        ((200, HTML, b"<p>"), "not SearXNG's JSON"),
        ((200, {}, b"[]"), "not SearXNG's JSON"),
        ((302, {"Location": "http://elsewhere.test"}, b""), "not on the allow-list"),
    ],
)
async def test_search_server_that_is_set_up_wrongly_is_explained(site, call, page, message):
    site.pages["/search"] = page
    with pytest.raises(ToolError, match=message):
        await call(WebSearch(url=site.url), "web_search", query="tea")
