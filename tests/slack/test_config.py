"""The settings, the choice of a channel, and the manifest."""

import json

import pytest
from typer.testing import CliRunner

from stead.cli import app
from stead.core.errors import SteadError
from stead.evals.servers import _IsolatedSettings
from stead.settings import Settings
from stead.slack.config import Channels, Config

SET_UP = {
    "slack_bot_token": "xoxb-1",
    "slack_app_token": "xapp-1",
    "slack_channels": '{"*": "C001"}',
    "public_url": "https://stead.example.com",
}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"slack_bot_token": None}, "STEAD_SLACK_BOT_TOKEN"),
        ({"slack_app_token": "xoxb-1"}, "starts with xapp-"),
        ({"slack_app_token": None}, "STEAD_SLACK_SIGNING_SECRET"),
        ({"public_url": None}, "STEAD_PUBLIC_URL"),
        ({"slack_api_url": "http://slack.example.com/api/"}, "Only loopback"),
        ({"slack_channels": None}, "a JSON object"),
        ({"slack_channels": "C001"}, "a JSON object"),
        ({"slack_channels": '{"finance": "#finance"}'}, "not a channel's id"),
        ({"slack_channels": '{"*": {"finance": "C001"}}'}, "not the name of a tenant"),
        ({"slack_channels": '{"*": "C001", "acme": {"finance": "C001"}}'}, "both default and acme"),
    ],
)
def test_settings_that_are_incomplete_or_unsafe_name_the_cause(changes, cause):
    with pytest.raises(SteadError, match=cause):
        Config.of(Settings(**SET_UP | changes))


def test_slack_is_off_by_default_and_in_evals_and_tests():
    assert Config.of(Settings()) is None
    assert Config.of(_IsolatedSettings(**SET_UP)) is None


@pytest.mark.parametrize(
    ("tenant", "group", "channel"),
    [
        ("default", "finance", "C001"),
        ("default", "legal", "C002"),
        ("default", None, "C002"),
        ("acme", "finance", "C003"),
        ("acme", "legal", None),
        ("globex", "finance", None),
    ],
)
def test_channel_is_chosen_within_the_tenant(tenant, group, channel):
    channels = Channels.parse('{"finance": "C001", "*": "C002", "acme": {"finance": "C003"}}')

    assert channels.of_group(tenant, group) == channel


def test_manifest_is_for_socket_mode_unless_it_has_an_address():
    usual, signed = (
        json.loads(CliRunner().invoke(app, ["slack", "manifest", *options]).stdout)["settings"]
        for options in ([], ["--url", "https://stead.example.com/"])
    )

    assert (usual["socket_mode_enabled"], signed["socket_mode_enabled"]) == (True, False)
    assert signed["interactivity"]["request_url"] == "https://stead.example.com/slack/actions"
