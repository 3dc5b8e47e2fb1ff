"""What the clients can do about Slack. Each function becomes a method of both."""

from stead.client.exchange import Exchange, Steps
from stead.client.operations import id_of
from stead.client.reading import read
from stead.core.slack import SlackLink


def link_slack(api: Exchange, person_id: str, *, team_id: str, user_id: str) -> Steps[SlackLink]:
    """Count that Slack user's presses as this person's decisions, in place of any earlier link."""
    path = ["people", id_of(person_id), "slack"]
    body = {"team_id": team_id, "user_id": user_id}
    return read(SlackLink, (yield from api.call("PUT", path, body=body, repeatable=True)))


def unlink_slack(api: Exchange, person_id: str) -> Steps[None]:
    """Stop counting a person's presses. Their decisions stand."""
    yield from api.call("DELETE", ["people", id_of(person_id), "slack"], repeatable=True)
