"""Messages are posted once, and follow their reviews."""

import asyncio
import json

from stead import Ask
from stead.doctor.slack import findings
from tests.console.pages import Till, asked, refund
from tests.harness import eventually
from tests.slack.loopback import APP_TOKEN, buttons, words


async def test_message_follows_a_signal_a_cancel_an_escalation_an_expiry_and_an_erasure(stead, office):
    slack, api = office.slack, office.api
    asks = {"slow": Ask(group="finance", remind=0.5, escalate_to="managers"), "own": Ask(user=True)}
    till = Till(approval=lambda ctx, arguments: asks.get(arguments["order"], True))
    await stead.serve(till.agent)
    await office.start_replica()
    await office.start_replica()
    other = await stead.key_for(office.other_tenant)
    orders = [(api, "signalled"), (api, "cancelled"), (api, "own"), (other, "theirs")]
    signalled, cancelled, own, theirs = await asyncio.gather(
        *(asked(stead, key, till.agent, refund(order)) for key, order in orders)
    )
    for review, channel in [(signalled, "CREST"), (cancelled, "CREST"), (theirs, "COTHER")]:
        assert list(buttons(await slack.message(review, channel))) == ["approve", "reject"]
    slow = await asked(stead, api, till.agent, refund("slow"))

    await stead.workflow(signalled["run_id"]).signal("decide", {"review_id": signalled["id"], "verdict": "approve"})
    await api.post(f"runs/{cancelled['run_id']}/cancel")
    assert "signalled" in words(await slack.message(signalled, "CREST", "Approved by a signal"))
    assert buttons(await slack.message(cancelled, "CREST", "Withdrawn")) == {}

    await api.ended(signalled["run_id"])
    assert (await api.http.delete(f"/v1/runs/{signalled['run_id']}")).is_success
    assert "signalled" not in json.dumps(await slack.message(signalled, "CREST", "has been erased"))

    assert list(buttons(await slack.message(slow, "CMANAGERS"))) == ["approve", "reject"]
    await slack.message(slow, "CFINANCE", "Reminder")
    await stead.sql("UPDATE reviews SET expires_at = now() WHERE id = $1", slow["id"])
    await api.post(f"runs/{slow['run_id']}/cancel")  # It finds the review's time up, as the timer would.
    for channel in ("CFINANCE", "CMANAGERS"):
        assert "Escalated to: managers" in words(await slack.message(slow, channel, "Expired"))
    card, reminder = slack.messages["CFINANCE"]
    assert (reminder["thread_ts"], reminder["reply_broadcast"]) == (card["ts"], True)
    assert "The group managers may now decide too" in words(reminder)
    counts = {channel: len(messages) for channel, messages in slack.messages.items()}
    assert counts == {"CFINANCE": 2, "CMANAGERS": 1, "CREST": 2, "COTHER": 1}
    assert slack.about(own, "CREST") == []


async def test_post_is_made_once_through_a_429_a_lost_answer_and_a_crash(stead, office):
    slack, api = office.slack, office.api
    till = Till()
    await stead.serve(till.agent)
    await office.start_replica()
    await office.start_replica()
    slack.faults = {"chat.postMessage": ["429", "lost"]}

    async def is_up_to_date():
        return await stead.sql("SELECT FROM slack_reviews WHERE due_at IS NULL AND error IS NULL")

    review = await asked(stead, api, till.agent, refund())
    await eventually(is_up_to_date)
    refused, repeated = [at for method, at in slack.calls if method == "chat.postMessage"]
    assert repeated - refused >= 1

    # As a replica leaves things that dies between posting and recording it, once its claim has lapsed.
    await office.stop_replicas()
    await stead.sql("UPDATE slack_messages SET ts = NULL, shown = NULL")
    await stead.sql("UPDATE slack_reviews SET due_at = now(), claimed_until = now()")
    await api.decide(review)
    await office.start_replica()

    await slack.message(review, "CREST", "Approved by Kim")
    assert len(slack.messages["CREST"]) == 1


async def test_channel_that_refuses_holds_no_run_up_and_the_doctor_names_it(stead, office, caplog):
    slack, api = office.slack, office.api
    till = Till()
    await stead.serve(till.agent)
    await office.start_replica(slack_app_token="xapp-revoked")
    del slack.messages["CREST"]
    review = await asked(stead, api, till.agent, refund())

    async def has_given_up():
        await stead.sql("UPDATE slack_reviews SET changed_at = now() - interval '25 hours'")
        return await stead.sql("SELECT FROM slack_reviews WHERE due_at IS NULL AND error IS NOT NULL")

    await eventually(has_given_up)
    await eventually(lambda: "STEAD_SLACK_APP_TOKEN is mended. Slack answered invalid_auth" in caplog.text)
    settings = office.settings(slack_app_token=APP_TOKEN, slack_link_by_email=True)
    found = [(each.status, each.subject, each.text) async for each in findings(settings, stead.db)]
    invite = "Slack answered not_in_channel. Invite the app to the channel."
    assert [each for each in found if each[0] != "ok"] == [
        ("FAIL", "Slack", "The app lacks the scopes users:read, users:read.email. Add them, and reinstall it."),
        ("FAIL", "Slack channel CREST", invite),
        ("note", "Slack", f"Reviews that are not up to date there: 1. CREST: {invite}"),
    ]

    await api.decide(review)
    assert (await api.ended(review["run_id"]))["status"] == "resolved"
