"""The allow-list, as pure functions. Nothing here connects."""

from ipaddress import ip_address

import pytest

from stead.net import AllowList, Blocked, Guard

PRIVATE = """
0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 127.9.9.9 169.254.0.7 172.16.0.1 192.0.0.100 192.168.1.1 198.18.0.1 224.0.0.1
240.0.0.1 255.255.255.255 :: ::1 fe80::1 fec0::1 fd00::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:a00:1::
"""


@pytest.mark.parametrize("address", PRIVATE.split())
def test_private_address_is_refused_unless_listed(address):
    assert not AllowList(["*", "example.com"]).admits_address(ip_address(address), 80)
    assert AllowList([address.removeprefix("::ffff:")]).admits_address(ip_address(address), 80)


@pytest.mark.parametrize(
    "address", ["93.184.216.34", "2606:2800:220:1::1", "::ffff:93.184.216.34", "64:ff9b::5db8:d822"]
)
def test_public_address_needs_no_entry(address):
    assert AllowList(["example.com"]).admits_address(ip_address(address), 80)


@pytest.mark.parametrize(
    ("entry", "url", "admitted"),
    [
        ("example.com", "https://EXAMPLE.com./a", True),
        ("example.com", "https://www.example.com", False),
        ("example.com", "https://example.com.other.test", False),
        ("example.com", "https://example.com@other.test", False),
        ("example.com", "https://user:word@example.com", False),
        ("example.com", "https://other.test#@example.com", False),
        ("*.example.com", "https://a.b.example.com", True),
        ("*.example.com", "https://example.com", False),
        ("*.example.com", "https://badexample.com", False),
        ("example.com:443", "https://example.com", True),
        ("example.com:443", "http://example.com", False),
        ("bücher.example", "https://xn--bcher-kva.example", True),
        ("*.bücher.example", "https://www.bücher.example", True),
        ("10.0.0.0/24", "http://10.0.0.9:8080", True),
        ("10.0.0.0/24:80", "http://10.0.0.9:8080", False),
        ("[fd00::1]:8080", "http://[fd00::1]:8080", True),
        ("*.1", "http://10.0.0.1", False),
        *(
            ("*", url, False)
            for url in ["file:///a", "ftp://a.test", "a.test/b", "", "http://", "http://[", "http://a:0"]
        ),
        *(("*", url, False) for url in ["http://a.test:99999", "http://a.test/\r\nHost: b"]),
    ],
)
def test_url_is_matched_by_host_and_port(entry, url, admitted):
    guard = Guard(AllowList([entry]))
    if admitted:
        assert guard.check(url).scheme == url.partition(":")[0]
    else:
        with pytest.raises(Blocked):
            guard.check(url)


@pytest.mark.parametrize(
    "entry", ["", "https://example.com", "example.com/api", "a b", "ex*.com", "a.test:0", "10.0.0.1/24"]
)
def test_entry_that_could_never_match_is_refused(entry):
    with pytest.raises(ValueError, match="is not like"):
        AllowList([entry])
