"""Where a webhook may point: anywhere public over HTTPS, and at what the operator has listed."""

from stead.net import AllowList, Blocked, Guard
from stead.net.allow import as_address
from stead.settings import Settings

ATTEMPT_SECONDS = 15


def guard(settings: Settings) -> Guard:
    # An answer's body is never kept, so a webhook cannot be used to read a page.
    return Guard(AllowList(["*", *settings.webhook_allow]), ATTEMPT_SECONDS, max_bytes=0, confidential=True)


def check(settings: Settings, url: str) -> None:
    """Raise `Blocked` for a URL that a webhook may not use.

    A host name is looked up at each attempt and not here, since its addresses can change.
    """
    checking = guard(settings)
    parsed = checking.check(url)
    port = parsed.port or (443 if parsed.scheme == "https" else 80)
    if (address := as_address(parsed.host)) and not checking.allow.admits_address(address, port):
        raise Blocked(f"{address} is a private address.")
