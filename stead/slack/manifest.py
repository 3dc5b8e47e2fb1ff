"""The Slack app's manifest."""

import json
from importlib.resources import files
from typing import Any

ACTIONS_PATH = "/slack/actions"


def manifest(public_url: str | None = None, *, link_by_email: bool = False) -> dict[str, Any]:
    """For Socket Mode or, with the API's public address, for signed requests."""
    app: dict[str, Any] = json.loads(files("stead.slack").joinpath("manifest.json").read_text())
    if public_url:
        app["settings"]["socket_mode_enabled"] = False
        app["settings"]["interactivity"]["request_url"] = public_url.rstrip("/") + ACTIONS_PATH
    if link_by_email:
        app["oauth_config"]["scopes"]["bot"] += ["users:read", "users:read.email"]
    return app
