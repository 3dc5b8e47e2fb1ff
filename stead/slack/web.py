"""Calls Slack's Web API, and sorts its failures by what they say about the request."""

from collections.abc import Callable
from functools import partial
from http.client import HTTPException
from typing import Any

from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError
from slack_sdk.web import SlackResponse

from stead.core import retry_after
from stead.core.text import clip, describe, visible
from stead.slack.config import Config
from stead.threads import off_loop

_CALL_SECONDS = 10
_LONGEST_PAUSE = 3600
_MAY_HAVE_HAPPENED = ("internal_error", "fatal_error", "request_timeout", "service_unavailable")
_NEXT_STEPS = {
    "not_in_channel": "Invite the app to the channel.",
    "channel_not_found": "Check the id in STEAD_SLACK_CHANNELS, and invite the app to the channel.",
    "is_archived": "Unarchive the channel, or name another in STEAD_SLACK_CHANNELS.",
    "missing_scope": "Update the app from `stead slack manifest`, and reinstall it.",
    "invalid_auth": "Check the token.",
    "token_revoked": "Reinstall the app, and set its new token.",
    "account_inactive": "Reinstall the app, and set its new token.",
}


class SlackFailed(Exception):
    """A call failed. Unless it is a `SlackRefused`, it may still have taken effect."""


class SlackRefused(SlackFailed):
    def __init__(self, code: str) -> None:
        super().__init__(f"Slack answered {code}. {_NEXT_STEPS.get(code, '')}".strip())
        self.code = code


class SlackRateLimited(SlackRefused):
    def __init__(self, seconds: float) -> None:
        super().__init__("ratelimited")
        self.seconds = seconds


def connect(config: Config) -> WebClient:
    # By default the SDK repeats a request whose connection broke, which could post a message twice.
    return WebClient(config.bot_token, config.api_url, _CALL_SECONDS, retry_handlers=[])


async def call(method: Callable[..., SlackResponse], **arguments: Any) -> SlackResponse:
    """Call a method of the client, once. Raises `SlackFailed`."""
    try:
        return await off_loop(partial(method, **arguments))
    except SlackApiError as error:
        raise failure_of(error.response) from error
    except (OSError, HTTPException) as error:
        raise SlackFailed(f"Slack did not answer ({clip(visible(describe(error)), 200)}).") from error


def failure_of(response: SlackResponse) -> SlackFailed:
    if response.status_code == 429:
        seconds = retry_after.seconds(response.headers.get("retry-after")) or 30
        return SlackRateLimited(min(seconds, _LONGEST_PAUSE))
    code = response.data.get("error") if isinstance(response.data, dict) else None
    # For a body that is not JSON, the SDK puts a sentence of its own in place of a code.
    if response.status_code >= 500 or not str(code or "").isidentifier():
        return SlackFailed(f"Slack answered with the status {response.status_code}, and no result.")
    if code in _MAY_HAVE_HAPPENED:
        return SlackFailed(f"Slack answered {code}.")
    return SlackRefused(clip(str(code), 80))
