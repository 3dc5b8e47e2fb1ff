"""What a message shows, and when it has buttons."""

import json
from datetime import UTC, datetime

import pytest

from stead.core.records import Decision, PlanStep, Review
from stead.slack.messages import Subject, card, takes_presses
from tests.slack.loopback import buttons, check_blocks, words

NOW = datetime(2026, 1, 1, tzinfo=UTC)
LINK = "<https://stead.example.com/#/reviews/rev_1|Open in Stead>"


def review(**changes):
    usual = {"kind": "call", "summary": "Refund A-17", "why": "It always asks.", "arguments": {"order": "A-17"}}
    return Review(id="rev_1", run_id="run_1", created_at=NOW, expires_at=NOW, **(usual | changes))


def shown(review, **options):
    message = card(Subject(review, "support", "case-1", erased=False), "https://stead.example.com", **options)
    check_blocks(message["blocks"])
    return message


def plan(count, **step):
    calls = [{"tool": "refund", "arguments": {"order": f"A-{number}"}} for number in range(count)]
    return {
        "kind": "plan",
        "arguments": {"steps": calls},
        "steps": [PlanStep(summary="", covered=True, **step)] * count,
    }


@pytest.mark.parametrize(
    "changes",
    [
        {"arguments": {"note": "word " * 700}},
        {"arguments": {"note": "<" * 800}},
        {"arguments": {"rows": list(range(100_000))}},
        {"arguments": {"to": "ann@example.com"}},
        {"arguments": {"login": {"password": "x"}}},
        {"defaults": {"card": "4242 4242 4242 4242"}},
        {"preview": "line\n" * 700},
        {"preview": "Mails ann@example.com"},
        {"warnings": ["word " * 700]},
        plan(40),
        plan(2, preview="Mails ann@example.com"),
    ],
)
def test_review_that_is_cut_or_redacted_has_just_the_link(changes):
    message = shown(review(**changes))

    assert not takes_presses(review(**changes))
    assert buttons(message) == {}
    assert "A-1" not in json.dumps(message)
    assert LINK in words(message)


def test_whole_review_shows_its_defaults_preview_and_warnings():
    changes = {"defaults": {"notify": True}, "preview": "Pays $5", "taint": "mail", "untrusted_arguments": ["order"]}
    message = shown(review(**changes, warnings=["It was refunded before."], revision=3))

    for text in ('"order": "A-17"', '"notify": true', "Pays $5", "Found only there: order", "refunded before"):
        assert text in words(message)
    assert buttons(message)["approve"]["value"] == "rev_1:3"


def test_plan_shows_each_step():
    message = shown(review(**plan(2, defaults={"notify": True}, preview="Pays $5")))

    assert 'Step 2: refund (you approve this)\n{\n  "order": "A-1",\n  "notify": true\n}' in words(message)
    assert "Preview of step 2:\nPays $5" in words(message)
    assert list(buttons(message)) == ["approve", "reject"]


def test_users_text_stays_text():
    markup = "<!channel> <https://example.com|*Approve*> :tada: \u202e"
    message = shown(review(summary=markup, why=markup, arguments={markup: markup}, preview=markup, reviewers=markup))

    assert message["text"] == "A call waits for approval"
    assert json.dumps(message).count("mrkdwn") == 1
    assert not set("<>\u202e") & set(words(message).replace(LINK, ""))


@pytest.mark.parametrize("kind", ["question", "outcome"])
def test_what_is_not_approved_or_rejected_has_no_buttons(kind):
    assert buttons(shown(review(kind=kind))) == {}
    assert not takes_presses(review(kind=kind))


def test_approved_edit_replaces_what_was_asked_for():
    decision = Decision(verdict="approve", arguments={"order": "B-2"}, at=NOW, via="api")

    text = words(shown(review(status="decided", decision=decision, preview="Refunds A-17")))

    assert '"order": "B-2"' in text
    assert "A-17" not in text


def test_channel_that_the_tenant_has_lost_gets_no_content():
    message = shown(review(), link_only=True)

    assert buttons(message) == {}
    assert "A-17" not in words(message)
