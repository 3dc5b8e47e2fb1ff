"""Which API a client calls, and with which key."""

from typing import Any

import httpx2

from stead.core.errors import SteadError
from stead.local.state import read_env
from stead.settings import Settings

# Longer than a long poll, and than three of a stream's keep-alives.
_TIMEOUT = httpx2.Timeout(50, connect=5, pool=None)


def http_options(url: str | None, api_key: str | None) -> dict[str, Any]:
    """The arguments for an HTTP client."""
    if url is None or api_key is None:
        url, api_key = _find(url, api_key)
    api_key = api_key.strip()
    if not (api_key and api_key.isascii() and api_key.isprintable()):
        raise SteadError("The API key (STEAD_API_KEY) is empty, or holds a character that a key cannot have.")
    base = _parse(url)
    return {
        "base_url": base,
        "headers": {"Authorization": f"Bearer {api_key}"},
        "timeout": _TIMEOUT,
        # Streams and waits each hold a connection, and must not keep a decision from being sent.
        "limits": httpx2.Limits(max_connections=None, max_keepalive_connections=20),
        # A proxy that the environment names cannot reach this machine's loopback.
        "trust_env": not (base.scheme == "http" and base.host in ("127.0.0.1", "localhost", "::1")),
    }


def _find(url: str | None, api_key: str | None) -> tuple[str, str]:
    settings = Settings.load()
    local = read_env(settings.home) or {}
    if url is None and not (url := settings.url or local.get("STEAD_URL")):
        raise SteadError(f"No stack is running on {settings.home}. Start one with `stead up`, or set STEAD_URL.")
    if api_key is None:
        # The local stack's key goes to no other server.
        is_local = url.rstrip("/") == local.get("STEAD_URL")
        api_key = settings.api_key
        if not api_key and is_local:
            api_key = local["STEAD_API_KEY"]
        if not api_key:
            raise SteadError(f"Set STEAD_API_KEY to a key for {_parse(url)}.")
    return url, api_key


def _parse(url: str) -> httpx2.URL:
    try:
        base = httpx2.URL(url.strip().rstrip("/"))
    except (httpx2.InvalidURL, UnicodeError):
        base = httpx2.URL()
    usable = base.scheme in ("http", "https") and base.host and "%" not in base.host and 0 < (base.port or 80) < 65536
    if not usable or base.userinfo or base.query or base.fragment:
        raise SteadError(
            "The API's URL (STEAD_URL) must look like https://stead.example.com, with no password and no query."
        )
    return base
