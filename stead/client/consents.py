"""What the clients can do about users' sign-ins to MCP servers. Each function becomes a method of both."""

from stead.client.exchange import Exchange, Steps
from stead.client.operations import Moment, items
from stead.client.reading import read
from stead.core.consent import Consent


def consents(
    api: Exchange, *, user: str | None = None, tenant: str | None = None, since: Moment = None, until: Moment = None
) -> Steps[list[Consent]]:
    """Which users have signed in to which MCP servers."""
    query = {"user": user, "tenant": tenant, "since": since, "until": until}
    return [read(Consent, each) for each in (yield from items(api, "consents", query=query))]


def confirm_consent(api: Exchange, ticket: str, *, user: str) -> Steps[None]:
    """Finish a sign-in whose ticket a browser brought to `confirm_url`. `user` is who your app knows it to be."""
    yield from api.call("POST", ["consents"], body={"ticket": ticket, "user": user})


def delete_consents(api: Exchange, user: str, *, server: str | None = None, tenant: str | None = None) -> Steps[None]:
    """Delete a user's tokens for one server, or for all. Their next run asks them to sign in."""
    yield from api.call("DELETE", ["consents"], query={"user": user, "server": server, "tenant": tenant})
