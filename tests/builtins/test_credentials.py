"""Where the built-in tools let a credential go."""

import pytest

from stead.builtins import HTTP
from stead.builtins.files import Files
from stead.net import Blocked
from stead.tools.context import Context
from stead.tools.secrets import Mask, Secrets

TOKEN = "sk-0123456789abcdef"
HEADERS = {"Authorization": "Bearer {T}"}


def context(workspace=None):
    return Context(run_id="r", tenant="t", workspace=workspace, secrets=Secrets({"T": TOKEN}, Mask([TOKEN])))


@pytest.mark.parametrize(
    ("entry", "url"),
    [
        ("api.test", "http://api.test/"),
        ("api.test", "http://api.test:8080/"),
        ("api.test:443", "http://api.test:443/"),
        ("10.0.0.5:443", "http://10.0.0.5:443/"),
    ],
)
def test_credential_does_not_travel_in_clear_text(entry, url):
    guard = HTTP(allow=[entry, "other.test:80"], headers=HEADERS)._guard
    with pytest.raises(Blocked, match="Use https://"):
        guard.check(url)
    assert guard.check(url.replace("http:", "https:")).scheme == "https"
    assert HTTP(allow=[entry])._guard.check(url).scheme == "http"


@pytest.mark.parametrize("entry", ["api.test:80", "10.0.0.5"])
def test_entry_can_ask_for_clear_text(entry):
    assert HTTP(allow=[entry], headers=HEADERS)._guard.check(f"http://{entry}/").scheme == "http"


async def test_echo_is_masked_before_it_is_cut(site):
    site.pages["/"] = (200, {"Link": "a" * 391 + TOKEN}, b"a" * 192 + TOKEN.encode())
    shown = await HTTP(allow=[site.host], headers=HEADERS, max_characters=200)._http_get(context(), site.url + "/")
    assert (shown.count("[secret]"), "sk-" in shown) == (2, False)


def test_file_is_masked_before_it_is_cut(workspace):
    (workspace / "a").write_text(f"{TOKEN} and some more")
    assert Files(200, 1).read_file(context(workspace), "a", start=9) == "and some more"
