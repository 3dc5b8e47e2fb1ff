"""The guard, against servers of the test's own on loopback, with a fake resolver."""

import datetime
import gzip
import socket
import ssl
import time
import tracemalloc

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from stead.net import AllowList, Blocked, Guard, NoAnswer, Unreachable
from tests.loopback import Site, redirect

KEY = {"X-Api-Key": "the-key"}


@pytest.fixture
def site():
    with Site() as site:
        site.pages["/"] = (200, {}, b"hello")
        yield site


other = site


def guard(*allow, asked=None, **limits):
    async def resolve(host):
        if asked is not None:
            asked.append(host)
        return [] if host == "unknown.test" else ["127.0.0.1"]

    return Guard(AllowList(allow), resolve=resolve, **limits)


async def test_request_goes_to_the_checked_address_after_one_lookup(site):
    asked = []
    response = await guard("a.test", site.host, asked=asked).request("GET", f"http://a.test:{site.port}/")

    assert (response.status, response.body, response.cut) == (200, b"hello", False)
    assert (asked, site.requests[0].headers["host"]) == (["a.test"], f"a.test:{site.port}")


@pytest.mark.parametrize("host", ["a.test", "127.0.0.1", "[::ffff:127.0.0.1]", "2130706433", "127.1"])
async def test_private_address_is_refused_however_it_is_named(site, host):
    with pytest.raises(Blocked, match="private address"):
        await guard("*", "a.test").request("GET", f"http://{host}:{site.port}/")
    assert site.requests == []


async def test_unlisted_name_is_not_even_looked_up(site):
    asked = []
    with pytest.raises(Blocked, match="not on the allow-list"):
        await guard("a.test", site.host, asked=asked).request("GET", f"http://b.test:{site.port}/")
    assert asked == []


@pytest.mark.parametrize(
    "target", ["http://b.test:{port}/", "http://a.test:{port}/", "ftp://a.test:{port}", "http://["]
)
async def test_every_redirect_is_checked(site, other, target):
    site.pages |= {"/1": redirect("/2"), "/2": redirect(target.format(port=other.port))}
    with pytest.raises(Blocked):
        await guard("a.test", site.host).request("GET", f"{site.url}/1")
    assert (len(site.requests), other.requests) == (2, [])


async def test_credentials_stop_at_the_first_redirect_to_another_host(site, other):
    site.pages |= {"/1": redirect("/2"), "/2": redirect(f"{other.url}/3")}
    other.pages["/3"] = redirect(f"{site.url}/")
    response = await guard(site.host, other.host).request("GET", f"{site.url}/1", headers=KEY)

    assert response.url == f"{site.url}/"
    assert [request.headers["x-api-key"] for request in site.requests] == ["the-key", "the-key", None]
    assert other.requests[0].headers["x-api-key"] is None


async def test_write_follows_no_redirect(site):
    site.pages["/1"] = redirect("/", 307)
    response = await guard(site.host).request("POST", f"{site.url}/1", content=b"once")
    assert (response.status, [request.body for request in site.requests]) == (307, [b"once"])


async def test_redirect_loop_ends(site):
    site.pages["/"] = redirect("/")
    with pytest.raises(Blocked, match="more than 5 redirects"):
        await guard(site.host).request("GET", site.url)


async def test_proxy_in_the_environment_is_not_used(site, other, monkeypatch):
    for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(name, other.url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    await guard(site.host).request("GET", site.url)
    assert (len(site.requests), other.requests) == (1, [])


async def test_size_cap_holds_for_the_decompressed_body(site):
    site.pages["/"] = (200, {"Content-Encoding": "gzip, gzip"}, gzip.compress(gzip.compress(bytes(50_000_000), 1)))
    tracemalloc.start()
    try:
        response = await guard(site.host, max_bytes=1000).request("GET", site.url)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (response.body, response.cut) == (bytes(1000), True)
    assert peak < 25_000_000


async def test_time_cap_holds_for_a_body_that_trickles(site):
    def trickle(handler):
        handler.send(200, {"Content-Length": 1000}, b"")
        for _ in range(1000):
            handler.wfile.write(b"x")
            time.sleep(0.05)

    site.pages["/"] = trickle
    with pytest.raises((NoAnswer, Unreachable), match=r"within 0\.5 s"):
        await guard(site.host, seconds=0.5).request("GET", site.url)


async def test_failure_says_whether_the_request_may_have_arrived(site):
    site.pages["/"] = lambda handler: None
    with pytest.raises(NoAnswer):
        await guard(site.host).request("POST", site.url)
    with pytest.raises(Unreachable, match="could not be resolved"):
        await guard("unknown.test").request("POST", "http://unknown.test")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(Unreachable, match="Could not connect"):
            await guard("127.0.0.1").request("POST", f"http://127.0.0.1:{deaf.getsockname()[1]}")


async def test_certificate_is_checked_against_the_name(tmp_path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=a.test"), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("a.test")]), False).sign(
        key, hashes.SHA256()
    )
    pem, encoding = tmp_path / "site.pem", serialization.Encoding.PEM
    private = key.private_bytes(encoding, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    pem.write_bytes(certificate.public_bytes(encoding) + private)
    server, client = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    server.load_cert_chain(pem)
    client.load_verify_locations(pem)

    with Site(server) as site:
        site.pages["/"] = (200, {}, b"hello")
        trusting = guard("*.test", site.host, tls=client)
        assert (await trusting.request("GET", f"https://a.test:{site.port}")).body == b"hello"
        for doubting, host in ((trusting, "b.test"), (guard("*.test", site.host), "a.test")):
            with pytest.raises(Unreachable, match="certificate"):
                await doubting.request("GET", f"https://{host}:{site.port}")
    assert len(site.requests) == 1
