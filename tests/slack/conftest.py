"""Two tenants with channels in a loopback Slack, and API replicas that serve them."""

import json
import time
from contextlib import AsyncExitStack
from datetime import UTC, datetime
from urllib.parse import urlencode

import pytest
from slack_sdk.signature import SignatureVerifier

from stead.api.app import serving
from stead.slack import posting
from stead.store import people
from stead.store.people import Access, Profile
from tests.harness import unique
from tests.slack import loopback
from tests.slack.loopback import BOT_TOKEN, SIGNING_SECRET, TEAM

ISSUER = "http://127.0.0.1/never-asked"


class Office:
    def __init__(self, stead, slack, stack):
        self.stead, self.slack, self._stack = stead, slack, stack
        self.tenant, self.other_tenant = unique("tenant"), unique("tenant")
        channels = {
            self.tenant: {"finance": "CFINANCE", "managers": "CMANAGERS", "*": "CREST"},
            self.other_tenant: {"*": "COTHER"},
        }
        self.variables = {
            "public_url": "https://stead.example.com",
            "slack_api_url": f"{slack.url}/api/",
            "slack_bot_token": BOT_TOKEN,
            "slack_signing_secret": SIGNING_SECRET,
            "slack_channels": json.dumps(channels),
            "oidc_issuer": ISSUER,
            "oidc_client_id": "stead",
            "oidc_roles": json.dumps({"staff": {"roles": ["review"]}}),
        }

    def settings(self, **changes):
        return self.stead.settings.model_copy(update=self.variables | changes)

    async def start_replica(self, **changes):
        api = serving(self.settings(**changes), "127.0.0.1", 0, self.stead.temporal)
        self.url = await self._stack.enter_async_context(api)

    async def stop_replicas(self):
        await self._stack.aclose()

    async def person(self, slack_user, *groups, tenant=None, roles=("review",)):
        """Someone who has signed in. Add them after the replicas have started, which apply the rules of roles."""
        name = unique("someone")
        profile = Profile(ISSUER, name, f"{name}@example.com", name, datetime.now(UTC))
        async with self.stead.db.connection() as connection:
            person = await people.record_sign_in(connection, profile, Access(tenant or self.tenant, roles, groups))
        if slack_user:
            link = {"team_id": TEAM, "user_id": slack_user}
            assert (await self.stead.http.put(f"/v1/people/{person.id}/slack", json=link)).status_code == 200
        return person

    async def send(self, payload, secret=SIGNING_SECRET, age=0):
        """Send an interaction as a signed request, and return the status."""
        body = urlencode({"payload": json.dumps(payload)})
        timestamp = str(int(time.time()) - age)
        signature = SignatureVerifier(secret).generate_signature(timestamp=timestamp, body=body)
        headers = {"X-Slack-Request-Timestamp": timestamp, "X-Slack-Signature": signature, "Authorization": ""}
        return (await self.stead.http.post(f"{self.url}/slack/actions", content=body, headers=headers)).status_code

    async def press(self, *press, **options):
        assert await self.send(self.slack.press(*press, **options)) == 200

    async def refusal(self, message, verdict, user, **options):
        await self.press(message, verdict, user, **options)
        return await self.slack.told(user)


@pytest.fixture
async def office(stead, monkeypatch):
    monkeypatch.setattr(posting, "_POLL_SECONDS", 0.05)
    monkeypatch.setattr(posting, "_BACKOFF", (0.1,))
    for name in ("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"):  # The SDK does not read NO_PROXY.
        monkeypatch.delenv(name, raising=False)
    async with loopback.running("CFINANCE", "CMANAGERS", "CREST", "COTHER") as slack, AsyncExitStack() as stack:
        office = Office(stead, slack, stack)
        office.api = await stead.key_for(office.tenant, ["submit", "review", "admin"], ["finance"], name="Kim")
        yield office
    await stead.sql("DELETE FROM slack_reviews")
    assert "response_url" not in dict(slack.calls)
