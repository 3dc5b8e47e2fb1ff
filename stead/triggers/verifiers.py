"""Checks that a delivery comes from whoever holds the webhook's secret, in the way that each sender signs."""

import base64
import binascii
import hashlib
import hmac
import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from stead.core.errors import Unauthenticated, Unavailable
from stead.core.triggers import Verifier

TOLERANCE_SECONDS = 300


@dataclass(frozen=True)
class Received:
    headers: Mapping[str, str]
    """By their names in lower case, with their bytes read as Latin-1."""
    body: bytes
    now: float

    def header(self, name: str) -> str:
        if value := self.headers.get(name.lower(), "").strip():
            return value
        raise Unauthenticated(f"The request lacks the header {name}.")


@dataclass(frozen=True)
class Verified:
    event_id: str | None
    """The sender's id, which a repeat of the delivery has too."""
    challenge: str | None = None
    """To be sent back. The request only tests the address, and is not stored."""


def verify(verifier: Verifier, secret: str, received: Received) -> Verified:
    """Raises `Unauthenticated`. The sender chose the body's size, so use a thread."""
    return _VERIFIERS[verifier](secret, received)


def parse_json(body: bytes) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        return None


def _github(secret: str, received: Received) -> Verified:
    signature = received.header("X-Hub-Signature-256")
    _require_match(f"sha256={_hmac(secret.encode(), received.body).hex()}", [signature])
    return Verified(received.headers.get("x-github-delivery"))


def _stripe(secret: str, received: Received) -> Verified:
    parts = [part.strip().partition("=") for part in received.header("Stripe-Signature").split(",")]
    timestamp = next((value for name, _, value in parts if name == "t"), "")
    _require_recent(timestamp, received.now)
    expected = _hmac(secret.encode(), f"{timestamp}.".encode() + received.body).hex()
    _require_match(expected, [value for name, _, value in parts if name == "v1"])
    return Verified(_text_field(parse_json(received.body), "id"))


def _slack(secret: str, received: Received) -> Verified:
    timestamp = received.header("X-Slack-Request-Timestamp")
    _require_recent(timestamp, received.now)
    expected = _hmac(secret.encode(), f"v0:{timestamp}:".encode() + received.body).hex()
    _require_match(f"v0={expected}", [received.header("X-Slack-Signature")])
    document = parse_json(received.body)
    if _text_field(document, "type") == "url_verification":
        return Verified(None, challenge=_text_field(document, "challenge"))
    return Verified(_text_field(document, "event_id"))


def _standard(secret: str, received: Received) -> Verified:
    event_id = received.header("webhook-id")
    timestamp = received.header("webhook-timestamp")
    _require_recent(timestamp, received.now)
    signed = f"{event_id}.{timestamp}.".encode("latin-1") + received.body
    expected = base64.b64encode(_hmac(_standard_key(secret), signed)).decode()
    _require_match(f"v1,{expected}", received.header("webhook-signature").split())
    return Verified(event_id)


def _standard_key(secret: str) -> bytes:
    encoded = secret.removeprefix("whsec_").rstrip("=")
    try:
        key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except (binascii.Error, ValueError):
        key = b""
    if not key:
        raise Unavailable(
            "The webhook's secret is not in the form of Standard Webhooks: whsec_ and base64.", retry_after=60
        )
    return key


def _bearer(secret: str, received: Received) -> Verified:
    scheme, _, token = received.header("Authorization").partition(" ")
    # Their hashes are compared, so that the time taken does not depend on the secret's length.
    given = hashlib.sha256(token.strip().encode("latin-1")).digest()
    if not hmac.compare_digest(given, hashlib.sha256(secret.encode()).digest()) or scheme.lower() != "bearer":
        raise Unauthenticated("Send the webhook's secret, as `Authorization: Bearer SECRET`.")
    return Verified(received.headers.get("idempotency-key"))


def _hmac(key: bytes, signed: bytes) -> bytes:
    return hmac.digest(key, signed, "sha256")


def _require_match(expected: str, signatures: Iterable[str]) -> None:
    """A sender that is changing its secret signs with each."""
    if not any(hmac.compare_digest(expected.encode(), signature.encode()) for signature in signatures):
        raise Unauthenticated("The signature does not match the body. Check the webhook's secret.")


def _require_recent(timestamp: str, now: float) -> None:
    if not re.fullmatch(r"[0-9]{1,12}", timestamp):
        raise Unauthenticated("The signature has no timestamp in Unix seconds.")
    if abs(now - int(timestamp)) > TOLERANCE_SECONDS:
        raise Unauthenticated(f"The signature's timestamp is more than {TOLERANCE_SECONDS} s from this server's time.")


def _text_field(document: Any, name: str) -> str | None:
    if isinstance(document, dict) and isinstance(document.get(name), str):
        return str(document[name])
    return None


_VERIFIERS: dict[Verifier, Callable[[str, Received], Verified]] = {
    "github": _github,
    "stripe": _stripe,
    "slack": _slack,
    "standard": _standard,
    "bearer": _bearer,
}
