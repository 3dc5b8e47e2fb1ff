"""The body and the signature of a delivery. No I/O."""

import base64
import hmac
import html
from datetime import UTC, datetime
from typing import Any

from stead.core.redact import redact
from stead.core.text import dumps, visible
from stead.store.deliveries import Claim

_SLACK_TEXT_LIMIT = 3000
SLACK_TITLES = {
    "call": "A call waits for approval",
    "plan": "A plan waits for approval",
    "budget": "A run asks for a larger budget",
    "question": "A question waits for an answer",
    "outcome": "A write has an unknown outcome",
}


def body(claim: Claim, public_url: str | None) -> bytes:
    link = console_link(public_url, claim.data) if public_url else None
    if claim.format == "slack":
        return dumps(slack(claim.type, claim.data, link)).encode()
    timestamp = f"{claim.created_at.astimezone(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
    return dumps({"type": claim.type, "timestamp": timestamp, "data": {**claim.data, "url": link}}).encode()


def console_link(public_url: str, data: dict[str, Any]) -> str:
    console = public_url.rstrip("/")
    if "review_id" in data:
        return f"{console}/#/reviews/{data['review_id']}"
    return f"{console}/#/runs/{data['run_id']}"


def headers(claim: Claim, content: bytes, now: float) -> dict[str, str]:
    """Sign a delivery, and return its headers as the Standard Webhooks specification has them."""
    key = base64.b64decode(claim.secret.removeprefix("whsec_"))
    signature = hmac.digest(key, f"{claim.id}.{int(now)}.".encode() + content, "sha256")
    return {
        "content-type": "application/json",
        "webhook-id": claim.id,
        "webhook-timestamp": str(int(now)),
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }


def slack(type: str, data: dict[str, Any], link: str | None) -> dict[str, Any]:
    """Write an event as a Slack message.

    Only Stead's own words go where Slack reads markup. Everyone else's go in `plain_text`.
    """
    facts = {"Agent": data["agent"], "Business id": redact(data["business_id"] or ""), "Run": data["run_id"]}
    if type == "run.ended":
        title = f"A run ended: {', '.join(filter(None, [data['status'], data['reason']]))}"
        lines = {"": data["detail"]}
    else:
        lines = {"": data["summary"], "Why: ": data["why"], "Risk: ": data["risk"]}
        if type in ("review.opened", "review.reminder"):
            title = SLACK_TITLES[data["kind"]]
            if data.get("user"):
                title = "A call waits for its user to confirm"
            if data.get("count", 1) > 1:
                facts["Approvals"] = f"{data['approvals']} of {data['count']}"
            if type == "review.reminder":
                title = f"Reminder: {title}"
                facts["Escalated to"] = data["escalate_to"]
            facts["Expires"] = f"{datetime.fromisoformat(data['expires_at']).astimezone(UTC):%Y-%m-%d %H:%M} UTC"
        else:
            title = "A review expired undecided"
    blocks: list[dict[str, Any]] = [{"type": "header", "text": slack_text(title)}]
    for label, text in lines.items():
        if text and text.strip():
            blocks.append({"type": "section", "text": slack_text(label + text)})
    elements = [slack_text(f"{name}: {fact}") for name, fact in facts.items() if fact]
    blocks.append({"type": "context", "elements": elements})
    if link:
        blocks.append(slack_link(link))
    return {"text": title, "blocks": blocks, "unfurl_links": False, "unfurl_media": False}


def slack_link(link: str) -> dict[str, Any]:
    markup = f"<{html.escape(link, quote=False)}|Open in Stead>"
    return {"type": "section", "text": {"type": "mrkdwn", "text": markup, "verbatim": True}}


def fits_in_slack(text: str) -> bool:
    """Whether `slack_text` leaves this text uncut."""
    return bool(slack_text(text)["text"] == _escaped(text))


def _escaped(text: str) -> str:
    return html.escape(visible(text, keep="\n"), quote=False)


def slack_text(text: str) -> dict[str, Any]:
    """A text object in which Slack reads no markup, cut to Slack's limit."""
    escaped = _escaped(text)
    # Counted in UTF-16 units, which is within the limit however Slack counts a character.
    units = escaped.encode("utf-16-le")
    if len(units) > _SLACK_TEXT_LIMIT * 2:
        escaped = units[: (_SLACK_TEXT_LIMIT - 1) * 2].decode("utf-16-le", errors="ignore")
        if escaped.rfind("&") > escaped.rfind(";"):
            escaped = escaped[: escaped.rfind("&")]
        escaped += "…"
    return {"type": "plain_text", "text": escaped, "emoji": False}
