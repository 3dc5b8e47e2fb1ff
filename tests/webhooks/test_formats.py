"""Slack messages, against the limits of Slack's Block Kit reference."""

import html
import re

from hypothesis import example, given, settings
from hypothesis import strategies as st

from stead.webhooks.formats import slack

PIECES = [
    "<!channel>",
    "<@U1>",
    "<https://a.example|Bank>",
    "@here",
    "&",
    "&amp;",
    ";",
    "😀",
    "\u202e",
    "\n",
    " ",
    "*a*",
]
texts = st.builds(lambda pieces, times: "".join(pieces) * times, st.lists(st.sampled_from(PIECES)), st.integers(1, 600))
ABOUT = {"agent": "support", "run_id": "run_1", "review_id": "rev_1", "kind": "call", "expires_at": "2027-01-01T10:00Z"}


def message(type, text, link=None):
    said = dict.fromkeys(("summary", "why", "risk", "detail"), text[:2000])
    return slack(type, {**ABOUT, **said, "business_id": text[:200], "status": "resolved", "reason": None}, link)


@settings(max_examples=60)
@given(st.sampled_from(["review.opened", "review.expired", "run.ended"]), texts)
@example("run.ended", "😀" * 2000)
@example("run.ended", "a" + "&" * 1999)
def test_users_text_stays_plain_text_within_the_limits(type, text):
    sent = message(type, text)

    assert sent["text"] == message(type, "Harmless.")["text"]
    assert (sent["unfurl_links"], sent["unfurl_media"]) == (False, False)
    for block in sent["blocks"]:
        for part in block.get("elements") or [block["text"]]:
            assert (part["type"], part["emoji"]) == ("plain_text", False)
            assert 0 < len(part["text"].encode("utf-16-le")) / 2 <= (150 if block["type"] == "header" else 3000)
            assert not re.search("[<>\u202e]|&(?!amp;|lt;|gt;)", part["text"])


def test_message_says_what_waits_and_links_to_the_console():
    blocks = message("review.opened", "Refund <b> & ann@example.com", "https://s.example/#/reviews/rev_1")["blocks"]

    assert [html.unescape(block["text"]["text"]) for block in blocks[:2]] == [
        "A call waits for approval",
        "Refund <b> & ann@example.com",
    ]
    assert [part["text"] for part in blocks[-2]["elements"]] == [
        "Agent: support",
        "Business id: Refund &lt;b&gt; &amp; [email]",
        "Run: run_1",
        "Expires: 2027-01-01 10:00 UTC",
    ]
    assert blocks[-1]["text"]["text"] == "<https://s.example/#/reviews/rev_1|Open in Stead>"
