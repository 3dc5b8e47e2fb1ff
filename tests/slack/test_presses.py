"""Whose press counts, by signed request and by Socket Mode."""

import pytest

from stead import Ask, AsyncClient
from stead.core.errors import SteadError
from tests.console.pages import Till, asked, refund
from tests.harness import eventually
from tests.slack.loopback import APP_TOKEN, TEAM, buttons, words


async def test_two_linked_people_approve_what_they_saw_and_nobody_else_counts(stead, office):
    slack, api = office.slack, office.api
    till = Till(approval=Ask(group="finance", count=2))
    await stead.serve(till.agent)
    await office.start_replica()
    ann, bo, gone = [await office.person(user, "finance") for user in ("UANN", "UBO", "UGONE")]
    await office.person("USALES", "sales")
    await office.person("UAPP", "finance", roles=("submit",))
    await office.person("UOTHER", "finance", tenant=office.other_tenant)
    await api.http.put(f"/v1/people/{gone.id}/disabled")
    review = await asked(stead, api, till.agent, refund())
    first = await slack.message(review, "CFINANCE", "Approvals: 0 of 2")

    assert await office.send(slack.press(first, "approve", "UANN"), secret="another") == 401
    assert await office.send(slack.press(first, "approve", "UANN"), age=600) == 401
    assert await office.send({"type": "block_actions", "actions": "none"}) == 200
    assert f"the team {TEAM} and the user UNEW" in await office.refusal(first, "approve", "UNEW")
    assert "not linked" in await office.refusal(first, "approve", "UANN", team="TELSEWHERE")
    assert "not linked" in await office.refusal(first, "approve", "UOTHER")
    assert "no review" in await office.refusal({**first, "channel": "COTHER"}, "approve", "UOTHER")
    assert "did not post" in await office.refusal({**first, "channel": "CREST"}, "approve", "UANN")
    assert "no longer have access" in await office.refusal(first, "approve", "UGONE")
    assert "role review" in await office.refusal(first, "approve", "UAPP")
    assert "in the group 'finance'" in await office.refusal(first, "reject", "USALES")
    assert await api.get(f"reviews/{review['id']}") == review

    await office.press(first, "approve", "UANN")
    await slack.message(review, "CFINANCE", f"Approved so far by {ann.email}")
    assert "approved this already" in await office.refusal(first, "approve", "UANN")

    await api.decide(review, arguments={"order": "A-17", "amount": 95})
    edited = await slack.message(review, "CFINANCE", "Approved so far by Kim.")
    assert '"amount": 95' in words(edited)
    for verdict in ("approve", "reject"):
        assert "edited since" in await office.refusal(first, verdict, "UBO")

    await office.press(edited, "approve", "UBO")
    settled = await slack.message(review, "CFINANCE", f"Approved by Kim, {bo.email}.")
    assert buttons(settled) == {}
    assert (await api.ended(review["run_id"]))["status"] == "resolved"
    assert till.paid == [("A-17", 95)]
    assert (await api.get(f"reviews/{review['id']}"))["decision"]["key_id"] == bo.id
    assert "Already decided" in await office.refusal(edited, "reject", "UANN")
    assert {channel: len(found) for channel, found in slack.messages.items() if found} == {"CFINANCE": 1}

    redacted = await asked(stead, api, till.agent, refund(order="for ann@example.com"))
    bare = await slack.message(redacted, "CFINANCE")
    assert buttons(bare) == {}
    assert "Decide it in Stead" in await office.refusal(bare, "approve", "UANN", value=f"{redacted['id']}:0")


async def test_socket_mode_takes_a_press_after_a_reconnection_and_a_confirmed_email_links(stead, office):
    slack, api = office.slack, office.api
    till = Till()
    await stead.serve(till.agent)
    await office.start_replica(slack_app_token=APP_TOKEN, slack_signing_secret=None, slack_link_by_email=True)
    ann, unlinked = await office.person(None), await office.person("UUNLINKED")
    await api.http.delete(f"/v1/people/{unlinked.id}/slack")
    confirmed = {"is_email_confirmed": True, "profile": {"email": ann.email.upper()}}
    slack.members = {
        "UANN": confirmed,
        "UGUEST": {**confirmed, "is_restricted": True},
        "UUNCONFIRMED": {**confirmed, "is_email_confirmed": False},
        "UUNLINKED": {**confirmed, "profile": {"email": unlinked.email}},
    }
    review = await asked(stead, api, till.agent, refund())
    message = await slack.message(review, "CREST")

    assert await office.send(slack.press(message, "approve", "UANN")) == 404
    for user, team in [("UGUEST", TEAM), ("UUNCONFIRMED", TEAM), ("UUNLINKED", TEAM), ("UANN", "TELSEWHERE")]:
        await slack.send_over_socket(slack.press(message, "approve", user, team))
        assert "not linked" in await slack.told(user)

    (old,) = slack.sockets
    await old.send_json({"type": "disconnect", "reason": "refresh_requested"})
    await eventually(lambda: slack.sockets and slack.sockets[-1] is not old, what="a new connection")
    await slack.send_over_socket(slack.press(message, "reject", "UANN"))

    await slack.message(review, "CREST", f"Decided by {ann.email}")
    await api.ended(review["run_id"])
    assert till.paid == []
    links = {person["id"]: person["slack"] for person in (await api.get("people"))["items"]}
    assert (links[ann.id]["user_id"], links[ann.id]["linked_by"], links[unlinked.id]) == ("UANN", None, None)


async def test_slack_user_is_one_person_of_a_tenant_and_a_link_ends_with_the_tenant(stead, office):
    ann, bo = await office.person("UANN"), await office.person(None)

    async with AsyncClient(stead.url, office.api.key) as client:
        with pytest.raises(SteadError, match="linked to another person"):
            await client.link_slack(bo.id, team_id=TEAM, user_id="UANN")
        with pytest.raises(SteadError, match="user_id"):
            await client.link_slack(bo.id, team_id=TEAM, user_id="@bo")

        await stead.sql("UPDATE people SET tenant = $2 WHERE id = $1", ann.id, office.other_tenant)
        assert (await stead.get("people", tenant=office.other_tenant))["items"][0]["slack"] is None
        assert (await client.link_slack(bo.id, team_id=TEAM, user_id="UANN")).linked_by == "Kim"

        await client.unlink_slack(bo.id)
        assert (await office.api.get("people"))["items"][0]["slack"] is None
